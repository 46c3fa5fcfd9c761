"""Holds a long column of few distinct numbers as small integers: places among those numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_MIN_ROWS, _MAX_VALUES = 2**20, 2**16

# For each packed column of a frame, the numbers that its cells are places in.
Lookups = Mapping[str, np.ndarray]
NO_LOOKUPS: Lookups = {}


class Packed(NamedTuple):
    values: np.ndarray
    places: np.ndarray

    def take(self, rows: np.ndarray, axis: int) -> np.ndarray:
        return self.values.take(self.places.take(rows, axis))


def look_up(values: np.ndarray, places: np.ndarray) -> Packed | np.ndarray:
    """Return `values[places]`, packed if that is worth it."""
    if len(places) >= _MIN_ROWS and len(values) <= _MAX_VALUES:
        return Packed(values, places)
    return values[places]


def set_apart(columns: dict[str, Any]) -> Lookups:
    """Replace each packed column by its places, and return their lookups."""
    packed = {name: column for name, column in columns.items() if isinstance(column, Packed)}
    columns.update({name: column.places for name, column in packed.items()})
    return {name: column.values for name, column in packed.items()}


def unpacked(frame: pd.DataFrame, lookups: Lookups) -> pd.DataFrame:
    if not lookups:
        return frame
    frame = frame.copy(deep=False)
    for name, values in lookups.items():
        frame[name] = pd.Series(values[frame[name].to_numpy()], frame.index, copy=False)
    return frame
