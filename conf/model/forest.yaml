# A random forest.
_target_: sklearn.ensemble.RandomForestClassifier
params: {n_estimators: 100}
memory_gb: 4.0
