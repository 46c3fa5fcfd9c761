"""The kNN classifier and regressor on arrays of floats, which they trust to be valid.

`KNNClassifier` and `KNNRegressor` extend these with scikit-learn's interface and input checks. The
pipeline uses them directly, because importing scikit-learn would slow each prediction by half.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from knnlab.neighbors.averages import Average, average_targets
from knnlab.neighbors.index import Consumer, Index, search_embedded
from knnlab.neighbors.metrics import METRICS, minkowski_order
from knnlab.neighbors.threads import thread_count
from knnlab.neighbors.tree import coded_mask
from knnlab.neighbors.votes import WEIGHTS, Ranking, class_weights, neighbors_needed, rank_votes


@dataclass(eq=False, repr=False)
class KNNCore:
    """What the classifier and the regressor share: the parameters, the index and the search."""

    overwrites_X = False  # whether `fit` may use the memory of its X for the index

    n_neighbors: int = 5
    _: KW_ONLY
    weights: str = "uniform"
    power: float = 1.0
    metric: str = "euclidean"
    p: float = 2
    coded_columns: Sequence[int] = ()
    n_jobs: int | None = None

    def check_params(self) -> None:
        """Raise ValueError, naming the parameter, if one is not valid."""
        check_number("n_neighbors", self.n_neighbors, 1, whole=True)
        check_choice("weights", self.weights, WEIGHTS)
        check_number("power", self.power, 0)
        if self.power == math.inf:
            raise ValueError("power must be finite.")
        check_choice("metric", self.metric, METRICS)
        check_number("p", self.p, 1)
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, whole=True)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Return distances and training rows, each of shape (rows, n_neighbors), nearest first.

        Without X, return the neighbours of each training row among the other training rows.
        """
        self._check_fitted()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_number("n_neighbors", k, 1, whole=True)
        skip_self = X is None
        _check_enough_rows(k, self.n_samples_fit_ - skip_self)
        queries = (
            self.training_rows(np.arange(self.n_samples_fit_)) if X is None else self._queries(X)
        )
        distances = np.empty((len(queries), k))
        indices = np.empty((len(queries), k), np.intp)

        def store(rows: np.ndarray, near: np.ndarray, found: np.ndarray) -> None:
            distances[rows], indices[rows] = (
                _without_self(rows, near, found) if skip_self else (near, found)
            )

        self._search(queries, k + skip_self, store)
        return (distances, indices) if return_distance else indices

    def training_rows(self, indices: ArrayLike) -> np.ndarray:
        """Return `X[indices]` of the X given to `fit`; under "cosine", scaled to length 1."""
        self._check_fitted()
        return self.index_.training_rows(np.asarray(indices))[..., : self.n_features_in_]

    def _build_index(self, rows: np.ndarray) -> None:
        rows, embedding = np.ascontiguousarray(rows, np.float64), METRICS[self.metric].embedding
        coded = np.flatnonzero(coded_mask(self.coded_columns, rows.shape[1])).tolist()
        points = embedding.points(rows, coded, False) if embedding else rows
        overwrite = self.overwrites_X or embedding is not None
        self._use_index(Index.build(points, thread_count(self.n_jobs), coded, overwrite))

    def _use_index(self, index: Index) -> None:
        _check_enough_rows(self.n_neighbors, index.n_rows)
        embedding = METRICS[self.metric].embedding
        self.index_, self.n_samples_fit_ = index, index.n_rows
        self.n_features_in_ = index.n_features - (embedding.added_columns if embedding else 0)
        self._indexed_metric = self.metric

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        self._check_fitted()
        return self.index_.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **params: Any) -> Self:
        """Return a fitted model that uses the arrays in place. Damaged ones raise ValueError."""
        model = cls(**params)
        model.check_params()
        try:
            model._use_index(Index.from_arrays(arrays, thread_count(model.n_jobs)))
            model._restore_targets(arrays)
        except KeyError as missing:
            raise ValueError(f"The saved model lacks the array {missing}.") from None
        model.coded_columns = tuple(model.index_.coded_columns)
        return model

    def _restore_targets(self, arrays: Mapping[str, np.ndarray]) -> None:
        raise NotImplementedError

    def _check_fitted(self) -> None:
        """The scikit-learn estimators override this, and `_as_rows`, with their checks."""

    def _as_rows(self, X: ArrayLike) -> np.ndarray:
        return np.ascontiguousarray(X, np.float64)

    def _queries(self, X: ArrayLike) -> np.ndarray:
        self._check_fitted()
        self.check_params()
        return self._as_rows(X)

    def _search_voters(
        self, queries: np.ndarray, consume: Consumer, on_progress: Callable[[int], object] | None
    ) -> None:
        _check_enough_rows(self.n_neighbors, self.n_samples_fit_)
        needed = neighbors_needed(self.n_neighbors, self.weights, self.n_samples_fit_)
        self._search(queries, needed, consume, on_progress)

    def _search(
        self,
        queries: np.ndarray,
        k: int,
        consume: Consumer,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        embedding = METRICS[self.metric].embedding
        if embedding is not METRICS[self._indexed_metric].embedding:
            raise ValueError(
                f"The model was fitted with metric={self._indexed_metric!r}. Refit it."
            )
        how = int(k), minkowski_order(self.metric, self.p), thread_count(self.n_jobs)
        if embedding is None:
            return self.index_.search(queries, *how, consume, on_progress)

        def convert(rows: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
            consume(rows, embedding.distances(distances), indices)

        points = embedding.points(queries, self.index_.coded_columns, True)
        search_embedded(self.index_, points, *how, convert, on_progress)


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierCore(KNNCore):
    class_weight: str | dict[Any, float] | None = None

    def check_params(self) -> None:
        super().check_params()
        check_class_weight(self.class_weight)

    def fit(self, X: Any, y: Any) -> Self:
        """Index a copy of X, shape (rows, features), with labels y, shape (rows,)."""
        self.classes_, self.codes_ = encode_labels(y)
        self._build_index(X)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, self.codes_)
        return self

    def rank(
        self, X: ArrayLike, n: int, on_progress: Callable[[int], object] | None = None
    ) -> Ranking:
        """Return each row's n best classes, as positions in `classes_`, with their vote shares.

        `on_progress` is called with the number of rows just finished.
        """
        queries = self._queries(X)
        check_number("n", n, 1, whole=True)
        ranking = Ranking(np.empty((len(queries), n), np.int32), np.empty((len(queries), n)))

        def vote(rows: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
            ranking.codes[rows], ranking.shares[rows] = rank_votes(
                distances,
                self.codes_.take(indices),
                k=self.n_neighbors,
                weights=self.weights,
                power=self.power,
                class_weights=self.class_weight_,
                n_classes=len(self.classes_),
                top=n,
            )

        self._search_voters(queries, vote, on_progress)
        return ranking

    def to_arrays(self) -> dict[str, np.ndarray]:
        return super().to_arrays() | {"codes": self.codes_} | name_arrays(self)

    def _restore_targets(self, arrays: Mapping[str, np.ndarray]) -> None:
        classes, codes = np.asarray(arrays["classes"]), np.asarray(arrays["codes"])
        if classes.ndim != 1 or codes.dtype != np.int32 or codes.shape != (self.n_samples_fit_,):
            raise ValueError("The saved model's labels do not match its training rows.")
        if codes.min() < 0 or codes.max() >= len(classes):
            raise ValueError("The saved model's labels lie outside its classes.")
        self.classes_, self.codes_ = classes, codes
        self.class_weight_ = class_weights(self.class_weight, classes, codes)
        if "feature_names" in arrays:
            self.feature_names_in_ = np.asarray(arrays["feature_names"], dtype=object)


class RegressorCore(KNNCore):
    def fit(self, X: Any, y: Any) -> Self:
        """Index a copy of X, shape (rows, features), with y, shape (rows,) or (rows, outputs)."""
        self.targets_ = np.array(y, np.float64, order="C")
        self._build_index(X)
        return self

    def average(self, X: ArrayLike, on_progress: Callable[[int], object] | None = None) -> Average:
        """Return the weighted mean and standard deviation of each row's neighbours' targets.

        `on_progress` is called with the number of rows just finished.
        """
        queries = self._queries(X)
        result = Average(*np.empty((2, len(queries), *self.targets_.shape[1:])))
        vote: dict[str, Any] = {"k": self.n_neighbors, "weights": self.weights, "power": self.power}

        def store(rows: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
            made = average_targets(distances, indices, self.targets_, **vote)
            result.mean[rows], result.spread[rows] = made

        self._search_voters(queries, store, on_progress)
        return result

    def to_arrays(self) -> dict[str, np.ndarray]:
        return super().to_arrays() | {"targets": self.targets_}

    def _restore_targets(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.targets_ = np.asarray(arrays["targets"])
        if len(self.targets_) != self.n_samples_fit_:
            raise ValueError("The saved model's targets do not match its training rows.")


def name_arrays(model: object) -> dict[str, np.ndarray]:
    """Return a fitted model's classes and feature names, if it has them, ready for `np.save`."""
    arrays = {}
    for name, attribute in (("classes", "classes_"), ("feature_names", "feature_names_in_")):
        if hasattr(model, attribute):
            array = getattr(model, attribute)
            arrays[name] = array.astype(str) if array.dtype == object else array
    return arrays


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's position among them as int32.

    >>> encode_labels(np.array([7, 3, 7]))
    (array([3, 7]), array([1, 0, 1], dtype=int32))
    """
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < max(len(y), 2**16):
        # Labels that are codes already need no hashing, which is slow on millions of rows.
        present = np.zeros(int(y.max()) + 1, bool)
        present[y] = True
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum(dtype=np.int32) - 1)[y]
    if y.dtype.kind not in "iu":
        from sklearn.utils.multiclass import check_classification_targets

        check_classification_targets(y)
    codes, classes = pd.factorize(y, sort=True)
    return classes.astype(y.dtype), codes.astype(np.int32)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} cannot be {value!r}. Choose from: {', '.join(choices)}.")


def check_class_weight(value: Any) -> None:
    if not isinstance(value, dict | None):
        check_choice("class_weight", value, ["balanced"])


def check_number(name: str, value: Any, least: float = -math.inf, *, whole: bool = False) -> None:
    kind: Any = Integral if whole else Real
    if not (isinstance(value, kind) and value >= least):
        number = "whole number" if whole else "number"
        bound = f" of at least {least}" if least > -math.inf else ""
        raise ValueError(f"{name} must be a {number}{bound}, got {value!r}.")


def _check_enough_rows(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise ValueError(
            f"n_neighbors = {k} is more than the training rows to choose from "
            f"(n_samples = {n_rows}). Lower n_neighbors or add rows."
        )


def _without_self(
    rows: np.ndarray, distances: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each row from its own neighbours; if duplicates displaced it, drop the farthest."""
    keep = indices != rows[:, None]
    keep[keep.all(axis=1), -1] = False
    return distances[keep].reshape(len(rows), -1), indices[keep].reshape(len(rows), -1)
