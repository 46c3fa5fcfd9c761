"""Which k to try, and which trial to choose."""

import math

import numpy as np
from numpy.typing import ArrayLike

SELECTIONS = ("best", "one_se")
LARGEST_DEFAULT_K = 100


def default_ks(n_rows: int) -> list[int]:
    """Return every k from 1 to the square root of the training rows, but at most 100.

    >>> default_ks(30), default_ks(29_000_000)[-1]
    ([1, 2, 3, 4, 5], 100)
    """
    return list(range(1, min(math.isqrt(n_rows), LARGEST_DEFAULT_K) + 1))


def standard_errors(scores: np.ndarray) -> np.ndarray:
    """Return the standard error of each trial's mean, from scores of shape (trials, folds)."""
    folds = scores.shape[1]
    return scores.std(axis=1, ddof=1) / math.sqrt(folds) if folds > 1 else np.zeros(len(scores))


def choose_trial(means: ArrayLike, errors: ArrayLike, ks: ArrayLike, selection: str) -> int:
    """Return the position of the chosen trial, given each one's mean, standard error and k.

    "best" is the first with the highest mean. "one_se" is the smoothest model, that is the
    largest k, whose mean lies within one standard error of the best.

    >>> trials = [0.90, 0.95, 0.94, 0.80], [0.02] * 4, [1, 3, 5, 7]
    >>> choose_trial(*trials, "best"), choose_trial(*trials, "one_se")
    (1, 2)
    """
    if selection not in SELECTIONS:
        raise ValueError(f"Unknown selection {selection!r}. Choose from: {', '.join(SELECTIONS)}.")
    mean, error, k = np.asarray(means), np.asarray(errors), np.asarray(ks)
    best = int(mean.argmax())
    if selection == "best":
        return best
    close = np.flatnonzero(mean >= mean[best] - error[best])
    return int(max(close, key=lambda trial: (k[trial], mean[trial])))
