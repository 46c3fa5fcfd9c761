import uuid

import pytest

from knnlab.comparison.leaderboards import sort_into_leaderboards
from knnlab.tracking.store import LoggedRun


@pytest.fixture
def logged():
    """Makes a run as the store would return it."""

    def make(val=0.9, test=0.8, k=3, split="random", seed=0, params=None, tags=None):
        params = {
            "model": "knn",
            "model.k": str(k),
            "scaler": "minmax",
            "split": split,
            "split.test_size": "0.25",
            "split.folds": "5",
            "split.seed": str(seed),
        } | (params or {})
        known = {
            "kind": "trial",
            "fingerprint": uuid.uuid4().hex,
            "data.file": "table.csv",
            "data.rows": "1000",
            "data.sha256": "a",
            "data.rows_hash": "a",
            "split.hash": f"{split}{seed}",
        }
        metrics = {"val_accuracy": val, "accuracy": test, "n_validation": 750, "n_test": 250}
        metrics |= {"accuracy_low": test - 0.05, "accuracy_high": test + 0.05}
        return LoggedRun(uuid.uuid4().hex, "1", "", 0, "", known | (tags or {}), params, metrics)

    return make


@pytest.fixture
def sort():
    return lambda *runs: sort_into_leaderboards(runs, "accuracy", lambda run: False)
