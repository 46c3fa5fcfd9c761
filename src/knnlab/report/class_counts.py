"""Counts classes for plots: the largest ones, and the confusion matrix. Needs no matplotlib."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NO_LABEL = -1
MAX_CLASSES = 20


def encode(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code (NO_LABEL for a missing label), and the name of each code."""
    categorical = labels.astype("category").array
    return categorical.codes, categorical.categories.astype(str)


def count_classes(codes: np.ndarray, classes: int) -> np.ndarray:
    """Count the rows of each class."""
    return np.bincount(codes[codes != NO_LABEL], minlength=classes)


def largest_classes(counts: np.ndarray, limit: int) -> np.ndarray:
    """Return the codes of up to `limit` classes that have rows, the largest first."""
    return np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))]


def positions_in(chosen: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    """Map codes to their position in `chosen`; any other code, or none, to `len(chosen)`."""
    position = np.full(classes + 1, len(chosen), dtype=np.int16)  # the last slot is NO_LABEL's
    position[chosen] = np.arange(len(chosen))
    return position[codes]


@dataclass(frozen=True)
class ConfusionTable:
    """A confusion matrix cut down to the classes that a reader can take in, as plain values.

    `counts[true][predicted]` follows `labels`. If classes were pooled, they share one more row
    and column, whose common cell includes the `pooled_correct` rows that were predicted rightly.
    """

    labels: list[str]
    counts: list[list[int]]
    unpredicted: list[int]  # for each row of `counts`, the rows that got no prediction
    pooled_classes: int
    pooled_correct: int


def confusion_table(actual: np.ndarray, guessed: np.ndarray, names: pd.Index) -> ConfusionTable:
    """Count pairs of true and predicted codes, in memory linear in the rows and the classes.

    Past MAX_CLASSES, it keeps the largest classes, each with the one it is most mistaken for.
    """
    sizes = count_classes(actual, len(names))
    present = np.flatnonzero(sizes + count_classes(guessed, len(names)))
    if len(present) > MAX_CLASSES:
        shown = _classes_to_show(actual, guessed, sizes)
    elif names[present].str.isdecimal().all():  # 2 before 10
        shown = np.array(sorted(present, key=lambda code: (len(names[code]), names[code])))
    else:
        shown = present

    side = len(shown) + (len(present) > len(shown))
    row = positions_in(shown, actual, len(names))
    column = np.where(guessed == NO_LABEL, side, positions_in(shown, guessed, len(names)))
    cells = np.bincount(row * (side + 1) + column, minlength=side * (side + 1))
    counts = cells.reshape(side, side + 1)
    return ConfusionTable(
        labels=names[shown].tolist(),
        counts=counts[:, :side].tolist(),
        unpredicted=counts[:, side].tolist(),
        pooled_classes=len(present) - len(shown),
        pooled_correct=int(np.count_nonzero((actual == guessed) & (row == len(shown)))),
    )


def _classes_to_show(actual: np.ndarray, guessed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    largest = largest_classes(sizes, MAX_CLASSES)
    among_largest = positions_in(largest, actual, len(sizes)) < len(largest)
    mistakes = np.flatnonzero(among_largest & (actual != guessed) & (guessed != NO_LABEL))
    actual, guessed = actual[mistakes], guessed[mistakes]
    chosen = []
    for code in largest:
        mistaken_for = np.bincount(guessed[actual == code])
        chosen += [code, mistaken_for.argmax()] if len(mistaken_for) else [code]
    return pd.unique(np.array(chosen))[:MAX_CLASSES]
