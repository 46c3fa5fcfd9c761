"""Encodes features as a matrix: fills missing values, expands categories and scales."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
import psutil
from pydantic import Field

from knnlab.data.vectors import as_matrix
from knnlab.errors import UserError
from knnlab.neighbors.kernels.layout import new_matrix
from knnlab.neighbors.threads import in_threads
from knnlab.settings import Section

_CHUNK_ROWS = 16_384  # a chunk of the matrix stays in the processor's cache
_THREADS = 2  # more would only wait for memory
LARGEST = 1e150  # past this, a squared distance overflows
_UNSEEN, _REFUSED = -1, -2  # in place of a level's position


@dataclass(frozen=True, slots=True)
class Number:
    """A column scaled as (value - centre) / spread * weight; with quantiles, after ranking."""

    name: str
    fill: float | None  # None refuses missing values
    centre: float = 0.0
    spread: float = 1.0
    weight: float = 1.0
    quantiles: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Category:
    """A one-hot column: `weight` at the row's level, 0 elsewhere. An unseen level is all 0s."""

    name: str
    levels: tuple[str | None, ...]  # None is the level of missing values
    fill: str | None
    refuse_gaps: bool
    weight: float = 1.0

    def places(self, values: Iterable[str]) -> np.ndarray:
        """Return each value's position among the levels, or -1. `1.0` and `1` match."""
        exact = {level: place for place, level in enumerate(self.levels)}
        whole = {level.removesuffix(".0"): place for level, place in exact.items() if level}
        found = [exact.get(v, whole.get(v.removesuffix(".0"), _UNSEEN)) for v in values]
        return np.array(found, dtype=np.int32)

    def recode(self, column: pd.Series, missing: int = _UNSEEN) -> np.ndarray:
        """Return the `places` of a categorical column's rows, with `missing` for empty cells."""
        places = self.places(map(str, column.array.categories.tolist()))
        return np.append(places, np.int32(missing))[column.array.codes]

    @property
    def gap_place(self) -> int:
        """The position of the level that stands in for a missing value; negative if none does."""
        if self.refuse_gaps:
            return _REFUSED
        return self.levels.index(self.fill) if self.fill in self.levels else _UNSEEN


@dataclass(frozen=True, slots=True)
class Block:
    """A text or a vector: `length` columns that share one weight.

    A vector is scaled to length 1 first, so that the nearest is the one with the largest cosine.
    """

    name: str
    length: int
    fill: tuple[float, ...] | None  # for a missing vector; None refuses it
    weight: float = 1.0


Column = Number | Category | Block


