"""kNN in a learned space: `NCAClassifier` and `NCARegressor`."""
