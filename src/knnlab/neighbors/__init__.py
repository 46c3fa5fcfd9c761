"""Exact neighbour search, votes and estimators. Knows nothing of files, Hydra or MLflow."""
