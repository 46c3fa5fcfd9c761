# Gradient-boosted trees.
_target_:
  classification: sklearn.ensemble.HistGradientBoostingClassifier
  regression: sklearn.ensemble.HistGradientBoostingRegressor
params: {learning_rate: 0.1, max_iter: 100}
inputs: raw  # it handles categories and missing values itself, and needs no scaling
memory_gb: 4.0
