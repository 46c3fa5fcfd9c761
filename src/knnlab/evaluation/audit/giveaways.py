"""Finds the features that, each by itself, all but give the label away."""

import numpy as np
import pandas as pd

from knnlab.evaluation.splits import Split
from knnlab.features.dataset import Dataset

MAX_ROWS, _MAX_CELLS, _MIN_ROWS = 5_000, 3_000_000, 1_000
_MIN_ERRORS = 8  # of naming the commonest class; fewer are put right by chance
# The share of those errors that a column may leave. A measurement may honestly leave few, so it
# counts only if it leaves next to none, or if no other column tells much.
_FEW, _NEXT_TO_NONE, _MANY = 0.15, 0.02, 0.5
_FEW_VALUES = 12


def find_giveaways(data: Dataset, split: Split) -> tuple[str, ...]:
    """Judge each feature on the training rows, by predicting each row from the others."""
    features, classes, groups, rows = data.features.frame, data.codes, data.groups, split.train
    if split.forward:  # The time tells the label of rows beside it, and such a split has none.
        features = features.drop(columns=f"{data.source.layout.time}_elapsed", errors="ignore")
    if features.empty:
        return ()
    most = int(np.clip(_MAX_CELLS / features.shape[1], _MIN_ROWS, MAX_ROWS))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), most), replace=False)
    if groups is not None:
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
    classes = pd.factorize(classes[rows])[0]
    baseline = len(rows) - np.bincount(classes).max()
    if baseline < _MIN_ERRORS:
        return ()
    left, is_measurement = {}, {}
    for name, column in features.iloc[rows].items():
        codes, levels = pd.factorize(column, sort=True)
        is_measurement[name] = column.dtype.kind == "f" and len(levels) > _FEW_VALUES
        errors = _errors_by_level(codes + 1, classes)
        if is_measurement[name]:
            errors = min(errors, _errors_by_neighbors(codes, classes))
        left[name] = errors / baseline
    stands_alone = sum(share < _MANY for share in left.values()) == 1
    return tuple(
        str(name)
        for name, share in left.items()
        if share <= (_NEXT_TO_NONE if is_measurement[name] and not stands_alone else _FEW)
    )


def _errors_by_level(levels: np.ndarray, classes: np.ndarray) -> int:
    """Rows whose class does not lead among the other rows of their level."""
    width = classes.max() + 1
    cells, sizes = np.unique(levels * width + classes, return_counts=True)
    order = np.lexsort((-sizes, cells // width))
    level, sizes = np.append(cells[order] // width, -1), np.append(sizes[order], 0)
    first = np.flatnonzero(np.diff(level, prepend=-1) > 0)
    rival = np.where(level[first + 1] == level[first], sizes[first + 1], 0)
    return int(len(classes) - sizes[first][sizes[first] - 1 > rival].sum())


def _errors_by_neighbors(ranks: np.ndarray, classes: np.ndarray) -> int:
    """Rows whose class fewer than three of the six next in value have; missing values go first."""
    in_order = classes[np.argsort(ranks, kind="stable")]
    padded = np.pad(in_order, 3, mode="reflect")
    agreeing = sum(padded[start : start + len(ranks)] == in_order for start in (0, 1, 2, 4, 5, 6))
    return int(np.count_nonzero(agreeing < 3))
