"""Choosing k: which values to try, how a trial is scored, and which trial wins.

A score is written as a mean over rows, so that folds and leave-one-out share one definition.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

SELECTIONS = ("best", "one_se")
LARGEST_DEFAULT_K = 100
# Each score, and how many ranked classes it looks at.
SCORINGS = {"accuracy": 1, "balanced_accuracy": 1, "f1_macro": 1, "map_at_3": 3}
PER_CLASS = ("balanced_accuracy", "f1_macro")


def row_scores(truth: np.ndarray, ranked: np.ndarray, scoring: str) -> np.ndarray:
    """Return one number a row, whose mean is the score of the class codes `ranked` (rows, top).

    >>> row_scores(np.array([0, 1, 2]), np.array([[0, 1, 2], [0, 1, -1], [0, -1, -1]]), "map_at_3")
    array([1. , 0.5, 0. ])
    """
    if scoring == "map_at_3":
        return np.add.reduce([(ranked[:, rank] == truth) / (rank + 1) for rank in range(3)])
    predicted = ranked[:, 0]
    hits = (predicted == truth).astype(np.float64)
    if scoring == "accuracy":
        return hits
    n_classes = max(truth.max(), predicted.max()) + 1
    counts = (np.bincount(codes, minlength=n_classes) for codes in (truth, predicted))
    sizes = class_sizes(scoring, *counts)
    return hits * len(truth) / (np.count_nonzero(sizes) * sizes[truth])


def class_sizes(scoring: str, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return what a score of PER_CLASS divides each class's right predictions by.

    The score is the mean of these ratios, over the classes whose size is above 0. `actual` and
    `predicted` count each class's rows: recall divides by the first, and F1 by the mean of both.
    """
    return (actual + predicted) / 2 if scoring == "f1_macro" else actual.astype(np.float64)


def regression_row_scores(truth: np.ndarray, predicted: np.ndarray, scoring: str) -> np.ndarray:
    """Return one number a row, whose mean is scikit-learn's score of that name.

    >>> regression_row_scores(np.array([0.0, 4.0]), np.array([1.0, 4.0]), "r2")
    array([0.75, 1.  ])
    """
    truth = truth.reshape(len(truth), -1)
    errors = np.abs(predicted.reshape(truth.shape) - truth)
    return REGRESSION_SCORINGS[scoring](errors, truth).mean(axis=1)


def _r2(errors: np.ndarray, truth: np.ndarray) -> np.ndarray:
    varies = np.ptp(truth, axis=0) > 0
    scores = 1 - errors**2 / np.where(varies, truth.var(axis=0), 1)
    return np.where(varies, scores, ~errors.any(axis=0))


def _neg_rmse(errors: np.ndarray, _: np.ndarray) -> np.ndarray:
    """One number a row, whose mean is minus the RMSE and whose spread gives its standard error."""
    root = np.sqrt((errors**2).mean(axis=0))
    return -(root + errors**2 / np.where(root > 0, root, 1)) / 2


REGRESSION_SCORINGS = {
    "r2": _r2,
    "neg_root_mean_squared_error": _neg_rmse,
    "neg_mean_squared_error": lambda errors, _: -(errors**2),
    "neg_mean_absolute_error": lambda errors, _: -errors,
}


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
    mean, error, k = np.asarray(means), np.asarray(errors), np.asarray(ks)
    best = int(mean.argmax())
    if selection == "best":
        return best
    close = np.flatnonzero(mean >= mean[best] - error[best])
    return int(max(close, key=lambda trial: (k[trial], mean[trial])))
