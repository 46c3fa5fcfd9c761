"""Finds the segments of the validation rows on which the model is clearly worse.

A segment is a value or a range of one column, narrowed by a second column where that explains it.
A search through hundreds of them always finds one that looks bad, so each is tested at a level
that allows for their number, and for rows that belong together and so tend to fail together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from knnlab.diagnosis.bins import Bins
from knnlab.diagnosis.rows import ValidationRows
from knnlab.diagnosis.scores import Part, part_of

RISK = 0.05  # of naming any segment when the errors depend on no column
_WORSE = 1.2  # a segment's error is at least this many times that of the other rows
_MIN_ROWS, _MAX_SEGMENTS, _MAX_LEVELS = 10, 5, 200
_MAX_RANGE = 0.55  # of the rows: a wider range says little about where to look
_QUANTILES = np.array([1, 2.5, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 97.5, 99]) / 100
_STRETCHES = 20  # of time; errors that stay high for longer than one are no longer a chance run


@dataclass(frozen=True)
class Segment:
    conditions: dict[str, str]  # by column, in words such as "at least 60"
    holds: np.ndarray  # a mask of the validation rows
    part: Part


@dataclass(frozen=True)
class Segments:
    """The segments, the clearest first. They may overlap; `rest` is the rows in none of them."""

    found: list[Segment]
    rest: Part


class _Column(NamedTuple):
    """A column's candidates for a segment. Each is a run of bins."""

    name: str
    bins: Bins
    spans: np.ndarray  # (candidates, 2): the first and the last bin
    shares: np.ndarray  # each candidate's part of the risk that the column may take


class _Condition(NamedTuple):
    column: str
    words: str
    holds: np.ndarray


def find_segments(rows: ValidationRows) -> Segments:
    """Take the clearest segment, then search the rows outside it, so that no cause comes twice."""
    columns = [_candidates(rows, name) for name in rows.kinds if rows.kinds[name] != "identifier"]
    found: list[Segment] = []
    left, rest = np.ones((2, len(rows.loss)), bool)
    for _ in range(_MAX_SEGMENTS):
        if (first := _clearest(rows, columns, left)) is None:
            break
        conditions = _narrowed(rows, columns, left, first)
        holds = np.logical_and.reduce([condition.holds for condition in conditions])
        words = {condition.column: condition.words for condition in conditions}
        left &= ~holds
        columns = [_apart_from(holds, c) if [c.name] == [*words] else c for c in columns]
        # What stands out among the rows that are left may be ordinary among all rows.
        if rows.loss[holds].mean() >= _WORSE * rows.loss[~holds].mean():
            name = " and ".join(f"{column} is {text}" for column, text in words.items())
            found.append(Segment(words, holds, part_of(rows, name, np.flatnonzero(holds))))
            rest &= ~holds
    return Segments(found, part_of(rows, "all other rows", np.flatnonzero(rest)))


def _narrowed(
    rows: ValidationRows, columns: list[_Column], left: np.ndarray, first: _Condition
) -> list[_Condition]:
    """Add a second condition if the rows that meet only the first are hardly worse than others."""
    inside = left & first.holds
    second = _clearest(rows, [c for c in columns if c.name != first.column], inside)
    if second is None:
        return [first]
    both, only_first, outside = (
        rows.loss[mask].mean()
        for mask in (inside & second.holds, inside & ~second.holds, left & ~inside)
    )
    return [first, second] if only_first - outside < (both - outside) / 5 else [first]


def _candidates(rows: ValidationRows, name: str) -> _Column:
    column, kind = rows.cells[name], rows.kinds[name]
    if kind in ("number", "time"):
        bins = Bins.of_ranges(column, _QUANTILES)
        spans = np.column_stack(np.triu_indices(len(bins.names)))
        is_band = (spans[:, 0] > 0) & (spans[:, 1] < len(bins.names) - 1)
    else:
        if kind == "category":
            common = column.isin(column.value_counts().index[:_MAX_LEVELS]) | column.isna()
            bins = Bins.of_values(column.where(common))
            # Rarer values share a bin beyond the last, which is no candidate.
            bins.codes[~common.to_numpy()] = len(bins.names) + 1
        else:  # Of a text or a vector, only whether the cell is empty counts.
            bins = Bins(column.isna().to_numpy(int), [""], cuts=np.empty(0))
        spans = np.arange(len(bins.names)).repeat(2).reshape(-1, 2)
        is_band = np.zeros(len(spans), bool)
    spans, is_band = np.vstack([spans, [len(bins.names)] * 2]), np.append(is_band, False)
    # Ranges with two ends are many, and errors more often grow towards one end of a column.
    return _Column(name, bins, spans, np.where(is_band, 0.1, 1.0))


def _apart_from(holds: np.ndarray, column: _Column) -> _Column:
    """Drop the candidates that overlap or adjoin a named range, as they would only widen it."""
    named, reach = column.bins.codes[holds], int(column.bins.cuts is not None)
    apart = (column.spans[:, 1] < named.min() - reach) | (column.spans[:, 0] > named.max() + reach)
    apart |= column.spans[:, 0] == len(column.bins.names)  # Missing cells adjoin no range.
    return column._replace(spans=column.spans[apart], shares=column.shares[apart])


