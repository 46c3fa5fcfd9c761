"""What the kNN models share: their parameters, the index and the search."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from knnlab.neighbors.index import Consumer, Index, search_embedded
from knnlab.neighbors.metrics import METRICS, minkowski_order
from knnlab.neighbors.params import check_choice, check_number
from knnlab.neighbors.threads import thread_count
from knnlab.neighbors.tree import coded_mask
from knnlab.neighbors.votes import WEIGHTS, neighbors_needed


class BaseKNN:
    overwrites_X = False  # whether `fit` may use the memory of its X for the index

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        power: float = 1.0,
        metric: str = "euclidean",
        p: float = 2,
        coded_columns: Sequence[int] = (),
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.power = power
        self.metric = metric
        self.p = p
        self.coded_columns = coded_columns
        self.n_jobs = n_jobs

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
        overwrite = self.overwrites_X and not embedding
        self._use_index(Index.build(points, thread_count(self.n_jobs), coded, overwrite))

    def _use_index(self, index: Index) -> None:
        _check_enough_rows(self.n_neighbors, index.n_rows)
        embedding = METRICS[self.metric].embedding
        self.index_, self.n_samples_fit_ = index, index.n_rows
        self.n_features_in_ = index.n_features - (embedding.added_columns if embedding else 0)
        self._indexed_metric = self.metric

    @classmethod
    def _from_index(cls, arrays: Mapping[str, np.ndarray], params: Mapping[str, Any]) -> Self:
        """Return a model that searches the saved index, and has no targets yet."""
        model = cls(**params)
        model.check_params()
        model._use_index(Index.from_arrays(arrays, thread_count(model.n_jobs)))
        model.coded_columns = tuple(model.index_.coded_columns)
        return model

    def _check_fitted(self) -> None:
        """Only the scikit-learn estimators are handed out before they are fitted."""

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
            raise ValueError(f"It was fitted with metric={self._indexed_metric!r}. Refit it.")
        how = int(k), minkowski_order(self.metric, self.p), thread_count(self.n_jobs)
        if embedding is None:
            return self.index_.search(queries, *how, consume, on_progress)

        def convert(rows: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
            consume(rows, embedding.distances(distances), indices)

        points = embedding.points(queries, self.index_.coded_columns, True)
        search_embedded(self.index_, points, *how, convert, on_progress)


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
