"""Neighbourhood components analysis: a network under which each row's neighbours predict it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knnlab.nca.soft_votes import soft_gradient, soft_losses
from knnlab.network import AdamW, apply_layers, new_layers

HIDDEN, DIMENSIONS = 64, 16
# Beyond BASE_ROWS, the batch and the steps grow with the root of the rows, up to a limit.
BASE_ROWS = 2400
BATCH, MAX_BATCH = 256, 448
STEPS, MAX_STEPS = 300, 1200
STEPS_PER_CHECK = 20
RATE, DECAY = 0.02, 0.02
DROPOUT = 0.2
CHECK_QUERIES, CHECK_VOTERS = 400, 800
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


def planned_checks(rows: int, effort: float) -> int:
    """Return how often, at most, a network that learns from `rows` rows is trained and checked."""
    return math.ceil(effort * min(STEPS * _growth(rows), MAX_STEPS) / STEPS_PER_CHECK)


def train_embedding(
    inputs: tuple[np.ndarray, ...],
    centre: np.ndarray,
    labels: np.ndarray,
    held_out: np.ndarray,
    checks: int,
    rng: np.random.Generator,
) -> Iterator[tuple[float, Embedding]]:
    """Yield the summed loss on the rows `held_out` (a mask) and the network, `checks` times.

    `inputs` are blocks of shape (rows, inputs), read side by side so that members can share one.
    `centre` has been subtracted from them, and a column of ones follows, for the biases.
    The network yielded takes the original inputs, and is a running average of the recent steps'.
    """

    def read(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([block.take(rows, axis=0) for block in inputs], axis=1)

    training = np.flatnonzero(~held_out)
    voters = rng.permutation(training)[:CHECK_VOTERS]
    queries = rng.permutation(np.flatnonzero(held_out))[:CHECK_QUERIES]
    first = new_layers((len(centre), DIMENSIONS + HIDDEN), rng)[0]
    output = new_layers((HIDDEN, DIMENSIONS), rng)[0][:, :-1]  # A bias would change no distance.
    # One array holds all weights, because a step's time goes mostly to starting NumPy's calls.
    weights = np.append(first, output)
    average = weights.copy()

    def layers(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return flat[: first.size].reshape(first.shape), flat[first.size :].reshape(output.shape)

    optimiser, steps = AdamW([weights], DECAY), checks * STEPS_PER_CHECK
    size = int(min(BATCH * _growth(len(training)), MAX_BATCH))
    size = min(size, max(len(training) // 2, 16), len(training))
    for start in range(0, steps, STEPS_PER_CHECK):
        # A batch comes in a random order, so one draw of dropped units serves several.
        kept = (rng.random((HIDDEN, size), np.float32) > DROPOUT).astype(np.float32)
        for done in range(start + 1, start + STEPS_PER_CHECK + 1):
            batch = rng.choice(training, size, replace=False)
            found = gradients(*layers(weights), read(batch), labels[batch], kept)
            optimiser.step([np.append(*found)], RATE * min(done / 20, 1, 2 * (1.02 - done / steps)))
            average += max(0.05, 3 / (done + 2)) * (weights - average)
        inner, outer = layers(average.copy())
        outer *= 1 - DROPOUT
        asked, voting = (_forward(inner, outer, read(rows), 1)[0] for rows in (queries, voters))
        loss = float(soft_losses(asked, labels[queries], voting, labels[voters]).sum())
        inner[:, -1] -= inner[:, :-1] @ centre
        linear, hidden = np.split(inner, [DIMENSIONS])
        yield loss, Embedding(linear, hidden, np.pad(outer, ((0, 0), (0, 1))))


def gradients(
    first: np.ndarray, output: np.ndarray, inputs: np.ndarray, labels: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's gradient in both layers, when the other rows of `inputs` vote on each.

    `first` is the linear map above the hidden layer. `kept` (hidden units, rows) is 0 for the
    units that drop out, and otherwise 1.
    """
    points, hidden = _forward(first, output, inputs, kept)
    error = soft_gradient(points, labels)
    hidden_error = output.T @ error
    hidden_error *= hidden > 0
    return np.concatenate([error, hidden_error]) @ inputs, error @ hidden.T


def _forward(
    first: np.ndarray, output: np.ndarray, inputs: np.ndarray, kept: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the hidden units' values, each with a column for a row of `inputs`."""
    values = first @ inputs.T
    linear, hidden = values[: len(output)], values[len(output) :]
    np.maximum(hidden, 0, out=hidden)
    hidden *= kept
    return linear + output @ hidden, hidden


def _growth(rows: int) -> float:
    return math.sqrt(max(rows / BASE_ROWS, 1))
