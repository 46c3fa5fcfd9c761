"""The table of distances."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnlab.neighbors.kernels.layout import new_matrix

_CACHED_VALUES = 2**15


class Embedding(NamedTuple):
    """Maps rows into the unit ball, so that the nearest points are the metric's nearest rows."""

    # Takes the rows, their columns of level codes, and whether the rows are queries.
    points: Callable[[np.ndarray, list[int], bool], np.ndarray]
    distances: Callable[[np.ndarray], np.ndarray]  # converts distances between points
    added_columns: int


class Metric(NamedTuple):
    order: float | None  # of the Minkowski distance that is searched; None takes it from `p`
    embedding: Embedding | None = None


def _directions(X: np.ndarray, coded: list[int], queries: bool) -> np.ndarray:
    """Scale rows to length 1. A row of zeros gets an axis of its own, at right angles to all."""
    points, step = new_matrix(len(X), X.shape[1] + 2), _CACHED_VALUES // X.shape[1] + 1
    for start in range(0, len(X), step):
        part = points[start : start + step]
        part[:, :-2] = X[start : start + step]
        part[:, coded] = 0
        largest = np.abs(part).max(axis=1)
        part /= np.where(largest > 0, largest, 1)[:, None]  # so that no square overflows
        part[:, -1 if queries else -2] = largest == 0
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    points[:, coded] = X[:, coded]
    return points


METRICS = {
    "euclidean": Metric(2),
    "manhattan": Metric(1),
    "chebyshev": Metric(math.inf),
    "minkowski": Metric(None),
    "cosine": Metric(2, Embedding(_directions, lambda chords: np.minimum(chords**2 / 2, 2), 2)),
}


def minkowski_order(metric: str, p: float) -> float:
    return float(METRICS[metric].order or p)
