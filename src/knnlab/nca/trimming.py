"""Speeds up the search of a long table by dropping the voters and axes that add no accuracy."""

from bisect import bisect_left

import numpy as np

from knnlab.nca.embedding import vote_weights
from knnlab.neighbors.index import Index

MAX_TRIMMING_ROWS, QUERIES = 200_000, 8000
VOTERS = (16, 32, 64)  # the numbers that are tried
RAREST_VOTERS = 4  # there must be enough voters to expect this many of the rarest class
# The squared error may grow by this share: of itself, or of its lead over a guess if that is less.
TOLERANCE = 0.01


def trim(
    points: np.ndarray,
    labels: np.ndarray,
    voting: np.ndarray,
    held_out: np.ndarray,
    k: int,
    threads: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Return the fewest voters, then the fewest leading axes, that do as well as `k` and all axes.

    Of the `points` (rows, axes), those `voting` vote on those `held_out`. Both are masks.
    Integer `labels` are classes.
    """
    voters, asked = np.flatnonzero(voting), np.flatnonzero(held_out)
    if min(len(voters), len(asked)) < QUERIES:  # Too few to show a small loss.
        return k, points.shape[1]
    classify = labels.dtype.kind != "f"
    shares = (np.bincount(labels) / len(labels))[labels] if classify else np.ones(len(labels))
    # Rare classes are asked about as often as the others, as far as their rows go.
    asked = asked[np.argsort(rng.random(len(asked)) * shares[asked])[:QUERIES]]
    truth = labels[asked, None]

    def search(n_voters: int, axes: int) -> tuple[np.ndarray, np.ndarray]:
        index = Index.build(points[voters, :axes], threads)
        return index.nearest(points[asked, :axes], min(n_voters, len(voters)), 2.0, threads)

    def errors(distances: np.ndarray, found: np.ndarray) -> np.ndarray:
        votes = labels[voters[found]]
        misses = votes != truth if classify else votes - truth
        return np.square((vote_weights(distances) * misses).sum(axis=1))

    whole = search(k, points.shape[1])
    usual = errors(*whole)
    guessed = np.square(1 - shares[asked] if classify else truth - labels.mean()).mean()
    allowed = TOLERANCE * min(usual.mean(), guessed - usual.mean())

    def suffices(*neighbors: np.ndarray) -> bool:
        changes = errors(*neighbors) - usual
        return bool(changes.mean() + changes.std() / np.sqrt(len(changes)) <= allowed)

    fewer = [n for n in VOTERS if n < k and not (classify and n * shares.min() < RAREST_VOTERS)]
    k = next((n for n in fewer if suffices(*(part[:, :n] for part in whole))), k)
    narrower = range(2, points.shape[1])
    return k, 2 + bisect_left(narrower, True, key=lambda axes: suffices(*search(k, axes)))
