"""Handle a table's number columns many at a time. pandas has a fixed cost for each it visits."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from knnlab.data.packed import Lookups, Packed

# Selecting some of a stored block's columns may copy them, so a long column is stored by itself.
_STORED_CELLS = 2**22
_WIDE_COLUMNS = 100  # pandas slows down, and warns, if more columns than this are stored apart
_CELLS_AT_ONCE = 2**17  # stay in the processor's cache


def frame_of(columns: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    """Make a frame of these arrays. Only a wide table's are copied, into one block of memory."""
    return pd.DataFrame(columns, index, copy=len(columns) > _WIDE_COLUMNS)


def number_names(frame: pd.DataFrame) -> list[str]:
    pairs = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    return [name for name, dtype in pairs if dtype.kind == "f"]


def number_blocks(
    frame: pd.DataFrame, names: Sequence[str] | None = None, rows: int | None = None
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """Yield a few names at a time, and their values to read only, shape (columns, rows).

    A block is sized for working on `rows` of its rows at a time; by default, on all.

    >>> [(n, v.shape) for n, v in number_blocks(pd.DataFrame({"x": [1.0], "s": "a", "y": 2.0}))]
    [(['x', 'y'], (2, 1))]
    """
    names = number_names(frame) if names is None else names
    places = {name: place for place, name in enumerate(frame.columns.tolist())}
    stored = max(1, _STORED_CELLS // max(1, len(frame)))
    step = max(1, _CELLS_AT_ONCE // max(1, rows or len(frame)))
    for first in range(0, len(names), stored):
        some = names[first : first + stored]
        values = frame.take([places[name] for name in some], axis=1).to_numpy(np.float64).T
        for start in range(0, len(some), step):
            yield some[start : start + step], values[start : start + step]


def blocks_to_take_from(
    frame: pd.DataFrame, lookups: Lookups, names: Sequence[str], rows: int | None = None
) -> Iterator[tuple[Sequence[str], np.ndarray | Packed]]:
    """As `number_blocks`, leaving packed columns packed."""
    for is_packed, run in groupby(names, lookups.__contains__):
        if is_packed:
            yield from (([n], Packed(lookups[n], frame[n].to_numpy()[None])) for n in run)
        else:
            yield from number_blocks(frame, list(run), rows)


def number_columns(
    frame: pd.DataFrame, names: Sequence[str] | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each number column's name and values."""
    for some, values in number_blocks(frame, names):
        yield from zip(some, values, strict=True)
