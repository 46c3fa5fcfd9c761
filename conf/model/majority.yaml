# Always the commonest class, or the mean.
_target_:
  classification: sklearn.dummy.DummyClassifier
  regression: sklearn.dummy.DummyRegressor
params: {}
memory_gb: 4.0
