"""A small neural network that scores candidates, and the softmax that makes them compete."""

from dataclasses import dataclass

import numpy as np

from knnlab.network import apply_layers

ABSENT = np.float32(-60)  # the score of an empty slot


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
