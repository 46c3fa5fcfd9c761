"""Finds the orders of a table's rows that have the shape of time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knnlab.data.infer.kinds import counts_time, name_words
from knnlab.features.times import MONTHS, moments
from knnlab.splitting.near_copies import ranks
from knnlab.splitting.splits import MAX_UNDATED

_MIN_TICKS = 5
_HEAD_ROWS, _MAX_COLUMNS = 20_000, 32
_LIFETIME = 30 * 365  # days
_SERIES, _PERHAPS_SERIES = 0.85, 0.5  # thresholds for `_memory`
_YEAR_NAME = re.compile(r"(.* )?(year|yr|yyyy|jahr|ano|año|anno|annee|année|年|год)")
_TIME_NAME = re.compile(r"(.* )?(t|time|timestamp|date|day|week|month|quarter|period)( .*)?")
_PLACE_NAME = re.compile(r"(.* )?(lat|latitude|lon|lng|long|longitude|easting|northing)( .*)?")
_PACKED_DATE = r"\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|(19|20)\d\d(0[1-9]|1[0-2])"


@dataclass(frozen=True, eq=False)
class Order:
    """An order of the rows, which is the file's own if there are no `columns`."""

    columns: tuple[str, ...]
    times: np.ndarray
    reason: str
    is_plain: bool  # False if it may as well be an attribute, or the way the file was sorted


