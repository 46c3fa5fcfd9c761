"""Refusals of data on which no honest score can be had."""

import numpy as np
import pandas as pd

from knnlab.errors import UserError

_CHECKED_ROWS = 200_000
_MIN_REPEATS = 8


def refuse_renamed_label(features: pd.DataFrame, labels: pd.Series, rows: np.ndarray) -> None:
    """Refuse a feature that pairs off one to one with the label on the given rows."""
    rows = rows[:: max(1, len(rows) // _CHECKED_ROWS)]
    all_codes = labels.array.codes[rows].astype(np.int64)
    for name, column in features.items():
        values = pd.factorize(column.iloc[rows])[0]
        codes, values = all_codes[values >= 0], values[values >= 0]
        classes = len(pd.unique(codes))
        # Among a handful of rows, a true feature can pair off by chance.
        if classes < 2 or len(codes) - classes < _MIN_REPEATS or values.max() + 1 != classes:
            continue
        if len(pd.unique(codes * classes + values)) == classes:
            raise UserError(
                f"The feature {name!r} only renames the label {labels.name!r}: each of its values "
                "goes with one class and each class with one value, so the score would be a leak. "
                "Mark it as identifier in data.columns, or leave it out of features.columns."
            )


def refuse_sorted_labels(codes: np.ndarray) -> None:
    """Refuse labels that come in a few long runs, whose first rows say nothing of the rest."""
    changes = np.count_nonzero(codes[1:] != codes[:-1])
    shares = np.bincount(codes) / len(codes)
    by_chance = (len(codes) - 1) * (1 - (shares**2).sum())
    if changes < by_chance / 4:
        raise UserError(
            f"The file is sorted by label (it changes only {changes:,} times in {len(codes):,} "
            "rows), so its first rows are no fair test. Use split=stratified."
        )


def renames_label(
    frame: pd.DataFrame, name: str, target: str, rows: np.ndarray | None = None
) -> bool:
    try:
        refuse_renamed_label(
            frame[[name]], frame[target], np.arange(len(frame)) if rows is None else rows
        )
    except UserError:
        return True
    return False
