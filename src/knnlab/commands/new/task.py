"""Chooses between classification and regression, from the labels and how features predict them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.commands.new.section import Choice
from knnlab.data.format import ColumnKind
from knnlab.data.infer.profile import TableProfile
from knnlab.data.labels import is_continuous
from knnlab.data.parse.convert import column_formats
from knnlab.data.parse.numbers import is_number
from knnlab.data.table import iter_table
from knnlab.errors import UserError
from knnlab.neighbors.regressor import KNNRegressor

SHORT_SCALE = 12  # the most values that a rating scale is taken to have
_ROWS, _PROBED, _LEVELS = 200_000, 3_000, 10
_CLEAR, _SOME = 0.3, 0.04  # a clear gain and a slight one, as `_gains` measures them


def choose_task(file: Path, profile: TableProfile) -> Choice:
    text = _first_rows(file, profile, "category")[profile.target].astype("str")
    words = Choice("classification", "the labels are not all numbers")
    has_unit = column_formats(profile.file_format, [profile.target])[profile.target].unit
    has_numbers = has_unit or is_number(pa.array(text.unique(), pa.string())).true_count
    if len(text) and not has_numbers:
        return words
    try:
        frame = _first_rows(file, profile, "number")
    except UserError:
        if is_continuous(text.drop_duplicates(), len(text)):
            raise  # it names the cell that is no number
        return words
    values = frame.pop(profile.target).to_numpy()
    levels, counts = np.unique(values, return_counts=True)
    numbers = f"{len(levels):,} different numbers"
    if len(levels) <= 2 or (len(levels) <= SHORT_SCALE and len(values) >= 2 * len(levels)):
        if _are_counts(levels, counts) and _gains(frame, values)[0] < _CLEAR:
            return Choice("regression", f"{numbers} that thin out towards the highest: a count")
        return Choice("classification", f"only {numbers}: codes or a short scale")
    if (levels % 1).any():
        return Choice("regression", f"{numbers}, with fractions: a measurement")
    if text.str.match(r"0\d").any() or _are_codes(levels, len(values)):
        return Choice("classification", f"{numbers}, written like codes")
    if len(values) < 3 * len(levels):
        return Choice("regression", f"{numbers} that seldom repeat: a measurement or a count")
    same, close = _gains(frame, values)
    if close > min(max(same, _SOME), _CLEAR):
        return Choice("regression", f"{numbers}, and similar rows have close ones")
    if same < _CLEAR and _has_long_tail(levels, counts):
        return Choice("regression", f"{numbers}, ever further apart as they grow: an amount")
    if same > _SOME:
        return Choice("classification", f"{numbers} that act as codes: close ones are not alike")
    # The features tell nothing. Classes are numbered from 0 or 1, and their sizes are in no order.
    is_numbering = levels[0] in (0, 1) and np.ptp(levels) < 1.25 * len(levels)
    if not is_numbering or _is_smooth(np.log(counts)):
        return Choice("regression", f"{numbers}, spread like a measurement or a count")
    return Choice("classification", f"{numbers}, with no sign that their order means anything")


def _first_rows(file: Path, profile: TableProfile, label: ColumnKind) -> pd.DataFrame:
    """Read the first labelled rows. The features are read too if `label` is number."""
    columns = {
        name: kind
        for name, kind in profile.columns.items()
        if label == "number" and kind in ("number", "category")
    }
    frames = []
    for frame in iter_table(file, columns, profile.file_format, target=profile.target, label=label):
        frames.append(frame[frame[profile.target].notna()])
        if sum(map(len, frames)) >= _ROWS:
            break
    return pd.concat(frames)


def _are_counts(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a few numbers are spread like counts: one peak, then a tail that has no ceiling.

    A rating scale differs: its highest value is common, or its variance is far below its mean.
    """
    if (levels % 1).any() or levels[0] < 0 or np.ptp(levels) > 2 * len(levels):
        return False
    if len(levels) < (5 if levels[0] == 0 else 8):  # scales from 1 run to 5 or 7
        return False
    mean = np.average(levels, weights=counts)
    is_wide = np.average((levels - mean) ** 2, weights=counts) > 0.6 * mean
    thins_out = counts[-1] <= min(np.clip(counts.sum() / 50, 4, 30), counts.max() / 4)
    rest = counts[1:]  # zeros may have a peak of their own
    steps, peak = np.diff(rest) / np.sqrt(rest[1:] + rest[:-1]), rest.argmax()  # in standard errors
    return bool(is_wide and thins_out and (steps[:peak] > -3).all() and (steps[peak:] < 3).all())


def _has_long_tail(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the high values are rare and far apart, as in 1, 2, 3, 4, 8, 16, 24 and 40 hours."""
    gaps, third = np.diff(levels), len(levels) // 3
    widens = np.median(gaps[-third:]) >= 3 * np.median(gaps[:third])
    return bool(widens and counts[-third:].sum() < counts.sum() / 5)


def _is_smooth(log_counts: np.ndarray) -> bool:
    """Whether the values differ in how common they are, and close values are about as common."""
    deviations = log_counts - log_counts.mean()
    is_alike = deviations[1:] @ deviations[:-1] > deviations @ deviations / 2
    return bool(is_alike and deviations.std() > 0.2)


def _are_codes(levels: np.ndarray, rows: int) -> bool:
    """Whether the numbers look like postal codes: of one length, repeated, sparse and not round."""
    digits = np.floor(np.log10(np.maximum(levels[[0, -1]], 1))) + 1
    repeats = rows / len(levels) >= (1.05 if digits[0] >= 8 else 3)
    is_sparse = (
        np.ptp(levels) > max(5 * len(levels), levels[0] / 1000) and np.mean(levels % 5 == 0) < 0.5
    )
    return bool(digits[0] == digits[1] >= 4 and repeats and is_sparse)


def _gains(frame: pd.DataFrame, values: np.ndarray) -> tuple[float, float]:
    """Compare a row's nearest rows with random ones.

    Return how much more often they have its label, and how much closer theirs is otherwise.
    """
    random = np.random.default_rng(0)
    rows = random.permutation(len(frame))[:_PROBED]
    frame, ranks = frame.iloc[rows], pd.Series(values[rows]).rank().to_numpy()
    parts = [frame.select_dtypes("number").rank(pct=True).fillna(0.5).to_numpy()]
    for _, column in frame.select_dtypes(exclude="number").items():
        parts += [(column == level) / 3 for level in column.value_counts().index[:_LEVELS]]
    matrix = np.column_stack([np.zeros(len(rows)), *parts])
    nearest = KNNRegressor().fit(matrix, ranks).kneighbors(return_distance=False)
    near, far = (np.abs(ranks[o] - ranks[:, None]) for o in (nearest, random.permutation(nearest)))
    same = np.mean(near == 0) - np.mean(far == 0)
    return same, 1 - near[near > 0].mean() / far[far > 0].mean() if near.any() else 0.0
