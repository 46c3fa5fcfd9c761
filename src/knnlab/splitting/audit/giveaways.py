"""Finds the features, sums of features and words that all but give the label away."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from knnlab.features.blocks import text_columns
from knnlab.features.dataset import Dataset, names_of
from knnlab.splitting.splits import Split
from knnlab.text.terms import count_words, distinct_texts

MAX_ROWS, _MAX_CELLS, _MIN_ROWS = 5_000, 3_000_000, 1_000
_MIN_ERRORS = 8  # of naming the commonest class; fewer are put right by chance
# The share of those errors that a column may leave. A measurement may honestly leave few, so it
# counts only if it leaves next to none, or if no other column tells much.
_FEW, _NEXT_TO_NONE, _MANY = 0.15, 0.02, 0.5
_FEW_VALUES, _MAX_TERMS = 12, 100
_IDLE = 0.85  # along a useless number, the class changes at least this share as often as by chance


def find_giveaways(data: Dataset, split: Split) -> tuple[str, ...]:
    """Judge each feature on the training rows, by predicting each row from other groups' rows."""
    names, groups, rows = data.features.frame.columns, data.groups, split.train
    if split.forward:  # The time tells the label of rows beside it, and such a split has none.
        times = names_of(data.source.layout.time)
        names = names.drop([*times, *(f"{name}_elapsed" for name in times)], errors="ignore")
    if names.empty:
        return ()
    most = int(np.clip(_MAX_CELLS / len(names), _MIN_ROWS, MAX_ROWS))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), most), replace=False)
    groups = np.arange(len(rows)) if groups is None else pd.factorize(groups[rows])[0]
    classes = pd.factorize(data.codes_at(rows))[0]
    baseline = len(rows) - np.bincount(classes).max()
    if baseline < _MIN_ERRORS:
        return ()
    sample = data.features.take(rows)[names]
    words = [word for name in text_columns(sample) for word in _words(sample[name], classes)]
    features = _telling(sample, classes)
    if data.is_numeric:
        labels = data.targets[rows]
        alone = [str(n) for n, column in features.items() if _error_left(column, labels) <= _FEW]
        return (*words, *alone, *_totals(sample.drop(columns=alone), labels))
    left, is_measurement = {}, {}
    for name, column in features.items():
        codes, levels = pd.factorize(column, sort=True)
        is_measurement[name] = column.dtype.kind == "f" and len(levels) > _FEW_VALUES
        errors = _errors_by_level(codes + 1, classes, groups)
        if is_measurement[name]:
            errors = min(errors, _errors_by_neighbors(codes, classes, groups))
        left[name] = errors / baseline
    stands_alone = sum(share < _MANY for share in left.values()) == 1
    return (
        *words,
        *(
            str(name)
            for name, share in left.items()
            if share <= (_NEXT_TO_NONE if is_measurement[name] and not stands_alone else _FEW)
        ),
    )


def _words(column: pd.Series, classes: np.ndarray) -> list[str]:
    """Name the words that together all but give the class away.

    Each class is guessed from the one word whose presence tells it best, and rows without such a
    word get the commonest class among them. Words that tell nearly as much are named too.
    """
    places, texts = distinct_texts(column)
    counts, words = count_words(texts)
    present, sizes = counts[places].sign().tocsc(), np.bincount(classes)
    holders, chosen = np.ravel(present.sum(axis=0)), dict[str, None]()
    guesses = np.full(len(classes), -1)
    for code in np.flatnonzero(sizes >= _MIN_ERRORS):
        hits = present.T @ (classes == code)
        mistakes = holders + sizes[code] - 2 * hits
        best, rows = mistakes.argmin(), min(sizes[code], len(classes) - sizes[code])
        if mistakes[best] < _MANY * rows:
            guesses[present[:, best].indices] = code
            chosen |= dict.fromkeys(words[mistakes <= mistakes[best] + _FEW * rows])
    guesses[guesses < 0] = np.bincount(classes[guesses < 0], minlength=1).argmax()
    if np.count_nonzero(guesses != classes) > _FEW * (len(classes) - sizes.max()):
        return []
    return [f"the word {word} in {column.name}" for word in chosen]


def _totals(features: pd.DataFrame, labels: np.ndarray) -> list[str]:
    """Name a column that is the label plus a few other columns, as a bill is a price plus a tip."""
    numbers = features.select_dtypes("float").dropna(axis=1, thresh=len(labels) // 2)
    known = numbers.notna().all(axis=1).to_numpy()
    if not 2 <= numbers.shape[1] <= min(_MAX_TERMS, known.sum() / 10):
        return []
    points, labels = np.c_[numbers, np.ones(len(known))][known], labels[known]
    kept = np.ones(len(labels), bool)
    for _ in range(3):  # Each fit leaves out the rows that the last one missed most.
        weights = np.linalg.lstsq(points[kept], labels[kept])[0]
        errors = np.abs(labels - points @ weights)
        kept = errors <= np.quantile(errors, 0.8)
    if errors[kept].mean() > _NEXT_TO_NONE * np.abs(labels - np.median(labels))[kept].mean():
        return []
    return [str(numbers.columns[np.argmax(np.abs(weights) * points.std(axis=0))])]


def _telling(features: pd.DataFrame, classes: np.ndarray) -> pd.DataFrame:
    """Drop, all at once, the numbers along which the class changes about as often as by chance."""
    numbers = features.select_dtypes("float")
    changes = np.diff(classes[np.argsort(numbers.to_numpy().T, axis=1)], axis=1) != 0
    idle = changes.mean(axis=1) > _IDLE * np.mean(np.diff(classes) != 0)
    return features.drop(columns=numbers.columns[idle])


def _errors_by_level(levels: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> int:
    """Rows whose class is not that of most of the other groups' rows of their level."""
    cells = pd.factorize(levels * len(levels) + classes)[0]
    own = pd.factorize(cells * len(levels) + groups)[0]
    sizes = np.bincount(cells)[cells]
    rivals = np.bincount(levels)[levels] - sizes
    return int(np.count_nonzero(sizes - np.bincount(own)[own] <= rivals))


def _errors_by_neighbors(ranks: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> int:
    """Rows whose class is not that of most other groups' rows among the six next in value."""
    order = np.argsort(ranks, kind="stable")
    near = sliding_window_view(np.pad(order, 3, mode="reflect"), 7)
    others = groups[near] != groups[order, None]
    agreeing = (others & (classes[near] == classes[order, None])).sum(axis=1)
    return int(np.count_nonzero((2 * agreeing < others.sum(axis=1)) | (agreeing == 0)))


def _error_left(column: pd.Series, labels: np.ndarray) -> float:
    """The error of predicting a number from the four rows next in value, over that of the median.

    Ranks are tried too, since a few extreme labels may hold most of the error.
    """
    in_order = pd.Series(labels[np.argsort(pd.factorize(column, sort=True)[0], kind="stable")])
    shares = []
    for values in (in_order, in_order.rank()):
        others = (values.rolling(5, center=True).sum() - values) / 4
        shares.append((values - others).abs().mean() / (values - values.median()).abs().mean())
    return min(shares)
