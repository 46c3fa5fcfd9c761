"""Refusals of data on which no honest score can be had."""

import numpy as np
import pandas as pd

from knnlab.errors import UserError
from knnlab.features.dataset import Dataset

_CHECKED_ROWS = 200_000
_MIN_REPEATS = 8


def refuse_renamed_label(data: Dataset) -> None:
    """Refuse a feature that pairs off one to one with the label, outside any test file."""
    rows = slice(0, data.source.rows, max(1, data.source.rows // _CHECKED_ROWS))
    features, labels = data.features.take(rows), data.labels.iloc[rows]
    if renamed := renamed_labels(features, labels, np.arange(len(labels))):
        raise UserError(
            f"The feature {renamed[0]!r} only renames the label {labels.name!r}: each of its "
            "values goes with one label and each label with one value, so the score would be a "
            "leak. Mark it as identifier in data.columns, or leave it out of features.columns."
        )


def renamed_labels(features: pd.DataFrame, labels: pd.Series, rows: np.ndarray) -> list[str]:
    """List the columns whose values pair off one to one with the label's."""
    rows = rows[:: max(1, len(rows) // _CHECKED_ROWS)]
    return [name for name in features.columns if _renames_label(features[name], labels, rows)]


def _renames_label(column: pd.Series, labels: pd.Series, rows: np.ndarray) -> bool:
    """Whether the column is a code for the class. A measurement, such as a latitude, is not."""
    if labels.dtype.kind == "f":  # a rescaled number is a giveaway, not refused
        return column.dtype.kind == "f" and np.array_equal(column.iloc[rows], labels.iloc[rows])
    values, levels = pd.factorize(column.iloc[rows])
    codes, values = labels.array.codes[rows][values >= 0].astype(np.int64), values[values >= 0]
    classes = len(pd.unique(codes))
    if len(values) < len(rows) / 2:  # The few values of a sparse column may well go with a class.
        return False
    # Among a handful of rows, a true feature can pair off by chance.
    if classes < 2 or len(codes) - classes < _MIN_REPEATS or len(levels) != classes:
        return False
    if levels.dtype.kind == "f" and np.mean(levels != levels.round(1)) > 0.5:
        return False
    return len(pd.unique(codes * classes + values)) == classes


def comes_in_runs(codes: np.ndarray) -> bool:
    """Whether the label changes far less often from row to row than in a shuffled file."""
    shares = np.bincount(codes) / len(codes)
    return bool(np.count_nonzero(np.diff(codes)) < (len(codes) - 1) * (1 - (shares**2).sum()) / 4)


def refuse_sorted_labels(codes: np.ndarray) -> None:
    """Refuse labels that come in a few long runs, whose first rows say nothing of the rest."""
    if comes_in_runs(codes):
        raise UserError(
            f"The file is sorted by label (it changes only {np.count_nonzero(np.diff(codes)):,} "
            f"times in {len(codes):,} rows), so its first rows are no fair test. Use "
            "split=stratified."
        )
