"""Neighbourhood components analysis: a network under which each row's neighbours predict it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.network import AdamW, apply_layers, backward, forward, new_layers

HIDDEN, DIMENSIONS = 64, 16
# Beyond BASE_ROWS, the batch and the steps grow with the root of the rows, up to a limit.
BASE_ROWS = 2400
BATCH, MAX_BATCH = 256, 448
STEPS, MAX_STEPS = 300, 1200
STEPS_PER_CHECK = 20
RATE, DECAY = 0.02, 0.02
DROPOUT = 0.2
SMOOTHING = np.float32(1e-3)
CHECK_QUERIES, CHECK_VOTERS = 400, 1200
FLOOR = 1e-4  # added to the true class's share, so that one hopeless row has a finite loss
MIN_EXPONENT = np.float32(-40)  # arithmetic on subnormal numbers is slow


class Embedding(NamedTuple):
    """A linear map, plus a branch with one rectified layer."""

    linear: np.ndarray
    hidden: np.ndarray
    output: np.ndarray

    def coordinates(self, inputs: np.ndarray) -> np.ndarray:
        """Map (inputs, rows) to (DIMENSIONS, rows), the same in any batch."""
        return apply_layers(self[:1], inputs) + apply_layers(self[1:], inputs)


def vote_weights(distances: np.ndarray) -> np.ndarray:
    """Return the softmax of minus the distances, shape (queries, voters)."""
    weights = distances.min(axis=1, keepdims=True) - distances
    np.maximum(weights, MIN_EXPONENT, out=weights)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def vote_losses(distances: np.ndarray, labels: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """Return each query's log loss (integer labels) or squared error, given its voters' labels."""
    weights = vote_weights(distances)
    if labels.dtype.kind == "f":
        return ((weights * voters).sum(axis=1) - labels) ** 2
    return -np.log(((weights * (voters == labels[:, None])).sum(axis=1) + FLOOR) / (1 + FLOOR))


def planned_checks(rows: int, effort: float) -> int:
    """Return how often, at most, a network that learns from `rows` rows is trained and checked."""
    return math.ceil(effort * min(STEPS * _growth(rows), MAX_STEPS) / STEPS_PER_CHECK)


def train_embedding(
    inputs: tuple[np.ndarray, ...],
    labels: np.ndarray,
    held_out: np.ndarray,
    checks: int,
    rng: np.random.Generator,
) -> Iterator[tuple[float, Embedding]]:
    """Yield the summed loss on the rows `held_out` (a mask) and the network, `checks` times.

    `inputs` are blocks of shape (rows, inputs), read side by side so that members can share one.
    The network yielded is a running average of the recent steps'.
    """
    training = np.flatnonzero(~held_out)
    voters = rng.permutation(training)[:CHECK_VOTERS]
    queries = rng.permutation(np.flatnonzero(held_out))[:CHECK_QUERIES]
    centre = np.hstack([block[voters] for block in inputs]).mean(axis=0)

    def centred(rows: np.ndarray) -> np.ndarray:
        return (np.hstack([block[rows] for block in inputs]) - centre).T

    network = Embedding(
        *new_layers((len(centre), DIMENSIONS), rng),
        *new_layers((len(centre), HIDDEN, DIMENSIONS), rng),
    )
    average = Embedding(*(layer.copy() for layer in network))
    optimiser, steps = AdamW(network, DECAY), checks * STEPS_PER_CHECK
    size = int(min(BATCH * _growth(len(training)), MAX_BATCH))
    size = min(size, max(len(training) // 2, 16), len(training))
    for done in range(1, steps + 1):
        batch = rng.choice(training, size, replace=False)
        kept = np.frombuffer(rng.bytes(HIDDEN * size), np.uint8).reshape(-1, size) > 256 * DROPOUT
        rate = RATE * min(done / 20, 1, 2 * (1.02 - done / steps))
        optimiser.step(gradients(network, centred(batch), labels[batch], kept), rate)
        for mean, layer in zip(average, network, strict=True):
            mean += max(0.05, 3 / (done + 2)) * (layer - mean)
        if done % STEPS_PER_CHECK == 0:
            result = Embedding(*(layer.copy() for layer in average))
            result.output[:, :-1] *= 1 - DROPOUT
            distances = pair_distances(
                *(_forward(result, centred(rows))[0] for rows in (queries, voters))
            )
            for layer in (result.linear, result.hidden):
                layer[:, -1] -= layer[:, :-1] @ centre
            yield float(vote_losses(distances, labels[queries], labels[voters]).sum()), result


def gradients(
    network: Embedding, inputs: np.ndarray, labels: np.ndarray, kept: np.ndarray
) -> list[np.ndarray]:
    """Return each layer's gradient of the summed `vote_losses`, when the other rows vote on each.

    `kept`, of shape (HIDDEN, rows), is False for the hidden units that drop out.
    """
    points, linear, branch = _forward(network, inputs, kept)
    distances = _squared_distances(points, points)
    pulls, sums = np.empty_like(distances), np.empty((2, len(labels)), points.dtype)
    _exponents(distances, sums[0], pulls)
    np.exp(pulls, out=pulls)
    _pulls(distances, labels.astype(points.dtype), labels.dtype.kind != "f", sums, pulls)
    # The row of ones gives each point's total pull from the same two products.
    padded = np.vstack([points, np.ones_like(points[0])])
    moments = padded @ pulls + padded @ pulls.T
    error = moments[:-1] - moments[-1] * points
    return backward(network[:1], linear, error) + backward(network[1:], branch, error)


def pair_distances(queries: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """Return Euclidean distances between columns, rounded off near 0 to keep gradients finite."""
    return np.sqrt(np.abs(_squared_distances(queries, voters)) + SMOOTHING)


def _growth(rows: int) -> float:
    return math.sqrt(max(rows / BASE_ROWS, 1))


def _squared_distances(queries: np.ndarray, voters: np.ndarray) -> np.ndarray:
    left = np.vstack([-2 * queries, np.square(queries).sum(axis=0), np.ones_like(queries[0])])
    right = np.vstack([voters, np.ones_like(voters[0]), np.square(voters).sum(axis=0)])
    return left.T @ right


def _forward(
    network: Embedding, inputs: np.ndarray, kept: np.ndarray | None = None
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    linear, branch = forward(network[:1], inputs), forward(network[1:], inputs, kept)
    return linear[-1] + branch[-1], linear, branch


# The kernels below index a pair as [voter, query], so that sums over voters vectorise.


@kernel
def _exponents(distances: np.ndarray, nearest: np.ndarray, exponents: np.ndarray) -> None:
    """Turn squared `distances` into `pair_distances`, and fill the logarithms of the weights."""
    nearest[:] = 1e6
    for voter, row in enumerate(distances):
        row[voter] = 1e12  # No row votes on itself.
        for query in range(len(row)):
            row[query] = np.sqrt(abs(row[query]) + SMOOTHING)
            nearest[query] = min(nearest[query], row[query])
    for voter, row in enumerate(distances):
        for query in range(len(row)):
            exponents[voter, query] = max(nearest[query] - row[query], MIN_EXPONENT)


@kernel
def _pulls(
    distances: np.ndarray, labels: np.ndarray, classify: bool, sums: np.ndarray, weights: np.ndarray
) -> None:
    """Replace each unnormalised weight by -(the loss's derivative in its distance) / distance."""
    totals, outcomes = sums[0], sums[1]
    sums[:] = 0
    for voter, row in enumerate(weights):
        label = labels[voter]
        for query in range(len(row)):
            totals[query] += row[query]
            outcomes[query] += row[query] * _compare(label, labels[query], classify)
    factors = totals
    for query in range(len(labels)):
        outcome = outcomes[query] = outcomes[query] / totals[query]
        factors[query] = (-1 / (outcome + FLOOR) if classify else 2 * outcome) / totals[query]
    for voter, row in enumerate(weights):
        label, apart = labels[voter], distances[voter]
        for query in range(len(row)):
            excess = _compare(label, labels[query], classify) - outcomes[query]
            row[query] *= factors[query] * excess / apart[query]


@subroutine
def _compare(voter: float, query: float, classify: bool) -> Any:
    return np.float32(voter == query) if classify else voter - query
