"""The weights of a vote, and the loss that training and calibration both minimise."""

import numpy as np

FLOOR = 1e-4  # added to the true class's share, so that one hopeless row has a finite loss
MIN_EXPONENT = np.float32(-40)  # arithmetic on subnormal numbers is slow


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
