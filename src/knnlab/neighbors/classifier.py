"""The scikit-learn estimator over the exact search and the compiled vote."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from knnlab.neighbors.index import Index
from knnlab.neighbors.labels import encode_labels, given_class_weights
from knnlab.neighbors.metrics import METRICS, minkowski_order
from knnlab.neighbors.threads import thread_count
from knnlab.neighbors.votes import (
    WEIGHTS,
    Ranking,
    balanced_class_weights,
    neighbors_needed,
    rank_votes,
)


class KNNClassifier(ClassifierMixin, BaseEstimator):
    """Exact k-nearest-neighbour classifier, whose answers do not depend on threads or row batches.

    Neighbours are ordered by (distance, training row), at the cut-off too. A tied vote goes to
    the class whose nearest member comes first.

    Parameters
    ----------
    n_neighbors : how many training rows vote.
    weights : "uniform", "distance", or a kernel: "triangular", "epanechnikov", "gaussian".
    power : with `weights="distance"`, a vote is `distance ** -power`.
    metric : "euclidean", "manhattan", "chebyshev" or "minkowski".
    p : the order of the "minkowski" metric, at least 1.
    class_weight : None, "balanced" to divide each vote by its class's size, or {label: weight}.
    n_jobs : threads; None uses every usable core.

    Examples
    --------
    >>> model = KNNClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "mid", "high"])
    >>> model.predict_top([[1.8]], 3)
    array([['low', 'mid', None]], dtype=object)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions(set(WEIGHTS))],
        "power": [Interval(Real, 0, None, closed="left")],
        "metric": [StrOptions(set(METRICS))],
        "p": [Interval(Real, 1, np.inf, closed="both")],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        power: float = 1.0,
        metric: str = "euclidean",
        p: float = 2,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.power = power
        self.metric = metric
        self.p = p
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of X, shape (rows, features), with labels y, shape (rows,)."""
        self._validate_params()
        rows, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        self.classes_, self.codes_ = encode_labels(labels)
        _check_enough_rows(self.n_neighbors, len(rows))
        self.index_ = Index.build(rows, thread_count(self.n_jobs))
        self.n_samples_fit_ = len(rows)
        self.class_weight_ = self._class_weights()
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Return distances and training rows, each of shape (rows, n_neighbors), nearest first.

        Without X, return the neighbours of each training row among the other training rows.
        """
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_scalar(k, "n_neighbors", Integral, min_val=1)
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

    def rank(
        self, X: ArrayLike, n: int, on_progress: Callable[[int], object] | None = None
    ) -> Ranking:
        """Return each row's n best classes, as positions in `classes_`, with their vote shares.

        `on_progress` is called with the number of rows just finished.
        """
        queries = self._queries(X)
        check_scalar(n, "n", Integral, min_val=1)
        _check_enough_rows(self.n_neighbors, self.n_samples_fit_)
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

        needed = neighbors_needed(self.n_neighbors, self.weights, self.n_samples_fit_)
        self._search(queries, needed, vote, on_progress)
        return ranking

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the winning label of each row."""
        winners = self.rank(X, 1).codes[:, 0]
        return self.classes_[winners]

    def predict_top(self, X: ArrayLike, n: int) -> np.ndarray:
        """Return the n best labels, shape (rows, n), with None where candidates run out."""
        codes = self.rank(X, n).codes
        return np.append(self.classes_.astype(object), [None])[codes]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return vote shares, shape (rows, classes). With many classes, prefer `rank`."""
        check_is_fitted(self)
        codes, shares = self.rank(X, min(self.n_neighbors, len(self.classes_)))
        # A tied winner gains the least possible amount, so that argmax agrees with `predict`.
        runner_up = shares[:, 1:].max(axis=1, initial=0)
        shares[:, 0] = np.maximum(shares[:, 0], np.nextafter(runner_up, 1))
        probabilities = np.zeros((len(codes), len(self.classes_)))
        rows, ranks = np.nonzero(codes >= 0)
        probabilities[rows, codes[rows, ranks]] = shares[rows, ranks]
        return probabilities

    def training_rows(self, indices: ArrayLike) -> np.ndarray:
        """Return `X[indices]` of the X given to `fit`."""
        check_is_fitted(self)
        return self.index_.training_rows(np.asarray(indices))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        check_is_fitted(self)
        arrays = {"classes": self.classes_, "codes": self.codes_, **self.index_.to_arrays()}
        if hasattr(self, "feature_names_in_"):
            arrays["feature_names"] = self.feature_names_in_
        return {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **params: Any) -> Self:
        """Return a fitted model that uses the arrays in place. Damaged ones raise ValueError."""
        model = cls(**params)
        model._validate_params()
        try:
            index = Index.from_arrays(arrays, thread_count(model.n_jobs))
            classes, codes = arrays["classes"], arrays["codes"]
        except KeyError as missing:
            raise ValueError(f"The saved model lacks the array {missing}.") from None
        if classes.ndim != 1 or codes.dtype != np.int32 or codes.shape != (index.n_rows,):
            raise ValueError("The saved model's labels do not match its training rows.")
        if codes.min() < 0 or codes.max() >= len(classes):
            raise ValueError("The saved model's labels lie outside its classes.")
        _check_enough_rows(model.n_neighbors, index.n_rows)
        model.index_, model.classes_, model.codes_ = index, np.asarray(classes), np.asarray(codes)
        model.n_samples_fit_, model.n_features_in_ = index.n_rows, index.n_features
        model.class_weight_ = model._class_weights()
        if "feature_names" in arrays:
            model.feature_names_in_ = np.asarray(arrays["feature_names"], dtype=object)
        return model

    def _class_weights(self) -> np.ndarray | None:
        if isinstance(self.class_weight, dict):
            return given_class_weights(self.class_weight, self.classes_)
        if self.class_weight == "balanced":
            return balanced_class_weights(self.codes_, len(self.classes_))
        return None

    def _queries(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        self._validate_params()
        return validate_data(self, X, dtype=np.float64, order="C", reset=False)

    def _search(
        self,
        queries: np.ndarray,
        k: int,
        consume: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        order = minkowski_order(self.metric, self.p)
        self.index_.search(queries, int(k), order, thread_count(self.n_jobs), consume, on_progress)


def _check_enough_rows(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise ValueError(
            f"n_neighbors = {k} is more than the training rows to choose from "
            f"(n_samples = {n_rows}). Lower n_neighbors or add rows."
        )


def _without_self(
    rows: np.ndarray, distances: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each row from its own neighbours, or the last one where earlier twins crowd it out."""
    keep = indices != rows[:, None]
    keep[keep.all(axis=1), -1] = False
    return distances[keep].reshape(len(rows), -1), indices[keep].reshape(len(rows), -1)
