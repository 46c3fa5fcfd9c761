"""Tracked k-nearest-neighbour classification."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knnlab.project import drop_old_bytecode

if TYPE_CHECKING:
    from knnlab.api import load_model, open_project
    from knnlab.nca.estimators import NCAClassifier, NCARegressor
    from knnlab.neighbors.classifier import KNNClassifier
    from knnlab.neighbors.cv import KNNClassifierCV, KNNRegressorCV
    from knnlab.neighbors.regressor import KNNRegressor

__all__ = [
    "KNNClassifier",
    "KNNClassifierCV",
    "KNNRegressor",
    "KNNRegressorCV",
    "NCAClassifier",
    "NCARegressor",
    "load_model",
    "open_project",
]

_HOMES = {
    "KNNClassifier": "knnlab.neighbors.classifier",
    "KNNClassifierCV": "knnlab.neighbors.cv",
    "NCAClassifier": "knnlab.nca.estimators",
    "NCARegressor": "knnlab.nca.estimators",
    "load_model": "knnlab.api",
    "open_project": "knnlab.api",
    "KNNRegressor": "knnlab.neighbors.regressor",
    "KNNRegressorCV": "knnlab.neighbors.cv",
}

if Path(__file__).parents[1].name == "src":  # a checkout, whose owner may edit it
    drop_old_bytecode(Path(__file__).parent)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without scikit-learn and numba.
    if name not in _HOMES:
        raise AttributeError(f"module 'knnlab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
