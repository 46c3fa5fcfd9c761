"""Any scikit-learn classifier, saved with skops."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, NuSVC

from knnlab.config.schema import SklearnKnnModel, SklearnModel
from knnlab.errors import UserError, suggest
from knnlab.model.backends import OnProgress, Rows
from knnlab.neighbors.votes import Ranking, neighbor_weights

_FILE = "classifier.skops"
_CHUNK_CELLS = 4_000_000  # rows x scores predicted at once
# What scikit-learn raises for parameters that do not suit the data.
_REFUSALS = (ValueError, TypeError, IndexError)

# What scikit-learn's own classifiers hold beyond the types that skops trusts.
TRUSTED_TYPES = frozenset(
    {
        "knnlab.model.sklearn_backend.InverseDistance",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
        "sklearn.gaussian_process.kernels.ConstantKernel",
        "sklearn.gaussian_process.kernels.Product",
        "sklearn.gaussian_process.kernels.RBF",
        "sklearn.metrics._dist_metrics.ChebyshevDistance64",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.metrics._dist_metrics.MinkowskiDistance64",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
    }
)


@dataclass
class InverseDistance:
    """Votes of distance ** -power; scikit-learn itself knows only the power 1."""

    power: float

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        k = distances.shape[1]
        return neighbor_weights(distances, k=k, weights="distance", power=self.power)


@dataclass(frozen=True)
class SklearnBackend:
    estimator: Any

    @classmethod
    def fit(
        cls,
        rows: Rows,
        codes: np.ndarray,
        config: SklearnKnnModel | SklearnModel,
        threads: int | None,
    ) -> "SklearnBackend":
        estimator = _knn(config, threads) if isinstance(config, SklearnKnnModel) else _named(config)
        _check_memory(estimator, len(codes), int(codes.max()) + 1, config)
        try:
            return cls(estimator.fit(rows.matrix, codes))
        except _REFUSALS as error:
            raise UserError(f"model={config.name} cannot be fitted: {error}") from None

    def rank(self, rows: Rows, top: int, on_progress: OnProgress) -> Ranking:
        count, classes = len(rows.matrix), len(self.estimator.classes_)
        ranking = Ranking(np.full((count, top), -1, np.int32), np.zeros((count, top)))
        step = max(1, _CHUNK_CELLS // max(classes, _class_pairs(self.estimator, classes)))
        for start in range(0, count, step):
            chunk = rows.matrix[start : start + step]
            try:
                winners, shares = self._winners_and_shares(chunk)
            except _REFUSALS as error:
                raise UserError(
                    f"{type(self.estimator).__name__} cannot predict these rows. Change "
                    f"model.params, the scaler or the model. It says: {_brief(error)}"
                ) from None
            each = np.arange(len(chunk))
            for place in range(min(top, classes)):
                share = shares[each, winners]
                candidate = (share > 0) | (place == 0)
                ranking.codes[start + each, place] = np.where(candidate, winners, -1)
                ranking.shares[start + each, place] = share
                shares[each, winners] = 0
                winners = shares.argmax(axis=1)
            on_progress(len(chunk))
        return ranking

    def _winners_and_shares(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        estimator = self.estimator
        if isinstance(estimator, KNeighborsClassifier):
            shares = estimator.predict_proba(matrix)
            return shares.argmax(axis=1), shares  # as `predict` would, without a second search
        winners = estimator.predict(matrix)
        if hasattr(estimator, "predict_proba"):
            return winners, np.array(estimator.predict_proba(matrix), np.float64)
        if hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(matrix)
            both = margins if margins.ndim == 2 else np.column_stack([-margins, margins]) / 2
            return winners, softmax(both, axis=1)
        return winners, (winners[:, None] == estimator.classes_).astype(np.float64)

    def save(self, folder: Path) -> None:
        import skops.io

        skops.io.dump(self.estimator, folder / _FILE)

    @classmethod
    def load(cls, folder: Path, also_trusted: Collection[str]) -> "SklearnBackend":
        import skops.io

        needed = skops.io.get_untrusted_types(file=folder / _FILE)
        if unknown := sorted(set(needed) - TRUSTED_TYPES - set(also_trusted)):
            raise UserError(
                f"The model holds types that knnlab does not trust: {', '.join(unknown)}. If you "
                "trust them, list them under trusted_types in conf/config.yaml."
            )
        return cls(skops.io.load(folder / _FILE, trusted=needed))


def _brief(error: Exception) -> str:
    """The message on one line; some list every row that they concern."""
    text = " ".join(str(error).split())
    return text if len(text) <= 400 else f"{text[:150]} ... {text[-250:]}"


def _knn(config: SklearnKnnModel, threads: int | None) -> KNeighborsClassifier:
    powered = config.weights == "distance" and config.power != 1
    return KNeighborsClassifier(
        config.k,
        weights=InverseDistance(config.power) if powered else config.weights,
        algorithm=config.algorithm,
        metric=config.metric,
        p=config.p,
        n_jobs=threads or -1,
    )


def _named(config: SklearnModel) -> BaseEstimator:
    module, _, name = config.target.rpartition(".")
    try:
        kind = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"model._target_: cannot import {config.target} ({error}).") from None
    if not (isinstance(kind, type) and issubclass(kind, ClassifierMixin)):
        raise UserError(
            f"model._target_: {config.target} is not a scikit-learn classifier. Name a class "
            "such as sklearn.svm.SVC."
        )
    known = list(signature(kind).parameters)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature(kind).parameters.values())
    for key in () if takes_any else config.params.keys() - set(known):
        raise UserError(f"model.params.{key} is not a parameter of {name}. {suggest(key, known)}")
    seeded = {"random_state": 0} if "random_state" in known else {}
    try:
        return kind(**seeded | config.params)
    except TypeError as error:
        raise UserError(f"model.params do not fit {name}: {error}.") from None


def _class_pairs(estimator: Any, classes: int) -> int:
    """A support vector machine scores each row once for every pair of classes."""
    return classes * (classes - 1) // 2 if isinstance(estimator, SVC | NuSVC) else 0


def _check_memory(
    estimator: Any, rows: int, classes: int, config: SklearnKnnModel | SklearnModel
) -> None:
    """A tree keeps a share per class in each of its up to 2 x rows nodes; others a few copies."""
    if isinstance(estimator, KNeighborsClassifier | DummyClassifier):
        copies = 1
    else:
        trees = getattr(estimator, "n_estimators", None)  # `fit` refuses what is no number
        copies = max(4, 2 * trees) if isinstance(trees, int) else 4
    pairs = _class_pairs(estimator, classes)
    needed = rows * max(classes * copies, pairs) * 8 / 1e9
    what, width = ("pairs of classes", pairs) if pairs > classes * copies else ("classes", classes)
    if needed > config.memory_gb:
        raise UserError(
            f"model={config.name} works on rows x {what}, here {rows:,} x {width:,}, and could "
            f"need {needed:,.1f} GB of memory. Use model=knn, set a smaller data.window, or raise "
            f"model.memory_gb (now {config.memory_gb:g})."
        )
