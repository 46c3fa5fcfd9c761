# One section per experiment that `dvc repro` runs. A section overrides conf/experiment/NAME.yaml,
# and `name` picks a file of that group in conf/.
experiments:
  dating:
    data:
      path: data/samples/dating-simulated.txt
    split:
      name: head
      test_size: 0.1
    scaler:
      name: minmax
    model:
      name: knn
      k: 4
  checkins:
    data:
      path: data/samples/checkins-simulated.csv
    split:
      name: time
      test_size: 0.2
    scaler:
      name: weighted
    model:
      name: knn
      k: 44
