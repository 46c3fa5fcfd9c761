# Values for every experiment. A file in experiment/, a section of params.yaml and the command
# line override them, in that order.
defaults:
  - _self_
  - data: table
  - features: plain
  - split: stratified
  - scaler: standard
  - model: knn
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

objective: accuracy  # or another of docs/scores.md, or your own as module.function
note: null           # printed and logged with every score
threads: null        # null: every core
trusted_types: []    # types, beyond knnlab's own list, that a saved scikit-learn model may hold

cache:
  max_gb: 4          # what `knnlab run` may keep in .knnlab/cache; 0 keeps nothing

tracking:
  max_model_mb: 500  # a larger model stays in DVC and is not copied into MLflow

hydra:
  job:
    chdir: false
  run:
    dir: ${hydra.runtime.project_root}/outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: ${hydra.runtime.project_root}/multirun/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
