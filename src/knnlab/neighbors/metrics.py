"""The table of distances."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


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
    points = np.zeros((len(X), X.shape[1] + 2))
    points[:, :-2] = X
    points[:, coded] = 0
    largest = np.abs(points).max(axis=1, keepdims=True)  # dividing by it first, no square overflows
    np.divide(points, largest, out=points, where=largest > 0)
    points[:, -1 if queries else -2] = largest[:, 0] == 0
    points /= np.linalg.norm(points, axis=1, keepdims=True)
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
