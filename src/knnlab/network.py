"""Small ReLU networks and their optimiser, shared by the re-ranker and the learned space.

A network is a list of layers of shape (outputs, inputs + 1), whose last column is the bias. Every
layer but the last ends in a ReLU. Values have shape (features, rows).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel
from knnlab.neighbors.kernels.lanes import full, item, load, store

BLOCK = 32  # rows computed at once, so that two units' sums stay in registers


def new_layers(widths: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Return random float32 layers that lead from `widths[0]` inputs to `widths[-1]` outputs."""
    return [
        (rng.normal(size=(outputs, inputs + 1)) / np.sqrt(inputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]


def forward(
    layers: Sequence[np.ndarray], inputs: np.ndarray, dropout: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return the inputs and each layer's outputs. The mask `dropout` zeroes hidden units."""
    values = [inputs]
    for layer in layers:
        outputs = layer[:, :-1] @ values[-1]
        outputs += layer[:, -1:]
        if len(values) < len(layers):
            np.maximum(outputs, 0, out=outputs)
            if dropout is not None:
                outputs *= dropout
        values.append(outputs)
    return values


def backward(
    layers: Sequence[np.ndarray], values: Sequence[np.ndarray], error: np.ndarray
) -> list[np.ndarray]:
    """Return a loss's gradient in each layer, given `forward`'s values and the outputs' error."""
    gradients = []
    for depth in reversed(range(len(layers))):
        gradients.append(np.column_stack([error @ values[depth].T, error.sum(axis=1)]))
        if depth:
            error = np.dot(layers[depth][:, :-1].T, error)
            error *= values[depth] > 0
    return gradients[::-1]


def apply_layers(layers: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Return the float32 outputs. Unlike BLAS, this rounds a row the same way in any batch."""
    for depth, layer in enumerate(layers, 1):
        if layer.shape[1:] != (len(values) + 1,):
            raise ValueError(f"A layer of shape {layer.shape} cannot take {len(values)} inputs.")
        floor = np.float32(0 if depth < len(layers) else -np.inf)
        outputs = np.empty((len(layer), values.shape[1]), np.float32)
        tile = np.zeros((len(values) + 2, BLOCK), np.float32)
        _apply(frozen(layer, np.float32), frozen(values), floor, tile, outputs)
        values = outputs
    return values


class AdamW:
    """Adam with decoupled weight decay. It changes `layers` in place."""

    def __init__(self, layers: Sequence[np.ndarray], decay: float) -> None:
        self._decay, self._steps = decay, 0
        flat = [layer.reshape(-1, copy=False) for layer in layers]
        self._state = [(layer, np.zeros_like(layer), np.zeros_like(layer)) for layer in flat]

    def step(self, gradients: Sequence[np.ndarray], rate: float) -> None:
        self._steps += 1
        factors = tuple(map(np.float32, (max(0.01, 1 / self._steps), rate, self._decay)))
        for gradient, state in zip(gradients, self._state, strict=True):
            _adam_step(gradient.reshape(-1), *state, *factors)


@kernel
def _adam_step(
    gradient: np.ndarray,
    layer: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    weight: float,
    rate: float,
    decay: float,
) -> None:
    for i in range(len(layer)):
        first_moment[i] += np.float32(0.1) * (gradient[i] - first_moment[i])
        square = gradient[i] * gradient[i] + np.float32(1e-16)
        second_moment[i] += weight * (square - second_moment[i])
        layer[i] -= rate * (first_moment[i] / np.sqrt(second_moment[i]) + decay * layer[i])


@kernel
def _apply(
    layer: np.ndarray, inputs: np.ndarray, floor: float, tile: np.ndarray, outputs: np.ndarray
) -> None:
    """`tile` (inputs + 2, BLOCK) is scratch space, for a block's inputs and two units' outputs."""
    sources = len(inputs)
    for start in range(0, inputs.shape[1], BLOCK):
        for source in range(sources):
            values = inputs[source, start : start + BLOCK]
            for i in range(len(values)):
                tile[source, i] = values[i]
        for unit in range(0, len(layer), 2):
            first, second = layer[unit], layer[min(unit + 1, len(layer) - 1)]
            a, b = full(first[-1], BLOCK), full(second[-1], BLOCK)
            for source in range(sources):
                block = load(tile, source * BLOCK, BLOCK)
                a, b = a + block * item(first, source), b + block * item(second, source)
            store(tile[sources], 0, a)
            store(tile[sources + 1], 0, b)
            for done in range(min(len(layer) - unit, 2)):
                totals = outputs[unit + done, start : start + BLOCK]
                for i in range(len(totals)):
                    totals[i] = max(tile[sources + done, i], floor)
