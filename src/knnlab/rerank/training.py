"""Fitting a network, so that the true class wins the softmax over each row's candidates."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knnlab.rerank.network import ABSENT, Network, probabilities

WIDTHS = (32, 16)
STEP_ROWS = 128
MIN_STEPS = 300
LEARNING_RATE = 0.01
DECAY = 0.2


class Examples(NamedTuple):
    """Rows to learn from. A candidate's score is `base + network(features)`."""

    features: np.ndarray  # float32 (features, rows, candidates)
    base: np.ndarray  # float32 (rows, candidates); ABSENT in empty slots
    right: np.ndarray  # bool (rows, candidates); all False where the true class is not among them


def train_network(parts: list[Examples], epochs: int, rng: np.random.Generator) -> Network:
    """Minimise the cross-entropy with AdamW. Hold BLAS to one thread for repeatable results."""
    steps = _shuffled_steps(parts, rng)
    bounds, mean, scale = _standardise(steps)
    layers = [
        (rng.normal(size=(outputs, inputs + 1)) / np.sqrt(inputs)).astype(np.float32)
        for inputs, outputs in pairwise((len(mean), *WIDTHS, 1))
    ]
    layers[-1] *= 0.1
    first_moments, second_moments = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    passes = max(epochs, -(-MIN_STEPS // len(steps)))
    schedule = np.concatenate([rng.permutation(len(steps)) for _ in range(passes)])
    for done, step in enumerate(schedule, 1):
        rate = LEARNING_RATE * min(done / 30, 1 - done / len(schedule))
        layer_gradients = gradients(layers, steps[step])
        for layer, gradient, first_moment, second_moment in zip(
            layers, layer_gradients, first_moments, second_moments, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += max(0.01, 1 / done) * (gradient * gradient + 1e-16 - second_moment)
            layer -= rate * (first_moment / np.sqrt(second_moment) + DECAY * layer)
    layers[0][:, :-1] /= scale
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    return Network(bounds, *layers)


def gradients(layers: list[np.ndarray], examples: Examples) -> list[np.ndarray]:
    """Return the gradient of the summed cross-entropy in each layer."""
    inputs = [examples.features.reshape(len(examples.features), -1)]
    for layer in layers:
        outputs = layer[:, :-1] @ inputs[-1]
        outputs += layer[:, -1:]
        inputs.append(outputs if layer is layers[-1] else np.maximum(outputs, 0, out=outputs))
    scores = examples.base + inputs.pop().reshape(examples.base.shape)
    error = (probabilities(scores) - examples.right).reshape(1, -1)
    layer_gradients = []
    for layer, values in zip(layers[::-1], inputs[::-1], strict=True):
        layer_gradients.append(np.column_stack([error @ values.T, error.sum(axis=1)]))
        if layer is not layers[0]:
            error = np.dot(layer[:, :-1].T, error)
            error *= values > 0
    return layer_gradients[::-1]


def _shuffled_steps(parts: list[Examples], rng: np.random.Generator) -> list[Examples]:
    """Deal every part's rows out over the steps, so that each step sees all cuts."""
    count = -(-sum(len(part.base) for part in parts) // STEP_ROWS)
    orders = [rng.permutation(len(part.base)) for part in parts]
    steps = []
    for step in range(count):
        picks = [(part, order[step::count]) for part, order in zip(parts, orders, strict=True)]
        features = np.concatenate([part.features.take(rows, axis=1) for part, rows in picks], 1)
        rest = (np.concatenate([part[field][rows] for part, rows in picks]) for field in (1, 2))
        steps.append(Examples(features, *rest))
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
