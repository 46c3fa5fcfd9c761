"""Cuts a column into ranges or values, and says in words which rows each of them holds."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

Scale = Literal["whole", "fractions", "days"]


@dataclass(frozen=True)
class Bins:
    """Each row's bin, in `codes`. The last bin, numbered `len(names)`, holds the missing cells."""

    codes: np.ndarray
    names: list[str]  # each bin's only value, or "" for a range of values
    cuts: np.ndarray | None = None  # for ranges: where each bin but the first begins
    scale: Scale = "fractions"

    @classmethod
    def of_values(cls, column: pd.Series) -> Self:
        """A bin for each value."""
        codes, values = pd.factorize(column)
        # Quotes tell the word "missing" from an empty cell.
        names = ["“missing”" if value == "missing" else str(value) for value in values]
        return cls(np.where(codes < 0, len(values), codes), names)

    @classmethod
    def of_ranges(cls, column: pd.Series, quantiles: np.ndarray) -> Self:
        """Cut numbers or times at round values near these quantiles. Few values get a bin each.

        >>> bins = Bins.of_ranges(pd.Series(np.arange(1000) * 1.37), np.array([0.25, 0.5, 0.75]))
        >>> [bins.describe(first, last) for first, last in [(0, 0), (1, 2), (3, 3), (4, 4)]]
        ['below 340', '340 to below 1030', 'at least 1030', 'missing']
        """
        scale: Scale = "days" if column.dtype.kind == "M" else "fractions"
        if scale == "days":
            values = (column.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        else:
            values = column.to_numpy(np.float64)
        known = np.sort(values[~np.isnan(values)])
        distinct = np.unique(known)
        if scale != "days" and (distinct == distinct.round()).all():
            scale = "whole"
        cuts = distinct[1:]
        if len(cuts) > len(quantiles) + 2:
            cuts = _round_cuts(known, distinct, quantiles, scale)
        held = np.split(distinct, np.searchsorted(distinct, cuts))
        names = [_written(own[0], scale) if len(own) == 1 else "" for own in held]
        codes = np.where(np.isnan(values), len(names), np.searchsorted(cuts, values, side="right"))
        return cls(codes, names, cuts, scale)

    def describe(self, first: int, last: int) -> str:
        """Words for the bins from `first` to `last`, to follow "COLUMN is"."""
        if first == len(self.names):
            return "missing"
        if self.cuts is None or (first == last and self.names[first]):
            return self.names[first]
        since, until = ("from", "before") if self.scale == "days" else ("at least", "below")
        start = _written(self.cuts[first - 1], self.scale) if first else None
        if last == len(self.cuts):
            return f"{since} {start}" if start else "not missing"
        if start and self.scale == "whole":
            return f"{start} to {_written(self.cuts[last] - 1, self.scale)}"
        end = f"{until} {_written(self.cuts[last], self.scale)}"
        return f"{start} to {end}" if start else end


def _round_cuts(
    known: np.ndarray, distinct: np.ndarray, quantiles: np.ndarray, scale: Scale
) -> np.ndarray:
    """Cuts of the sorted values `known`, each with no more digits than its neighbours call for."""
    marks, repeats = np.unique(np.quantile(known, quantiles, method="lower"), return_counts=True)
    # A value that many rows share, such as 0, also gets a cut just above it.
    is_common = (repeats > 1) | (marks == distinct[0])
    above = np.searchsorted(distinct, marks[is_common], side="right")
    marks = np.union1d(marks, distinct[above[above < len(distinct)]])
    marks = marks[marks > distinct[0]]
    gaps = np.diff(marks, prepend=distinct[0], append=distinct[-1])
    gaps = np.minimum(gaps[:-1], np.where(gaps[1:] > 0, gaps[1:], np.inf))
    if scale == "days":  # whole days, hours, minutes or seconds
        per_unit = np.select([gaps >= 1, gaps >= 1 / 24, gaps >= 1 / 1440], [1, 24, 1440], 86400)
        cuts = np.floor(marks * per_unit) / per_unit
    else:
        places = -np.floor(np.log10(gaps / 4)).astype(int)
        if scale == "whole":
            places = np.minimum(places, 0)
        cuts = np.array([round(float(m), int(p)) for m, p in zip(marks, places, strict=True)])
    # Rounding may leave a range without a value.
    starts, first = np.unique(np.searchsorted(distinct, cuts), return_index=True)
    return cuts[first[(starts > 0) & (starts < len(distinct))]]


def _written(value: float, scale: Scale) -> str:
    if scale == "days":
        moment = np.datetime64(round(value * 86400), "s")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:z.15g}" if abs(value) < 10_000 else f"{value:z,.15g}"  # A year has no comma.
