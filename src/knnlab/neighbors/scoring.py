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
    sizes = np.bincount(truth, minlength=predicted.max() + 1).astype(np.float64)
    if scoring == "f1_macro":
        # A class's F1 is its hits over the mean of its true and its predicted count.
        sizes = (sizes + np.bincount(predicted, minlength=len(sizes))) / 2
    return hits * len(truth) / (np.count_nonzero(sizes) * sizes[truth])
