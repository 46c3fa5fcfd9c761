"""Tells which rows are unfamiliar: further from the training rows than validation rows were.

A row is too far if one of its values lies far outside its column's range, or if no training row
is near it. Both are measured on the features themselves, since a learned space may put a strange
row in a familiar place. `stages/familiar.py` chooses the columns and sets the limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from knnlab.features.encoding import Category
from knnlab.model.rows import Rows
from knnlab.splitting.near_copies import squared_distances

_COLUMNS_FILE, _ARRAYS_FILE = "familiarity.json", "familiarity.npz"
_TAIL = 0.001  # the share of values left outside each end of a range, so that a stray one is too
_LEVEL_AXES = 16  # further levels share these axes, which only makes rows seem more alike
_CHUNK_ROWS, _FIRST_COMPARED = 4096, 16


@dataclass(frozen=True)
class Range:
    """The usual values of a number column."""

    name: str
    weight: float  # how much the column matters, up to 1
    low: float
    median: float
    high: float
    deviation: float
    has_gaps: bool
    limit: float = 0.0  # the largest `excess` of a familiar row

    @classmethod
    def of(cls, name: str, weight: float, values: np.ndarray) -> Self:
        present = values[~np.isnan(values)]
        some = present if len(present) else np.zeros(1)
        low, median, high = np.quantile(some, [_TAIL, 0.5, 1 - _TAIL], method="nearest").tolist()
        deviation = float(some.clip(low, high).std() or some.std() or 1)
        return cls(name, weight, low, median, high, deviation, len(present) < len(values))

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        offsets = values.clip(self.low, self.high) - self.median
        offsets[np.isnan(offsets)] = 0
        return offsets[None] * (self.weight / self.deviation)

    def excess(self, values: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """How far each value lies outside this range, or outside that of the values `among`.

        The unit is the way from the median to that end, so a long tail allows for more. A missing
        value counts as 1 if the range has none.
        """
        known = self if among is None else self.of(self.name, self.weight, among)
        below = (known.low - values) / max(self.median - self.low, self.deviation)
        above = (values - known.high) / max(self.high - self.median, self.deviation)
        return np.where(np.isnan(values), not known.has_gaps, np.maximum(below, above))


@dataclass(frozen=True)
class Levels:
    """A category column. Its cells are positions among the encoder's levels, or -1."""

    name: str
    weight: float
    levels: int
    limit: float = 0.0

    def coordinates(self, places: np.ndarray) -> np.ndarray:
        axes = min(self.levels, _LEVEL_AXES)
        return (np.arange(axes)[:, None] == places % axes) * self.weight

    def excess(self, places: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """1 for a level that no training row has, or none of `among`; otherwise 0."""
        return 1.0 * (places < 0 if among is None else ~np.isin(places, among))


Column = Range | Levels
Cells = Sequence[np.ndarray]  # for each column, an array with an entry for each row


def cells_of(rows: Rows, names: Sequence[str]) -> Cells:
    """The values of these features, with a category's as the positions of its levels."""
    frame, encoded = rows.features.frame, {column.name: column for column in rows.encoder.columns}
    cells = []
    for name in names:
        if isinstance(column := encoded[name], Category):
            cells.append(column.recode(frame[name], column.gap_place)[rows.positions])
        else:
            cells.append(frame[name].to_numpy(np.float64)[rows.positions])
    return cells


def coordinates(columns: Sequence[Column], cells: Cells) -> np.ndarray:
    """The rows as weighted, standardised points of shape (rows, axes), in the columns given."""
    return np.vstack([c.coordinates(values) for c, values in zip(columns, cells, strict=False)]).T


@dataclass(frozen=True)
class Familiarity:
    """What a model keeps to tell unfamiliar rows."""

    columns: Sequence[Column]  # those that matter, the most important first
    sample: Cells  # some training rows, in the first columns, by which distances are measured
    whitening: np.ndarray  # maps `coordinates` to a space in which a broken correlation shows
    radius: float  # the furthest that a familiar row lies from the sample, in that space

    def cells(self, rows: Rows) -> Cells:
        return cells_of(rows, [column.name for column in self.columns])

    def unfamiliar(self, rows: Rows) -> np.ndarray:
        """Whether each row is unfamiliar, whatever the other rows are."""
        cells, flags = self.cells(rows), np.zeros(len(rows.positions), bool)
        for column, values in zip(self.columns, cells, strict=True):
            flags |= column.excess(values) > column.limit
        for start in range(0, len(flags), _CHUNK_ROWS):
            chunk = [values[start : start + _CHUNK_ROWS] for values in cells[: len(self.sample)]]
            flags[start + self._isolated(chunk)] = True
        return flags

    def _isolated(self, cells: Cells) -> np.ndarray:
        """The positions of the rows that have no row of the sample within the radius.

        Any one near row settles the question, so most rows are compared with only a few.
        """
        points = coordinates(self.columns, cells) @ self.whitening
        left, start = np.arange(len(points)), 0
        while len(left) and start < len(self._points):
            end = 2 * start + _FIRST_COMPARED
            nearest = squared_distances(self._points[start:end], points[left]).min(axis=0)
            left, start = left[nearest > self.radius**2], end
        return left

    @cached_property
    def _points(self) -> np.ndarray:
        return coordinates(self.columns, self.sample) @ self.whitening

    def save(self, folder: Path) -> None:
        (folder / _COLUMNS_FILE).write_bytes(TypeAdapter(list[Column]).dump_json([*self.columns]))
        np.savez(folder / _ARRAYS_FILE, *self.sample, whitening=self.whitening, radius=self.radius)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None for a model of formats 1 to 4, which cannot tell unfamiliar rows."""
        if not (folder / _COLUMNS_FILE).exists():
            return None
        columns = TypeAdapter(list[Column]).validate_json((folder / _COLUMNS_FILE).read_bytes())
        with np.load(folder / _ARRAYS_FILE) as file:
            arrays = dict(file)
        whitening, radius = arrays.pop("whitening"), float(arrays.pop("radius"))
        return cls(columns, list(arrays.values()), whitening, radius)
