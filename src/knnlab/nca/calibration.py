"""Joining the members' coordinates into one narrow space, scaled for the vote."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnlab.nca.embedding import vote_losses, vote_weights
from knnlab.neighbors.index import Index
from knnlab.neighbors.threads import in_threads

# The first of each is the default, which another must beat by a standard error.
TREE_WEIGHTS = (6.0, 1.5, 24.0)
SCALES = (0.7, 0.12, 0.18, 0.25, 0.35, 0.5, 1.0, 1.4, 2.0, 2.8)
QUERIES = 2000
MAX_DIMENSIONS = 24
LOST_SHARE = 0.5  # dropped axes may hold this share of the squared distance to a typical voter


class Calibration(NamedTuple):
    tree_weight: float  # of the trees' coordinates against the networks'
    scale: float  # of the whole space: the inverse of the vote's temperature
    reach: float  # the median query's mean squared distance to its voters, before scaling


def calibrate(
    embedded: np.ndarray,
    predicted: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    judges: Sequence[int],
    k: int,
    threads: int,
    rng: np.random.Generator,
) -> Calibration:
    """Choose the trees' weight and the scale that give the least loss on the folds `judges`.

    The other folds vote on each such fold, in the space of the member that held it out.
    `embedded` and `predicted` are what `Members.coordinates` returns.
    """
    queries = {
        fold: rng.permutation(np.flatnonzero(folds == fold))[: QUERIES // len(judges)]
        for fold in judges
    }

    def try_out(task: tuple[float, int]) -> np.ndarray:
        weight, fold = task
        points = np.vstack([embedded[fold], weight * predicted]).T.astype(np.float64)
        voters, asked = np.flatnonzero(folds != fold), queries[fold]
        index = Index.build(points[voters], 1)
        distances, found = index.nearest(points[asked], min(k, len(voters)), 2.0, 1)
        votes = labels[voters[found]]
        losses = [vote_losses(scale * distances, labels[asked], votes) for scale in SCALES]
        reaches = [(vote_weights(scale * distances) * distances**2).sum(1) for scale in SCALES]
        return np.array([losses, reaches])

    tasks = [(weight, fold) for weight in TREE_WEIGHTS for fold in judges]
    tried = np.concatenate([*in_threads(try_out, tasks, threads)], axis=2)
    # Each has shape (scales, tree weights, queries).
    losses, reaches = tried.reshape(2, len(SCALES), len(TREE_WEIGHTS), -1)
    changes = losses - losses[0, 0]
    bounds = changes.mean(axis=2) + changes.std(axis=2) / np.sqrt(changes.shape[2])
    scale, weight = np.unravel_index(bounds.argmin(), bounds.shape)
    return Calibration(
        TREE_WEIGHTS[weight], SCALES[scale], float(np.median(reaches[scale, weight]))
    )


def fit_projection(embedded: np.ndarray, predicted: np.ndarray, chosen: Calibration) -> np.ndarray:
    """Return the linear layer that weighs the coordinates and keeps their main principal axes."""
    points = np.vstack([*embedded, predicted])
    weights = np.full(len(points), len(embedded) ** -0.5)
    weights[-len(predicted) :] = chosen.tree_weight
    variances, axes = np.linalg.eigh(np.cov(points) * np.outer(weights, weights))
    # Two rows differ along an axis by twice its variance, on average.
    needed = np.count_nonzero(2 * variances.cumsum() > LOST_SHARE * chosen.reach)
    layer = axes.T[::-1][: np.clip(needed, 2, MAX_DIMENSIONS)] * weights * chosen.scale
    return np.column_stack([layer, -layer @ points.mean(axis=1)]).astype(np.float32)