def time_columns(frame: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """Yield each possible clock: a date, a year with any month and day, or a counter of time."""
    head, names = frame.head(_HEAD_ROWS), frame.columns.tolist()
    yield from ((name,) for name in names if head[name].dtype.kind == "M")
    for place, name in enumerate(names):
        values = _numbers(head[name])
        if len(values) < _MIN_TICKS:
            continue
        if _are_years(name, values):
            beside = names[max(0, place - 2) : place + 3]
            month = [n for n in beside if _counts_up_to(head[n], 12, 12)][:1]
            day = [n for n in beside if month and _counts_up_to(head[n], 28, 31)][:1]
            yield (name, *month, *day)
        elif _are_packed_dates(values) or (head[name].dtype.kind == "f" and _ticks(name, values)):
            yield (name,)


def clock(frame: pd.DataFrame, columns: tuple[str, ...]) -> Order | None:
    """Judge the shape of one of `time_columns`. None if it could not split the rows."""
    times, first = moments(frame, columns), frame[columns[0]]
    known = times[~np.isnan(times)]
    sizes = np.unique(known[:: max(1, len(known) // _HEAD_ROWS)], return_counts=True)[1]
    if len(known) < (1 - MAX_UNDATED) * len(frame) or len(sizes) < _MIN_TICKS:
        return None
    if len(columns) == 1 and _are_years(columns[0], _numbers(first.head(_HEAD_ROWS))):
        # A year of birth or of building has many rows in some years and few in others.
        is_even = np.quantile(sizes, 0.9) <= 2 * np.quantile(sizes, 0.2)
        if not is_even and not runs_in_order(known):
            return None
        return Order(columns, times, "it holds years", bool(is_even))
    if runs_in_order(known):
        return Order(columns, times, "it is a clock, and the file follows it", True)
    fifths = np.histogram(known, 5)[0]
    is_plain = fifths.max() <= 4 * fifths.min() and not are_births(first, times)
    return Order(columns, times, "it is a clock", bool(is_plain))


def are_births(column: pd.Series, days: np.ndarray) -> bool:
    """Dates that span a lifetime and seldom repeat are births or the like, if they are shuffled."""
    is_long = column.dtype.kind == "M" and np.nanmax(days) - np.nanmin(days) > _LIFETIME
    return is_long and column.head(_HEAD_ROWS).value_counts().median() <= 2


def series(frame: pd.DataFrame, features: pd.DataFrame, in_spells: bool) -> Iterator[Order]:
    """Yield the file's own order, or else any shuffled counter's, if the features drift along it.

    `in_spells` says that the label stays for a while and comes back, as in no sorted file.
    """
    # Rows that are sorted by place drift in their coordinates.
    names = [n for n in features.select_dtypes("float") if not _PLACE_NAME.fullmatch(name_words(n))]
    if not names:
        return
    points = np.array([ranks(features[name].head(_HEAD_ROWS)) for name in names])
    if (most := _memory(points)) > _PERHAPS_SERIES:
        reason = "the columns change slowly from row to row"
        yield Order((), np.arange(len(frame), dtype=float), reason, in_spells or most > _SERIES)
        return
    for name in frame.columns[:_MAX_COLUMNS]:
        values = np.unique(_numbers(frame[name].head(_HEAD_ROWS)))
        if len(values) > max(100, 0.9 * points.shape[1]) and not (values % 1).any():
            times = moments(frame.head(_HEAD_ROWS), [name])
            if _memory(points[:, np.argsort(times)]) > _PERHAPS_SERIES:
                reason = "other columns change slowly along it"
                yield Order((name,), moments(frame, [name]), reason, False)


def _memory(points: np.ndarray) -> float:
    """The most that a column's consecutive rows are more alike than rows a little further apart.

    `points` holds the ranks of a column in each line. The result is 1 for a smooth series and 0 for
    independent rows. Columns that the file may be sorted by, or that follow those, do not count.
    A file that is sorted by a measurement within blocks is never plainly a series.
    """
    steps, lag = np.sign(np.diff(points)), max(min(8, points.shape[1] // 4), points.shape[1] // 50)
    moves = np.count_nonzero(steps, axis=1)
    is_sorted = np.abs(steps.sum(axis=1)) > 0.8 * moves
    is_sorted_in_blocks = any(
        len(np.unique(column)) > len(column) / 3 and not runs_in_order(column)
        for column in points[is_sorted]
    )
    counts = (moves > steps.shape[1] / 3) & ~is_sorted
    units = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
    counts &= (np.abs(units @ units[is_sorted].T) < 0.9).all(axis=1)
    points, lags = points[counts], (1, lag, 2 * lag, 3 * lag)
    near, *far = (((points[:, n:] - points[:, :-n]) ** 2).mean(axis=1) for n in lags)
    most = float(np.max(1 - near / (np.mean(far, axis=0) + 1e-12), initial=0))
    return min(most, _SERIES) if is_sorted_in_blocks else most


def runs_in_order(values: np.ndarray) -> bool:
    """Whether the values rise, or fall, from the file's start to its end, with few exceptions."""
    values = pd.Series(values[:: max(1, len(values) // _HEAD_ROWS)]).dropna().rank().to_numpy()
    steps = np.sign(np.diff(values))
    if np.count_nonzero(steps) < _MIN_TICKS - 1 or abs(steps.sum()) < 0.9 * np.abs(steps).sum():
        return False
    return bool(abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > 0.9)


def _numbers(column: pd.Series) -> np.ndarray:
    """The values of a number column, or of an identifier that holds whole numbers."""
    if column.dtype == "str" and column.head(200).dropna().str.fullmatch(r"\d{1,15}").all():
        column = pd.to_numeric(column, errors="coerce").astype(float)
    return column.dropna().to_numpy() if column.dtype.kind == "f" else np.empty(0)


def _are_years(name: str, values: np.ndarray) -> bool:
    if not len(values) or (values % 1 != 0).any():
        return False
    is_named = _YEAR_NAME.fullmatch(name_words(name))
    low, high = values.min(), values.max()
    return bool((low >= 1850 and high <= 2050) or (is_named and low >= 0 and high <= 2100))


def _are_packed_dates(values: np.ndarray) -> bool:
    """Whether the numbers are written as 800102 or 198001."""
    if values.min() < 10_101 or values.max() > 991_231 or len(dates := np.unique(values)) < 30:
        return False
    return all(re.fullmatch(_PACKED_DATE, f"{date:06g}") for date in dates)


def _counts_up_to(column: pd.Series, least: int, most: int) -> bool:
    """Whether the column counts from 1 about evenly, as a month or its day does."""
    if column.isna().mean() > MAX_UNDATED / 2:
        return False
    if column.dtype == "category":
        return most == len(MONTHS) and {n[:3].lower() for n in column.cat.categories} == {*MONTHS}
    if column.dtype.kind != "f" or column.min() != 1 or not least <= column.max() <= most:
        return False
    sizes = column.value_counts()
    return least <= len(sizes) <= column.max() and sizes.max() < 4 * sizes.median()


def _ticks(name: str, values: np.ndarray) -> bool:
    """Whether the numbers are Unix times, or step evenly through the file as no measurement does.

    Steps between runs of equal values may be those of numbered subjects, so the name must agree.
    """
    if counts_time(name, values):
        return True
    steps = np.abs(np.diff(values))
    if _TIME_NAME.fullmatch(name_words(name)):
        steps = steps[steps > 0]
    step = np.median(steps) if len(steps) else 0
    return bool(step and np.isclose(steps, step, rtol=0.05).mean() > 0.8 and runs_in_order(values))
