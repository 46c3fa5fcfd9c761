"""From sorted neighbours to ranked classes, at a cost that does not depend on the class count."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine

WEIGHTS = ("uniform", "distance", "triangular", "epanechnikov", "gaussian")
_UNIFORM, _DISTANCE, _TRIANGULAR, _EPANECHNIKOV, _GAUSSIAN = range(len(WEIGHTS))

# As in R's kknn: a neighbour as far away as the (k+1)-th still has a small vote.
_KERNEL_MARGIN = 1e-6
# Totals that differ by rounding alone, such as 3 x (1/30) and 1 x (1/10), are a tie.
_CLEAR_LEAD = 1 + 2.0**-50


class Ranking(NamedTuple):
    """Each row's best classes, best first. The candidates are the classes of its k neighbours."""

    codes: np.ndarray  # int32 (rows, n); -1 where there is no candidate
    shares: np.ndarray  # float64 (rows, n); 0 where there is no candidate


def neighbors_needed(k: int, weights: str, n_train: int) -> int:
    """Return how many neighbours a vote among k must see: kernels are scaled by the (k+1)-th.

    >>> neighbors_needed(5, "distance", 100), neighbors_needed(5, "gaussian", 100)
    (5, 6)
    """
    return min(k if weights in ("uniform", "distance") else k + 1, n_train)