class Encoder(Section):
    """How each feature becomes columns of the matrix. `fit_encoder` learns it."""

    columns: tuple[Column, ...]
    # Each text's `TextEmbedding`. A model stores these as arrays, beside its card.
    texts: dict[str, Any] = Field({}, exclude=True)

    @property
    def widths(self) -> list[int]:
        return [_width(column, coded=False) for column in self.columns]

    @property
    def coded_columns(self) -> tuple[int, ...]:
        """Where each category's pair of columns starts in a coded matrix."""
        starts = accumulate((_width(column, coded=True) for column in self.columns), initial=0)
        return tuple(
            at for c, at in zip(self.columns, starts, strict=False) if isinstance(c, Category)
        )

    @property
    def owners(self) -> list[str]:
        """The name of each feature's weight: a sine and cosine pair shares one."""
        return weight_names([column.name for column in self.columns])

    def weighted(self, weights: Mapping[str, float]) -> Self:
        columns = tuple(
            replace(column, weight=column.weight * weights[owner])
            for column, owner in zip(self.columns, self.owners, strict=True)
        )
        return self.model_copy(update={"columns": columns})

    def blocks(self, frame: pd.DataFrame, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The unscaled numbers of each text and vector at these rows, NaN for a missing vector."""
        blocks = {}
        for column in (column for column in self.columns if isinstance(column, Block)):
            name, cells = column.name, frame[column.name].iloc[rows]
            if name in self.texts:
                blocks[name] = self.texts[name].transform(cells)
                continue
            if column.fill is None:
                _refuse_missing(name, cells.isna().to_numpy(), frame.index, rows, "numbers")
            blocks[name] = as_matrix(cells, column.length)
        return blocks

    def transform(
        self,
        frame: pd.DataFrame,
        rows: np.ndarray,
        coded: bool = False,
        blocks: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Encode the rows at the given positions as a (rows, sum of widths) matrix.

        If `coded`, a category takes two columns: the place of its one-hot value, and that value.
        `blocks` are those of these rows, if they are at hand.
        """
        widths = [_width(column, coded) for column in self.columns]
        matrix, blocks = allocate(len(rows), sum(widths)), blocks or self.blocks(frame, rows)
        cells = [blocks[c.name] if c.name in blocks else _cells(c, frame) for c in self.columns]
        starts = list(accumulate([0, *widths[:-1]]))

        def encode_chunk(first: int) -> None:
            chunk, block = rows[first : first + _CHUNK_ROWS], matrix[first : first + _CHUNK_ROWS]
            for column, start, whole in zip(self.columns, starts, cells, strict=False):
                if isinstance(column, Block):
                    values = whole[first : first + _CHUNK_ROWS]
                    if column.name not in self.texts:
                        values = np.where(np.isnan(values), column.fill or 0, directions(values))
                    block[:, start : start + column.length] = values * column.weight
                    continue
                values = whole[chunk]
                if isinstance(column, Number):
                    block[:, start] = _scale(column, values, frame.index, chunk)
                    continue
                _refuse_missing(column.name, values == _REFUSED, frame.index, chunk, "categories")
                seen = np.flatnonzero(values >= 0)
                if coded:
                    block[:, start], block[seen, start + 1] = values, column.weight
                else:
                    block[seen, start + values[seen]] = column.weight

        list(in_threads(encode_chunk, range(0, len(rows), _CHUNK_ROWS), _THREADS))
        return matrix


def _cells(column: Column, frame: pd.DataFrame) -> np.ndarray:
    """All of a number's values, or all of a category's level positions."""
    if isinstance(column, Category):
        return column.recode(frame[column.name], column.gap_place)
    return frame[column.name].to_numpy(np.float64)


def _width(column: Column, coded: bool) -> int:
    if isinstance(column, Category):
        return 2 if coded else len(column.levels)
    return column.length if isinstance(column, Block) else 1


def directions(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays as it is."""
    vectors = vectors.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def weight_names(features: list[str]) -> list[str]:
    """Name each feature's weight.

    >>> weight_names(["x", "hour_sin", "hour_cos", "lone_sin"])
    ['x', 'hour', 'hour', 'lone_sin']
    """
    known = set(features)
    return [
        name[:-4]
        if name.endswith(("_sin", "_cos")) and {f"{name[:-4]}_sin", f"{name[:-4]}_cos"} <= known
        else name
        for name in features
    ]


def ranks(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Where values lie among evenly spaced quantiles, from 0 to 1, as in `QuantileTransformer`.

    >>> ranks(np.array([-9, 1, 5, 99]), np.array([0, 1, 1, 4, 6]))
    array([0.   , 0.375, 0.875, 1.   ])
    """
    levels = np.linspace(0, 1, len(quantiles))
    # Averaging both directions puts a value that several quantiles share in their middle.
    middle = np.interp(values, quantiles, levels) + np.interp(
        -values, -quantiles[::-1], levels[::-1]
    )
    return np.select([values <= quantiles[0], values >= quantiles[-1]], [0, 1], middle / 2)


def _scale(column: Number, values: np.ndarray, index: pd.Index, rows: np.ndarray) -> np.ndarray:
    """Fill and scale the `values` of these rows, overwriting them."""
    if column.fill is None:
        _refuse_missing(column.name, np.isnan(values), index, rows, "numbers")
    else:
        values[np.isnan(values)] = column.fill
    if column.quantiles:
        values = ranks(values, np.array(column.quantiles))
    with np.errstate(over="ignore"):
        values -= column.centre
        values /= column.spread
        values *= column.weight
    if not -LARGEST <= values.min() <= values.max() <= LARGEST:
        row = rows[np.argmin(np.abs(values) <= LARGEST)]
        raise UserError(
            f"{column.name!r} in data row {index[row] + 1} is too large, once scaled, to measure "
            "a distance from. Correct the value or its weight."
        )
    return values


def _refuse_missing(
    name: str, missing: np.ndarray, index: pd.Index, rows: np.ndarray, kind: str
) -> None:
    if missing.any():
        raise UserError(
            f"{name!r} has a missing value in data row {index[rows[missing.argmax()]] + 1}, and "
            f"features.missing_{kind} is refuse. Fill it in, or choose another policy."
        )


def allocate(rows: int, width: int) -> np.ndarray:
    """Return a matrix of zeros, or refuse one that would take over half of the memory."""
    needed, memory = rows * width * 8, psutil.virtual_memory().total
    if needed > memory / 2:
        raise UserError(
            f"{rows:,} rows of {width:,} encoded columns need {needed / 1e9:.0f} GB, and the index "
            f"as much again; this machine has {memory / 1e9:.0f} GB. Mark columns with many "
            "categories as identifier in data.columns, or set a data.window."
        )
    return new_matrix(rows, width)
