"""The loss that trains the networks: every voter's weight is exp(-distance), however far it is.

Points have shape (dimensions, rows). Integer labels are classes, and floats are a target.
"""

from typing import Any

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.lanes import full, item, load, root, smaller, store, where

FLOOR = 1e-4  # added to the true class's share, so that one hopeless row has a finite loss
SMOOTHING = 1e-3  # added to each squared distance, which keeps gradients finite
FARTHEST = 60  # farther voters weigh as much as at this distance, since subnormal numbers are slow
BLOCK = 32  # queries handled at once


def outcome_losses(outcomes: np.ndarray, classify: bool) -> np.ndarray:
    """Turn the true classes' shares into log losses, or a target's errors into their squares."""
    return -np.log((outcomes + FLOOR) / (1 + FLOOR)) if classify else outcomes**2


def soft_losses(
    queries: np.ndarray, labels: np.ndarray, voters: np.ndarray, votes: np.ndarray
) -> np.ndarray:
    """Return each query's loss, when `voters` with the labels `votes` vote on it."""
    classify, asked = labels.dtype.kind != "f", _table(queries, labels, -1)
    sums, unused = np.empty_like(asked[:2]), np.empty_like(asked[:0])
    _weigh(asked, _table(voters, votes, -1), len(votes), classify, sums, unused)
    return outcome_losses(sums[1, : len(labels)], classify)


def soft_gradient(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the summed losses' gradient in `points`, when the other rows vote on each."""
    n, classify = len(labels), labels.dtype.kind != "f"
    table = _table(points, labels, np.arange(n))
    sums, pulls = np.empty_like(table[:3]), np.empty((n, table.shape[1]), points.dtype)
    _weigh(table, table, n, classify, sums, pulls)
    _pull(table[-2], classify, sums, pulls)
    return points @ pulls[:, :n] - sums[2, :n] * points


def _table(points: np.ndarray, labels: np.ndarray, barred: np.ndarray | int) -> np.ndarray:
    """Stack the points, their labels and the voter barred from voting on each, in whole blocks."""
    n = len(labels)
    table = np.zeros((len(points) + 2, n + -n % BLOCK), points.dtype)
    table[:-2, :n], table[-2, :n], table[-1, :n] = points, labels, barred
    return table


@kernel
def _weigh(
    queries: np.ndarray,
    voters: np.ndarray,
    n_voters: int,
    classify: bool,
    sums: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """Fill `sums` with each query's total weight and its outcome, for `outcome_losses`.

    `pulls` (voters, queries), unless it is empty, gets each weight over its distance.
    """
    axes, width = len(queries) - 2, queries.shape[1]
    zero = full(queries.dtype.type(0), BLOCK)
    for start in range(0, width, BLOCK):
        labels, barred = load(queries[axes], start, BLOCK), load(queries[axes + 1], start, BLOCK)
        total, outcome = zero, zero
        for voter in range(n_voters):
            square = zero + SMOOTHING
            for axis in range(axes):
                own = item(voters, axis * voters.shape[1] + voter)
                gap = load(queries, axis * width + start, BLOCK) - own
                square = square + gap * gap
            distance = root(square)
            weight = where(barred == voter, zero, _decay(smaller(distance, FARTHEST)))
            total = total + weight
            outcome = outcome + weight * _compare(zero + voters[axes, voter], labels, classify)
            if len(pulls):
                store(pulls, voter * width + start, weight / distance)
        store(sums[0], start, total)
        store(sums[1], start, outcome / total)


@kernel
def _pull(labels: np.ndarray, classify: bool, sums: np.ndarray, pulls: np.ndarray) -> None:
    """Finish `_weigh`'s `pulls`: minus the loss's derivative in a pair's distance, over that.

    Each row of a pair votes on the other. `sums[2]` gets each row's total pull.
    """
    factors, outcomes, zero = sums[0], sums[1], full(labels.dtype.type(0), BLOCK)
    for row, outcome in enumerate(outcomes):
        factors[row] = (-1 / (outcome + FLOOR) if classify else 2 * outcome) / factors[row]
    for start in range(0, len(labels), BLOCK):
        own, total = load(labels, start, BLOCK), zero
        own_factors, own_outcomes = load(factors, start, BLOCK), load(outcomes, start, BLOCK)
        for row in range(len(pulls)):
            other, place = zero + labels[row], row * len(labels) + start
            received = (_compare(other, own, classify) - own_outcomes) * own_factors
            given = (_compare(own, other, classify) - outcomes[row]) * factors[row]
            pull = load(pulls, place, BLOCK) * (received + given)
            store(pulls, place, pull)
            total = total + pull
        store(sums[2], start, total)


@subroutine
def _compare(voter: Any, query: Any, classify: bool) -> Any:
    zero = query - query
    return where(voter == query, zero + 1, zero) if classify else voter - query


@subroutine
def _decay(distance: Any) -> Any:
    """Return exp(-distance) to about five digits: a series for its 128th root, squared 7 times."""
    x = distance * (-1 / 128)
    power = ((((x * (1 / 120) + 1 / 24) * x + 1 / 6) * x + 1 / 2) * x + 1) * x + 1
    for _ in range(7):
        power = power * power
    return power
