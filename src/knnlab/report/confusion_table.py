"""A confusion matrix cut down to the classes that a reader can take in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knnlab.report.classes import NO_LABEL, count_classes, encode, largest_classes, positions_in

MAX_CLASSES = 20


@dataclass(frozen=True)
class ConfusionTable:
    """Plain values: store it with `dataclasses.asdict`, restore it with `ConfusionTable(**…)`.

    `counts[true][predicted]` follows `labels`. If classes were pooled, they share one more row
    and column, whose common cell includes the `pooled_correct` rows that were predicted rightly.
    """

    labels: list[str]
    counts: list[list[int]]
    unpredicted: list[int]  # for each row of `counts`, the rows that got no prediction
    pooled_classes: int
    pooled_correct: int


def confusion_table(true: pd.Series, predicted: pd.Series) -> ConfusionTable:
    """Count pairs of true and predicted labels, in memory linear in the rows and the classes.

    Past MAX_CLASSES, it keeps the largest classes, each with the one it is most mistaken for.
    """
    actual, guessed, names = _shared_codes(true, predicted)
    sizes = count_classes(actual, len(names))
    present = np.flatnonzero(sizes + count_classes(guessed, len(names)))
    if len(present) > MAX_CLASSES:
        shown = _telling_classes(actual, guessed, sizes)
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


def _shared_codes(true: pd.Series, predicted: pd.Series) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Code both columns against one list of names, dropping rows that have no true label."""
    actual, true_names = encode(true)
    guessed, predicted_names = encode(predicted)
    names = true_names.append(predicted_names.difference(true_names))
    guessed = pd.Categorical.from_codes(guessed, predicted_names).set_categories(names).codes
    labelled = actual != NO_LABEL
    return actual[labelled], guessed[labelled], names


def _telling_classes(actual: np.ndarray, guessed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    largest = largest_classes(sizes, MAX_CLASSES)
    among_largest = positions_in(largest, actual, len(sizes)) < len(largest)
    mistakes = np.flatnonzero(among_largest & (actual != guessed) & (guessed != NO_LABEL))
    actual, guessed = actual[mistakes], guessed[mistakes]
    chosen = []
    for code in largest:
        mistaken_for = np.bincount(guessed[actual == code])
        chosen += [code, mistaken_for.argmax()] if len(mistaken_for) else [code]
    return pd.unique(np.array(chosen))[:MAX_CLASSES]
