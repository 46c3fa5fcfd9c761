"""Check a label column, and bin numeric labels so that splits can treat them as classes."""

from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.data.format import USUAL_MISSING
from knnlab.data.parse.numbers import FRACTION, is_number
from knnlab.errors import UserError

FEW_CLASSES = 20
MAX_NOTES = 10
BINS = 5
LEARNABLE_ROWS = 5  # the fewest rows from which a class can be learned
_STRAY_SHARE = 0.02  # the largest share of all rows that stray classes may hold together
_CODE = r"0\d+|\d{8,}"
TAIL = 3  # a target's tails begin this many upper-quartile deviations from its median


def label_codes(labels: pd.Series, edges_from: int | None = None) -> np.ndarray:
    """Return each row's class code or, for a numeric label, the number of its quantile bin.

    The bins' edges come from the first `edges_from` rows; by default, from all rows.

    >>> label_codes(pd.Series([1.0, 50, 2, 3, 4, 99]), edges_from=5).tolist()
    [0, 4, 1, 2, 3, 4]
    """
    if labels.dtype.kind != "f":
        return labels.array.codes
    return np.searchsorted(_edges(labels.iloc[:edges_from].to_numpy()), labels).astype(np.int8)


def as_classes(labels: pd.Series) -> pd.Series:
    """Return the labels as a categorical column. Numbers become bins, such as `up to 12`."""
    if labels.dtype.kind != "f":
        return labels
    edges = _edges(labels.to_numpy()).tolist()
    names = [*(f"up to {edge:,}".removesuffix(".0") for edge in edges), "higher"]
    bins = pd.Categorical.from_codes(label_codes(labels), names)
    return pd.Series(bins, labels.index, name=labels.name)


def _edges(values: np.ndarray) -> np.ndarray:
    """The highest value of each bin but the last. Equal values share a bin."""
    edges = np.quantile(values, np.arange(1, BINS) / BINS, method="lower")
    below_highest = values[values < values.max()].max(initial=values.min())
    return np.unique(np.minimum(edges, below_highest))


def check_labels(labels: pd.Series) -> list[str]:
    """Refuse labels that cannot be learned, and return notes on likely typing errors."""
    if labels.dtype.kind == "f":
        if not 0 < labels.max() - labels.min() < 1e100:
            raise UserError(
                f"The label column {labels.name!r} needs at least two different numbers, less than "
                "1e100 apart. Correct it, or set data.target to another column."
            )
        return []
    counts = labels.value_counts()
    counts = counts[counts > 0]
    classes = pd.Series(counts.index.astype(str))
    column = "The label column" if labels.name is None else f"The label column {labels.name!r}"
    if counts.empty:
        raise UserError(f"{column} is empty in every row. Set data.target to the column of labels.")
    if len(counts) == 1:
        raise UserError(
            f"{column} holds one class only, {classes[0]!r}, so there is nothing to tell apart. "
            "Add rows of another class, or set data.target to another column."
        )
    if is_continuous(classes, rows=int(counts.sum())):
        raise UserError(
            f"{column} looks like a continuous measurement: {len(counts):,} different numbers in "
            f"{counts.sum():,} rows, such as {', '.join(classes[:3])}. To predict the number, "
            "set task=regression. Or set data.target to another column."
        )
    if len(counts) > FEW_CLASSES and counts.max() == 1:
        raise UserError(
            f"{column} is different in each of its {len(counts):,} rows, so no class has a second "
            "example to learn from. Set data.target to the column of classes."
        )
    return [*_spelling_notes(classes), *_missing_notes(classes), *_stray_notes(labels, counts)]


def is_continuous(classes: pd.Series, rows: int) -> bool:
    """Whether the labels are measurements, as opposed to numbered classes such as ratings."""
    if len(classes) <= FEW_CLASSES and rows >= 2 * len(classes):
        return False
    if is_number(pa.array(classes.tolist(), pa.string())).true_count < 0.9 * len(classes):
        return False
    if classes.str.contains(FRACTION).mean() > 0.25:
        return True
    are_codes = classes.str.fullmatch(_CODE).mean() > 0.5
    return len(classes) > FEW_CLASSES and rows < 3 * len(classes) and not are_codes


def spelling_keys(labels: pd.Series) -> pd.Series:
    """Drop case, spaces, quotes and final punctuation, so that `Yes` and `yes.` are equal."""
    folded = labels.str.normalize("NFKC").str.casefold()
    return folded.str.replace(r"""[\s'"]""", "", regex=True).str.replace(
        r"\.0*$|[,;]$", "", regex=True
    )


def stray_classes(sizes: np.ndarray) -> np.ndarray:
    """Say which classes are too small to learn, if they are exceptions beside a few large ones.

    >>> stray_classes(np.array([300, 200, 1])).tolist(), stray_classes(np.array([300, 2])).tolist()
    ([False, False, True], [False, False])
    """
    is_small = sizes < LEARNABLE_ROWS
    are_exceptions = sizes[is_small].sum() <= max(1, _STRAY_SHARE * sizes.sum())
    return is_small & (are_exceptions and 2 <= np.count_nonzero(~is_small) <= FEW_CLASSES)


def _stray_notes(labels: pd.Series, counts: pd.Series) -> list[str]:
    """Name the rows of classes too small to learn, which are often typos or a second header."""
    strays = counts.index[stray_classes(counts.to_numpy())]
    if strays.empty:
        return []
    rows = labels.index[labels.isin(strays)] + 1
    named = ", ".join(map(repr, strays[:3])) + (", …" if len(strays) > 3 else "")
    places = ", ".join(map(str, rows[:5])) + (", …" if len(rows) > 5 else "")
    is_header = rows.tolist() == [1]
    fix = "If it is a second header, delete it." if is_header else "Correct any slip in the file."
    return [
        f"A class needs {LEARNABLE_ROWS} rows to be learned. Too rare: {named}, in row"
        f"{'s' if len(rows) > 1 else ''} {places} below the header. {fix}"
    ]


def _missing_notes(classes: pd.Series) -> list[str]:
    spellings = {spelling.lower() for spelling in USUAL_MISSING} - {"none"}  # often a real class
    return [
        f"The label {label!r} counts as a class. If it means that the label is missing, list it in "
        "data.format.missing_labels."
        for label in classes
        if label.lower() in spellings
    ]


def _spelling_notes(classes: pd.Series) -> list[str]:
    """Point out labels such as `Yes` and `yes`, `no` and `no.`, or `1` and `1.0`."""
    keys = spelling_keys(classes)
    alike = classes[keys.duplicated(keep=False)].groupby(keys)
    return [
        f"The labels {' and '.join(map(repr, sorted(spellings)))} differ only by "
        f"{'case' if spellings.str.casefold().nunique() == 1 else 'how they are typed'} and count "
        "as different classes. If they are one class, spell them alike in the file."
        for _, spellings in islice(alike, MAX_NOTES)
    ]


def with_tamed_tails(target: np.ndarray) -> np.ndarray:
    """Standardise a target, with logarithmic tails so that a few rows do not rule a fit."""
    offsets = target - np.median(target)
    if not offsets.any():
        return offsets.astype(np.float32)
    tamed = np.arcsinh(offsets / (TAIL * np.quantile(np.abs(offsets[offsets != 0]), 0.75)))
    return ((tamed - tamed.mean()) / tamed.std()).astype(np.float32)
