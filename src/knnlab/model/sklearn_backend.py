"""Distance weights for scikit-learn's kNN. Stored models name this module, so it cannot move."""

from dataclasses import dataclass

import numpy as np

from knnlab.neighbors.votes import neighbor_weights


@dataclass
class InverseDistance:
    """Votes of distance ** -power; scikit-learn itself knows only the power 1."""

    power: float

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        k = distances.shape[1]
        return neighbor_weights(distances, k=k, weights="distance", power=self.power)
