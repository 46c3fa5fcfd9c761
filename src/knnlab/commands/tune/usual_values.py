"""The values that `knnlab tune` tries for the settings that the user leaves open."""

from collections.abc import Iterable
from typing import Any

from knnlab.commands.run.space import Choices
from knnlab.config.commands import literal
from knnlab.config.logged_config import flatten
from knnlab.config.schema import Config
from knnlab.neighbors.scoring import default_ks
from knnlab.neighbors.votes import WEIGHTS

_SCALERS = ("minmax", "standard", "robust")
_FEW_KS = (1, 3, 5, 9, 15, 25, 45, 75)  # for models that need a fit for each k
_NCA_KS = (8, 32, 128, 512)
_STRENGTHS = (1.0, 0.01, 0.1, 10.0, 100.0)
_FOREST = {"max_features": ("sqrt", 0.5, 1.0), "min_samples_leaf": (1, 3, 10)}
# By scikit-learn's class name, without "Classifier" or "Regressor". The first value wins a tie.
_TREES: dict[str, dict[str, tuple[Any, ...]]] = {
    "DecisionTree": {"max_depth": (None, 3, 6, 12), "min_samples_leaf": (1, 3, 10)},
    "ExtraTrees": _FOREST,
    "RandomForest": _FOREST,
    "GradientBoosting": {"learning_rate": (0.1, 0.03, 0.3), "max_depth": (3, 2, 5)},
    "HistGradientBoosting": {"learning_rate": (0.1, 0.03, 0.3), "max_leaf_nodes": (31, 7, 63)},
}
_PARAMS: dict[str, dict[str, tuple[Any, ...]]] = {
    **_TREES,
    "GaussianNB": {"var_smoothing": (1e-9, 1e-6, 1e-3, 0.1)},
    "LinearSVC": {"C": _STRENGTHS},
    "LogisticRegression": {"C": _STRENGTHS},
    "MLP": {"alpha": (0.0001, 0.01, 1.0)},
    "Ridge": {"alpha": (*_STRENGTHS, 1000.0)},
    "ScaledSVR": {"C": (1.0, 0.1, 10.0), "gamma": ("scale", 0.01, 0.1, 1.0)},
    "SVC": {"C": (1.0, 0.1, 10.0, 100.0), "gamma": ("scale", 0.01, 0.1, 1.0)},
}


def default_space(config: Config, training_rows: int) -> dict[str, Choices]:
    """The usual values of the model's main settings, by key."""
    own = flatten(config)
    estimator = str(own.get("model._target_")).rpartition(".")[2]
    estimator = estimator.removesuffix("Classifier").removesuffix("Regressor")

    def own_first(key: str, usual: Iterable[Any]) -> dict[str, list[Any]]:
        """Put the experiment's own value before the usual ones, so that it wins a tie."""
        first = [own[key]] if key in own else []
        return {key: first + [value for value in usual if value not in first]}

    values: dict[str, list[Any]] = {}
    any_scale = estimator in _TREES or getattr(config.model, "inputs", "encoded") != "encoded"
    if config.scaler.plain and not any_scale:
        values |= own_first("scaler", _SCALERS)
    if config.model.vote_only:
        values |= own_first("model.metric", ("euclidean", "manhattan"))
        values |= {"model.weights": list(WEIGHTS), "model.k": default_ks(training_rows)}
    elif config.model.name == "nca":
        values |= own_first("model.k", (k for k in _NCA_KS if k < training_rows))
    elif config.model.vote:
        values |= own_first("model.weights", ("uniform", "distance"))
        values |= own_first("model.k", (k for k in default_ks(training_rows) if k in _FEW_KS))
    for name, usual in _PARAMS.get(estimator, {}).items():
        values |= own_first(f"model.params.{name}", usual)
    return {
        key: Choices(tuple(f"{key}={literal(value)}" for value in options))
        for key, options in values.items()
    }
