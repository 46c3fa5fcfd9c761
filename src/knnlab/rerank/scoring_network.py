"""A small neural network that scores each row's candidates, and its training by cross-entropy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnlab.network import AdamW, apply_layers, backward, forward, new_layers

ABSENT = np.float32(-60)  # the score of an empty slot
WIDTHS = (32, 16)
STEP_ROWS = 128
LEARNING_RATE = 0.01
DECAY_ROWS = 25_000  # the weight decay is 1 up to this many rows, and falls in proportion


@dataclass(frozen=True)
class Network:
    """Two rectified layers and a linear one, all float32. Each layer's last column is its bias."""

    bounds: np.ndarray  # (2, features): inputs are clipped to the range seen in training
    first: np.ndarray  # (width, features + 1)
    second: np.ndarray  # (narrower width, width + 1)
    last: np.ndarray  # (1, narrower width + 1)

    def score(self, features: np.ndarray) -> np.ndarray:
        """Map (features, rows, candidates) to (rows, candidates), the same in any batch."""
        low, high = self.bounds[:, :, None]
        values = features.reshape(len(features), -1).clip(low, high)
        scores = apply_layers((self.first, self.second, self.last), values)
        return scores.reshape(features.shape[1:])


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Return a softmax in which "none of these" also takes part, with a score of 0."""
    odds = np.exp(scores.clip(ABSENT, -ABSENT))
    return odds / (1 + odds.sum(axis=1, keepdims=True))


class Examples(NamedTuple):
    """Rows to learn from. A candidate's score is `base + network(features)`."""

    features: np.ndarray  # float32 (features, rows, candidates)
    base: np.ndarray  # float32 (rows, candidates); ABSENT in empty slots
    right: np.ndarray  # bool (rows, candidates); all False where the true class is not among them


def train_network(
    parts: Sequence[Examples],
    epochs: int,
    rng: np.random.Generator,
    min_steps: int = 300,
    auxiliary: Sequence[Examples] = (),
) -> Network:
    """Minimise the cross-entropy with AdamW. Hold BLAS to one thread for repeatable results.

    The `auxiliary` rows, from backtests that run backward in time, follow a similar rule. An extra
    input marks them during training, and is removed afterwards.
    """
    steps = _shuffled_steps([*parts, *auxiliary], len(parts), rng)
    bounds, mean, scale = _standardise(steps)
    layers = new_layers((len(mean), *WIDTHS, 1), rng)
    layers[-1] *= 0.1
    optimiser = AdamW(layers, min(1, DECAY_ROWS / (len(steps) * STEP_ROWS)))
    passes = max(epochs, -(-min_steps // len(steps)))
    schedule = np.concatenate([rng.permutation(len(steps)) for _ in range(passes)])
    for done, step in enumerate(schedule, 1):
        rate = LEARNING_RATE * min(done / 30, 1 - done / len(schedule))
        optimiser.step(gradients(layers, steps[step]), rate)
    layers[0][:, :-1] /= scale
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    return Network(bounds[:, :-1].copy(), np.delete(layers[0], -2, axis=1), *layers[1:])


def gradients(layers: list[np.ndarray], examples: Examples) -> list[np.ndarray]:
    """Return the gradient of the summed cross-entropy in each layer."""
    values = forward(layers, examples.features.reshape(len(examples.features), -1))
    scores = examples.base + values[-1].reshape(examples.base.shape)
    return backward(layers, values, (probabilities(scores) - examples.right).reshape(1, -1))


def _shuffled_steps(
    parts: list[Examples], unmarked: int, rng: np.random.Generator
) -> list[Examples]:
    """Deal every part's rows out over the steps, so that each step sees all cuts."""
    count = -(-sum(len(part.base) for part in parts) // STEP_ROWS)
    orders = [rng.permutation(len(part.base)) for part in parts]
    steps = []
    for step in range(count):
        picks = [(part, order[step::count]) for part, order in zip(parts, orders, strict=True)]
        base, right = (np.concatenate([part[at][rows] for part, rows in picks]) for at in (1, 2))
        features = np.ones((len(parts[0].features) + 1, *base.shape), np.float32)
        np.concatenate([part.features.take(rows, axis=1) for part, rows in picks], 1, features[:-1])
        features[-1, : sum(len(rows) for _, rows in picks[:unmarked])] = 0
        steps.append(Examples(features, base, right))
    return steps


def _standardise(steps: list[Examples]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardise the features in place; return their former bounds, mean and scale."""
    sample = np.hstack([step.features[:, step.base > ABSENT] for step in steps[:100]])
    bounds = np.stack([sample.min(axis=1), sample.max(axis=1)])
    mean, scale = sample.mean(axis=1), sample.std(axis=1) + np.float32(0.01)
    for features, *_ in steps:
        features.clip(*bounds[:, :, None, None], out=features)
        features -= mean[:, None, None]
        features /= scale[:, None, None]
    return bounds, mean, scale
