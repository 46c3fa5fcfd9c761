# Always the commonest class.
_target_: sklearn.dummy.DummyClassifier
params: {strategy: prior}
memory_gb: 4.0
