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

task: classification  # or regression, to predict a number
objective: null      # null: accuracy, or rmse for a number. A score's name, or module.function
note: null           # printed and logged with every score
threads: null        # null: every core
trusted_types: []    # types, beyond knnlab's own list, that a saved scikit-learn model may hold
share_ids: false     # whether a model in a shared MLflow store keeps its training rows' ids

decision:            # between two classes; if both are null, the vote decides
  costs: null        # such as {false_negative: 5, false_positive: 1}
  threshold: null    # on the probability of data.positive; auto tunes it for the objective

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
