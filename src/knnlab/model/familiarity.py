"""Tells which rows are unfamiliar: further from the training rows than validation rows were.

A row is too far if one of its values lies far outside its column's range, or if no training row
is near it. Both are measured on the features themselves, since a learned space may put a strange
row in a familiar place. `stages/familiar.py` chooses the columns and sets the limits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from knnlab.features.encoding import Block, Category
from knnlab.model.rows import Rows
from knnlab.splitting.near_copies import squared_distances
from knnlab.text.embedding import TOPICS

_COLUMNS_FILE, _ARRAYS_FILE = "familiarity.json", "familiarity.npz"
# The share of values left outside each end of a range, so that a stray one does not widen it.
_TAIL, _MIN_TRIMMED = 0.001, 30
_LEVEL_AXES = 16  # further levels share these axes, which only makes rows seem more alike
_SHORT_TEXTS = 0.02  # the share of training texts that may be odd, or in another language
_NEW_TEXT_LENGTH = 0.6  # the topics were fitted to the training texts, so a new text's are shorter
_CHUNK_ROWS, _MIN_PAIRS, _VECTOR_ROWS = 4096, 4096, 256


@dataclass(frozen=True)
class Range:
    """The usual values of a number column."""

    name: str
    low: float
    median: float
    high: float
    scale: float  # the mean distance from the median, of the values that differ from it
    has_gaps: bool
    gain: float = 1.0  # makes the column's weight the standard deviation of its coordinate
    limit: float = 0.0  # the largest `excess` of a familiar row

    @classmethod
    def of(cls, name: str, values: np.ndarray, weight: float = 1.0) -> Self:
        present = values[~np.isnan(values)]
        some = present if len(present) else np.zeros(1)
        tail = math.ceil(_TAIL * len(some)) if len(some) >= _MIN_TRIMMED else 0
        low, median, high = np.sort(some)[[tail, len(some) // 2, -1 - tail]].tolist()
        offsets = np.abs(some.clip(low, high) - median)
        scale = float(offsets[offsets > 0].mean()) if offsets.any() else 1.0
        made = cls(name, low, median, high, scale, len(present) < len(values))
        return replace(made, gain=weight / float(made.coordinates(some).std() or 1))

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """The values squeezed much as ranks would be, so that a long tail sets no distance."""
        offsets = values - self.median
        offsets[np.isnan(offsets)] = 0
        return (self.gain * offsets / (self.scale + np.abs(offsets)))[None]

    def excess(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """How far each value lies outside the range of the `fitted` ones, in `_units`.

        A missing value counts as 1 if none of those is missing.
        """
        known, (down, up) = self.of(self.name, fitted), self._units
        beyond = np.maximum((known.low - values) / down, (values - known.high) / up)
        return np.where(np.isnan(values), not known.has_gaps, beyond)

    def exceeds_limit(self, values: np.ndarray) -> np.ndarray:
        down, up = self._units
        far = (values < self.low - self.limit * down) | (values > self.high + self.limit * up)
        return far if self.has_gaps or self.limit >= 1 else far | np.isnan(values)

    @property
    def _units(self) -> tuple[float, float]:
        """The way from the median to each end, so that the side of a long tail allows for more."""
        return max(self.median - self.low, self.scale), max(self.high - self.median, self.scale)


@dataclass(frozen=True)
class Levels:
    """A category column. Its cells are positions among the encoder's levels, or -1."""

    name: str
    levels: int
    weight: float
    limit: float = 0.0

    def coordinates(self, places: np.ndarray) -> np.ndarray:
        axes = min(self.levels, _LEVEL_AXES)
        return (np.eye(axes) * self.weight).take(places, axis=1, mode="wrap")

    def excess(self, places: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """1 for a level that none of the `fitted` rows has, and otherwise 0."""
        return 1.0 * ~np.isin(places, fitted)

    def exceeds_limit(self, places: np.ndarray) -> np.ndarray:
        return (places < 0) & (self.limit < 1)


@dataclass(frozen=True)
class Words:
    """A text column. Its cells are the lengths of the texts' topics, or NaN for an empty text.

    Unknown words add nothing to the topics, so those of a text in another language are short.
    """

    name: str
    shortest: float  # the least usual length
    has_gaps: bool
    limit: float = 0.0

    @classmethod
    def of(cls, name: str, lengths: np.ndarray) -> Self:
        present = lengths[~np.isnan(lengths)]
        short = float(np.quantile(present, _SHORT_TEXTS)) if len(present) else 0.0
        return cls(name, _NEW_TEXT_LENGTH * short, len(present) < len(lengths))

    def excess(self, lengths: np.ndarray, fitted: np.ndarray | None = None) -> np.ndarray:
        """How many times too short each text's topics are, less 1. For gaps, as in `Range`."""
        has_gaps = self.has_gaps if fitted is None else np.isnan(fitted).any()
        return np.where(np.isnan(lengths), not has_gaps, self.shortest / (lengths + 1e-9) - 1)

    def exceeds_limit(self, lengths: np.ndarray) -> np.ndarray:
        return self.excess(lengths) > self.limit


@dataclass(frozen=True)
class Vectors:
    """A vector column. Its cells are the rows of a matrix, which are NaN for a missing vector."""

    name: str
    limit: float = 0.0

    def excess(self, vectors: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """The distance to the nearest of the first `fitted` vectors, from 0 to 2.

        It is the cosine distance for vectors of one length, and near 1 if their lengths differ
        greatly. A missing vector counts as zeros, so it is near only to another missing one.
        """
        own, known = (np.nan_to_num(v.astype(float)) for v in (vectors, fitted[:_VECTOR_ROWS]))
        sizes = np.add.outer(*(np.einsum("ij,ij->i", v, v) for v in (own, known)))
        return 1 - ((2 * own @ known.T + 1e-30) / (sizes + 1e-30)).max(axis=1)


Column = Range | Levels | Words | Vectors
Cells = Sequence[np.ndarray]  # for each column, an array with an entry for each row


def cells_of(rows: Rows, names: Sequence[str]) -> Cells:
    """The values of these features, in the form that their kind of `Column` describes."""
    frame, encoded = rows.features.frame, {column.name: column for column in rows.encoder.columns}
    cells = []
    for name in names:
        if isinstance(column := encoded[name], Category):
            cells.append(column.recode(frame[name], column.gap_place)[rows.positions])
        elif name in rows.encoder.texts:
            lengths = np.linalg.norm(rows.blocks[name][:, :TOPICS].astype(float), axis=1)
            cells.append(np.where(frame[name].isna().to_numpy()[rows.positions], np.nan, lengths))
        elif isinstance(column, Block):
            cells.append(rows.blocks[name])
        else:
            cells.append(frame[name].to_numpy(np.float64)[rows.positions])
    return cells


def coordinates(columns: Sequence[Column], cells: Cells) -> np.ndarray:
    """The rows' numbers and categories as weighted points, of shape (rows, axes)."""
    pairs = zip(columns, cells, strict=False)
    axes = [c.coordinates(values) for c, values in pairs if isinstance(c, Range | Levels)]
    return np.vstack(axes or [np.zeros(len(cells[0]))]).T


@dataclass(frozen=True)
class Familiarity:
    """What a model keeps to tell unfamiliar rows."""

    columns: Sequence[Column]  # those that matter: any vectors, then the most important first
    sample: Cells  # some training rows, in the first columns, by which distances are measured
    whitening: np.ndarray  # maps `coordinates` to a space in which a broken correlation shows
    radius: float  # the furthest that a familiar row lies from the sample, in that space

    def cells(self, rows: Rows) -> Cells:
        return cells_of(rows, [column.name for column in self.columns])

    def unfamiliar(self, rows: Rows) -> np.ndarray:
        """Whether each row is unfamiliar, whatever the other rows are."""
        cells, flags = self.cells(rows), []
        for start in range(0, len(rows.positions), _CHUNK_ROWS):
            chunk = [values[start : start + _CHUNK_ROWS] for values in cells]
            far = self.beyond_limits(chunk).max(axis=0)
            far[self._isolated(chunk[: len(self.sample)], np.flatnonzero(~far))] = True
            flags.append(far)
        return np.concatenate(flags)

    def beyond_limits(self, cells: Cells) -> np.ndarray:
        """Whether each value is too far out by itself, in the shape (columns, rows)."""
        far = np.empty((len(cells), len(cells[0])), bool)
        for place, (column, values) in enumerate(zip(self.columns, cells, strict=True)):
            if isinstance(column, Vectors):
                far[place] = column.excess(values, self.sample[place]) > column.limit
            else:
                far[place] = column.exceeds_limit(values)
        return far

    def _isolated(self, cells: Cells, left: np.ndarray) -> np.ndarray:
        """Those of the positions `left` whose row has no row of the sample within the radius.

        Any one near row settles the question, so most rows are compared with only a few.
        """
        points, start = coordinates(self.columns, cells) @ self.whitening, 0
        while len(left) and start < len(self._points):
            end = 3 * start + max(8, _MIN_PAIRS // len(left))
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