def _clearest(rows: ValidationRows, columns: list[_Column], among: np.ndarray) -> _Condition | None:
    """The condition under which the rows `among` are most surely worse, if any is sure enough."""
    if among.sum() < 2 * _MIN_ROWS or not np.ptp(rows.loss[among]):
        return None
    test = _Test(rows, among)
    tested = [(column, logs) for column in columns if len(logs := test.log_chances(column))]
    if not tested:
        return None
    column, logs = min(tested, key=lambda pair: pair[1].min())
    if logs.min() > np.log(RISK / len(tested)):  # Bonferroni's correction
        return None
    first, last = column.spans[logs.argmin()]
    holds = (first <= column.bins.codes) & (column.bins.codes <= last)
    return _Condition(column.name, column.bins.describe(first, last), holds)


class _Test:
    """Tests whether some of the rows `among` have larger errors than the others."""

    def __init__(self, rows: ValidationRows, among: np.ndarray) -> None:
        self._among, self._loss = among, rows.loss[among]
        # Ranks keep a few huge errors from making a segment. Like 0 and 1, they lie in [0, 1].
        ranks = (pd.Series(self._loss).rank().to_numpy() - 0.5) / len(self._loss)
        self._badness = ranks**2 if rows.answers.is_numeric else self._loss
        groupings = [g for g in (rows.answers.groups, rows.crossed) if g is not None and len(g)]
        numbered = [pd.factorize(groups[among])[0] for groups in groupings]
        related = [(groups, _correlation_within(groups, self._badness)) for groups in numbered]
        if rows.order is not None:
            related += _runs(rows.order[among], self._badness)
        self._related = [(groups, likeness) for groups, likeness in related if likeness > 0]

    def log_chances(self, column: _Column) -> np.ndarray:
        """The log of each candidate's p-value, corrected for their number. Empty if none is fit."""
        from scipy.special import log_ndtr

        codes, width = column.bins.codes[self._among], len(column.bins.names) + 2
        inside = (column.spans[:, :1] <= np.arange(width)) & (
            np.arange(width) <= column.spans[:, 1:]
        )
        size, loss, bad = (
            inside @ np.bincount(codes, values, width)
            for values in (None, self._loss, self._badness)
        )
        total = len(codes)
        fit = (size >= _MIN_ROWS) & (total - size >= _MIN_ROWS)
        fit &= (size <= _MAX_RANGE * total) | (inside.sum(axis=1) == 1)
        if not fit.any():
            return np.empty(0)
        size, loss, bad, mean = size[fit], loss[fit], bad[fit], self._badness.mean()
        # A row counts for less if others repeat it, and a rank says more than a 0 or 1.
        worth = mean * (1 - mean) / self._badness.var()
        worth = worth / self._design_effect(codes, inside[fit], size)
        z = _signed_root(bad * worth, size * worth, total * worth, mean)
        is_worse = loss / size >= _WORSE * (self._loss.sum() - loss) / (total - size)
        shares, logs = column.shares[fit], np.zeros(len(fit))
        logs[fit] = np.where(is_worse, log_ndtr(-z) - np.log(shares / shares.sum()), 0)
        return logs

    def _design_effect(self, codes: np.ndarray, inside: np.ndarray, size: np.ndarray) -> np.ndarray:
        """How many times more each candidate's error varies than if the rows were independent.

        It is large for a candidate that takes whole groups, and 1 for one that cuts through them.
        """
        from scipy.sparse import csr_array

        contrast = inside - (size / len(codes))[:, None]
        independent, effect = size * (1 - size / len(codes)), np.ones(len(size))
        for groups, likeness in self._related:
            shape = groups.max() + 1, inside.shape[1]
            counts = csr_array((np.ones(len(codes)), (groups, codes)), shape)
            together = (contrast @ (counts.T @ counts).toarray() * contrast).sum(axis=1)
            effect += likeness * np.maximum(together / independent - 1, 0)
        return effect


def _runs(order: np.ndarray, badness: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Stretches of time of several lengths, each length with the correlation within them.

    It is measured around the level of the four longest stretches that a row is among. So a lasting
    change is not taken for a run, and can be named as a segment.
    """
    places = pd.Series(order).rank(method="min").to_numpy(int) - 1
    longest = max(len(order) // _STRETCHES, 16)
    level = pd.Series(badness).groupby(places // (4 * longest)).transform("mean").to_numpy()
    lengths = longest // 4 ** np.arange(10)
    stretches = [places // length for length in lengths[lengths > 1]]
    return [(groups, _correlation_within(groups, badness - level)) for groups in stretches]


def _correlation_within(groups: np.ndarray, values: np.ndarray) -> float:
    """The correlation of a row's value with that of another row of its group; 0 without any."""
    deviations, sizes = values - values.mean(), np.bincount(groups)
    products = np.bincount(groups, deviations) ** 2 - np.bincount(groups, deviations**2)
    shared = sizes > 1
    if not shared.any() or not deviations.any():
        return 0.0
    return float(
        (products[shared] / (sizes[shared] - 1)).sum() / sizes[shared].sum() / values.var()
    )


def _signed_root(bad: np.ndarray, size: np.ndarray, total: np.ndarray, rate: float) -> np.ndarray:
    """The z-score of `bad` errors in `size` of `total` rows, where `rate` of all rows are errors.

    It is the root of the G-test with Yates's correction, which also holds where errors are rare.
    """
    from scipy.special import rel_entr

    excess = np.maximum(bad - size * rate - 0.5, 0)
    expected = np.array([size, size, total - size, total - size])
    expected *= np.array([[rate], [1 - rate], [rate], [1 - rate]])
    observed = expected + np.array([[1], [-1], [-1], [1]]) * excess
    return np.sqrt(np.maximum(2 * rel_entr(observed, expected).sum(axis=0), 0))
