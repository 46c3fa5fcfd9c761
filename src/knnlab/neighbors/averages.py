"""From sorted neighbours to the weighted mean and spread of their targets."""

from typing import NamedTuple

import numpy as np

from knnlab.neighbors.votes import neighbor_weights


class Average(NamedTuple):
    """Each of shape (rows,), or (rows, outputs) for targets of shape (training rows, outputs)."""

    mean: np.ndarray
    spread: np.ndarray  # the weighted standard deviation about the mean


def average_targets(
    distances: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    *,
    k: int,
    weights: str,
    power: float,
) -> Average:
    """Average the `targets` of each row's k nearest training rows.

    `distances` and `indices` have shape (rows, at least `neighbors_needed`), nearest first, so one
    wide search serves every k.

    >>> found = np.array([[1.0, 2.0, 9.0]]), np.array([[2, 0, 1]])
    >>> average_targets(*found, np.array([10.0, 99.0, 20.0]), k=2, weights="uniform", power=1)
    Average(mean=array([15.]), spread=array([5.]))
    """
    votes = neighbor_weights(distances, k=k, weights=weights, power=power)
    values = np.asarray(targets).take(indices[:, :k], axis=0).astype(np.float64, copy=False)
    shares = (votes / votes.sum(axis=1, keepdims=True)).reshape(
        votes.shape + (1,) * (values.ndim - 2)
    )
    # From the nearest's target, so that neighbours that agree give exactly their value.
    mean = values[:, 0] + (shares * (values - values[:, :1])).sum(axis=1)
    return Average(mean, np.sqrt((shares * (values - mean[:, None]) ** 2).sum(axis=1)))
