# A random forest.
_target_:
  classification: sklearn.ensemble.RandomForestClassifier
  regression: sklearn.ensemble.RandomForestRegressor
params: {n_estimators: 100}
memory_gb: 4.0