def balanced_class_weights(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return weights that give each class in `codes` the same total, and absent classes 0.

    >>> balanced_class_weights(np.array([0, 0, 0, 0, 2]), 3)
    array([0.625, 0.   , 2.5  ])
    """
    counts = np.bincount(codes, minlength=n_classes)
    per_class = len(codes) / np.count_nonzero(counts)
    return np.divide(per_class, counts, out=np.zeros(n_classes), where=counts > 0)


def class_weights(
    class_weight: str | dict[Any, float] | None, classes: np.ndarray, codes: np.ndarray
) -> np.ndarray | None:
    """Return the weight of each class under an estimator's `class_weight`, or None without one.

    `codes` are the training labels, as positions in `classes`. A class that a dict omits weighs 1.
    """
    if class_weight is None:
        return None
    if class_weight == "balanced":
        return balanced_class_weights(codes, len(classes))
    from sklearn.utils.class_weight import compute_class_weight

    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"Each class_weight must be a positive number, got {class_weight}.")
    return weights


def neighbor_weights(distances: np.ndarray, *, k: int, weights: str, power: float) -> np.ndarray:
    """Return the vote of each of the k nearest, shape (rows, k). Only their ratios matter.

    >>> neighbor_weights(np.array([[1.0, 2.0, 4.0]]), k=2, weights="triangular", power=1)
    array([[0.75, 0.5 ]])
    """
    scheme, shape = _weighting(distances, k, weights, power)
    votes = np.empty((len(distances), k))
    _weigh_rows(frozen(distances, np.float64), scheme, shape, votes)
    return votes


def rank_votes(
    distances: np.ndarray,
    neighbor_codes: np.ndarray,
    *,
    k: int,
    n_classes: int,
    top: int,
    weights: str,
    power: float = 1,
    class_weights: np.ndarray | None = None,
) -> Ranking:
    """Return the `top` classes by vote. A tie goes to the class whose nearest member comes first.

    `distances` and `neighbor_codes` have shape (rows, at least `neighbors_needed`), nearest first.
    """
    scheme, shape = _weighting(distances, k, weights, power)
    rows = len(distances)
    if len(neighbor_codes) != rows or neighbor_codes.shape[1] < k:
        raise ValueError(f"Need ({rows}, {k}) class codes, got {neighbor_codes.shape}.")
    if class_weights is not None and len(class_weights) != n_classes:
        raise ValueError(f"Need {n_classes} class weights, got {len(class_weights)}.")
    if top < 1:
        raise ValueError(f"The number of classes to rank must be at least 1, got {top}.")
    ranking = Ranking(np.full((rows, top), -1, np.int32), np.zeros((rows, top)))
    codes_in_range = _rank_rows(
        frozen(distances, np.float64),
        frozen(neighbor_codes, np.int32),
        scheme,
        shape,
        frozen(() if class_weights is None else class_weights, np.float64),
        np.empty(k),
        np.empty(k, np.uint32),
        np.zeros(n_classes),
        np.zeros(n_classes, np.uint8),
        *ranking,
    )
    if not codes_in_range:
        raise ValueError(f"Class codes must lie between 0 and {n_classes - 1}.")
    return ranking


def _weighting(distances: np.ndarray, k: int, weights: str, power: float) -> tuple[int, float]:
    """Return the position of `weights` in WEIGHTS, and its power or Gaussian quantile."""
    if weights not in WEIGHTS:
        raise ValueError(f"Unknown weights {weights!r}. Choose from: {', '.join(WEIGHTS)}.")
    if not 1 <= k <= distances.shape[1]:
        raise ValueError(f"k is {k}, but each row has {distances.shape[1]} neighbours.")
    shape = NormalDist().inv_cdf(1 / (2 * (k + 1))) if weights == "gaussian" else float(power)
    return WEIGHTS.index(weights), shape


@subroutine
def _weigh(distances: np.ndarray, scheme: int, shape: float, votes: np.ndarray) -> None:
    if scheme == _UNIFORM:
        for j in range(len(votes)):
            votes[j] = 1.0
    elif scheme == _DISTANCE:
        _weigh_by_distance(distances, shape, votes)
    else:
        _weigh_by_kernel(distances, scheme, shape, votes)


@subroutine
def _weigh_by_distance(distances: np.ndarray, power: float, votes: np.ndarray) -> None:
    # Relative to the nearest, so that no power overflows and the total is at least 1.
    nearest = distances[0]
    for j in range(len(votes)):
        votes[j] = 1.0 if distances[j] == nearest else nearest / distances[j]
    if power != 1 and nearest > 0:
        for j in range(len(votes)):
            votes[j] = votes[j] ** power


@subroutine
def _weigh_by_kernel(
    distances: np.ndarray, scheme: int, quantile: float, votes: np.ndarray
) -> None:
    k = len(votes)
    # When every training row votes, the missing (k+1)-th is put one mean step past the k-th.
    bandwidth = distances[k] if len(distances) > k else distances[k - 1] * (k + 1) / k
    for j in range(k):
        scaled = distances[j] / bandwidth if bandwidth > 0 else 0.0
        scaled = min(max(scaled, _KERNEL_MARGIN), 1 - _KERNEL_MARGIN)
        if scheme == _TRIANGULAR:
            votes[j] = 1 - scaled
        elif scheme == _EPANECHNIKOV:
            votes[j] = 1 - scaled * scaled
        else:
            votes[j] = math.exp(-0.5 * (scaled * quantile) * (scaled * quantile))


@kernel
def _weigh_rows(distances: np.ndarray, scheme: int, shape: float, votes: np.ndarray) -> None:
    for row in range(len(distances)):
        _weigh(distances[row], scheme, shape, votes[row])


@subroutine
def _place(code: int, total: float, codes: np.ndarray, totals: np.ndarray) -> None:
    """Insert a class into a row's ranking, behind those that it does not beat."""
    slot = len(codes)
    while slot > 0 and (codes[slot - 1] < 0 or total > totals[slot - 1] * _CLEAR_LEAD):
        slot -= 1
        if slot + 1 < len(codes):
            codes[slot + 1], totals[slot + 1] = codes[slot], totals[slot]
    if slot < len(codes):
        codes[slot], totals[slot] = code, total


@kernel
def _rank_rows(
    distances: np.ndarray,
    neighbor_codes: np.ndarray,
    scheme: int,
    shape: float,
    class_weights: np.ndarray,
    votes: np.ndarray,
    candidates: np.ndarray,
    totals: np.ndarray,
    seen: np.ndarray,
    codes: np.ndarray,
    shares: np.ndarray,
) -> bool:
    for row in range(len(distances)):
        _weigh(distances[row], scheme, shape, votes)
        n_candidates = 0
        for j in range(len(votes)):
            code = np.uint32(neighbor_codes[row, j])
            if code >= len(totals):
                return False
            totals[code] += votes[j]
            candidates[n_candidates] = code
            n_candidates += 1 - seen[code]
            seen[code] = 1
        row_total = 0.0
        for j in range(n_candidates):
            code = candidates[j]
            total = totals[code] * class_weights[code] if len(class_weights) else totals[code]
            totals[code], seen[code] = 0.0, 0
            row_total += total
            _place(code, total, codes[row], shares[row])
        if row_total > 0:
            for j in range(codes.shape[1]):
                shares[row, j] /= row_total
    return True
