"""Scores written as a mean over rows, so that folds and leave-one-out share one definition."""

import numpy as np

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
