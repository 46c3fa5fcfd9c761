# train.csv of Kaggle's "Facebook V: Predicting Check Ins", zipped or not.
defaults:
  - table
  - _self_

path: data/samples/checkins-simulated.csv
target: place_id
columns: {row_id: identifier, x: number, y: number, accuracy: number, time: number}
other_columns: ignore
group: null
time: time
time_unit: minutes
second_score: false
map: [x, y]
