"""A small neural network that scores candidates, and the softmax that makes them compete."""

from dataclasses import dataclass

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel

BLOCK = 256  # candidates scored at once, so that a layer stays in the fastest cache
ABSENT = np.float32(-60)  # the score of an empty slot


@dataclass(frozen=True)
class Network:
    """Two rectified layers and a linear one, all float32. Each layer's last column is its bias."""

    bounds: np.ndarray  # (2, features): inputs are clipped to the range seen in training
    first: np.ndarray  # (width, features + 1)
    second: np.ndarray  # (narrower width, width + 1)
    last: np.ndarray  # (1, narrower width + 1)

    def score(self, features: np.ndarray) -> np.ndarray:
        """Map (features, rows, candidates) to (rows, candidates).

        BLAS rounds a row differently in another batch; this loop does not.
        """
        low, high = self.bounds[:, :, None]
        values = features.reshape(len(features), -1).clip(low, high)
        for layer, floor in ((self.first, 0.0), (self.second, 0.0), (self.last, -np.inf)):
            outputs = np.empty((len(layer), values.shape[1]), np.float32)
            _apply(frozen(layer), frozen(values), np.float32(floor), outputs)
            values = outputs
        return values.reshape(features.shape[1:])


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Return a softmax in which "none of these" also takes part, with a score of 0."""
    odds = np.exp(scores.clip(ABSENT, -ABSENT))
    return odds / (1 + odds.sum(axis=1, keepdims=True))


@kernel
def _apply(layer: np.ndarray, inputs: np.ndarray, floor: float, outputs: np.ndarray) -> None:
    for start in range(0, inputs.shape[1], BLOCK):
        stop = start + BLOCK
        for unit in range(len(layer)):
            total = outputs[unit, start:stop]
            bias = layer[unit, -1]
            for i in range(len(total)):
                total[i] = bias
            for source in range(len(inputs)):
                values, weight = inputs[source, start:stop], layer[unit, source]
                for i in range(len(total)):
                    total[i] += weight * values[i]
            for i in range(len(total)):
                total[i] = max(total[i], floor)
