"""Reading a DataFrame of numbers, dates, categories and text as one matrix of numbers."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import pandas as pd

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal"}


@dataclass(frozen=True)
class Columns:
    """Which columns are categories, and their levels. A missing value is a level too."""

    counts: np.ndarray  # (columns,): the number of levels, or 0 for a column of numbers
    dates: np.ndarray  # bool (columns,): dates or durations, which are read as seconds
    levels: np.ndarray  # every column's level hashes, end to end, the most frequent first

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Self:
        levels = [
            np.empty(0, np.uint64)
            if _holds_numbers(column)
            else pd.Series(_level_hashes(column)).value_counts().index.to_numpy()
            for _, column in frame.items()
        ]
        dates = np.array([dtype.kind in "mM" for dtype in frame.dtypes])
        return cls(np.array([len(known) for known in levels]), dates, np.concatenate(levels))

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Return (columns, rows): numbers with NaN where missing, and level positions or -1."""
        values = np.empty(frame.shape[::-1])
        levels = np.split(self.levels, self.counts.cumsum()[:-1])
        for out, known, is_date, (name, column) in zip(
            values, levels, self.dates, frame.items(), strict=True
        ):
            if len(known):
                out[:] = pd.Index(known).get_indexer(_level_hashes(column))
            else:
                out[:] = _numbers(name, column, is_date)
        return values


def record_hashes(values: np.ndarray) -> np.ndarray:
    """Return a uint64 for each row of `Columns.read`'s matrix, equal for equal rows."""
    hashes = np.zeros(values.shape[1], np.uint64)
    for column in values:
        # One bit pattern for every NaN, and one for both zeros.
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # from SplitMix64
            hashes ^= hashes >> 31
            hashes *= multiplier
    return hashes


def _holds_numbers(column: pd.Series) -> bool:
    """An empty column's type says nothing, so it counts as a category, which takes any value."""
    typed = column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) in _NUMBERS
    return typed and bool(column.notna().any())


def _numbers(name: object, column: pd.Series, is_date: bool) -> np.ndarray:
    if is_date != (column.dtype.kind in "mM") and column.notna().any():
        wanted = "dates" if is_date else "numbers"
        raise ValueError(f"Column {name!r} must hold {wanted}, as in training: got {column.dtype}.")
    if column.dtype.kind in "mM":
        seconds = column.dt.as_unit("us").astype("int64") / 1e6
        return seconds.where(column.notna()).to_numpy()
    try:
        numbers = column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers, as in training: {error}") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} holds infinity. Use NaN for a missing value.")
    return numbers


def _level_hashes(column: pd.Series) -> np.ndarray:
    """Hash each cell's text, so that long texts take no room in a saved model. Missing is 0."""
    codes, levels = pd.factorize(column)
    # pandas turns a column of whole numbers into floats once it has a missing value.
    texts = (str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in levels)
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests + bytes(8), "<u8")[codes]
