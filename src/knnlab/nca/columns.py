"""Reading a DataFrame of numbers, dates, categories and vectors as one matrix of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.data.vectors import VECTOR, as_matrix, from_lists, holds_lists, usual_length
from knnlab.text.terms import text_hashes

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal"}
_DATES, _DURATIONS = {"date", "datetime", "datetime64"}, {"timedelta", "timedelta64"}
_TEMPORAL = {"period", "time", *_DATES, *_DURATIONS}


@dataclass(frozen=True)
class Columns:
    """Which columns are categories, and their levels. A missing value is a level too."""

    counts: np.ndarray  # (columns,): the number of levels, or 0 for a column of numbers
    dates: np.ndarray  # bool (columns,): dates, times of day or durations, read as seconds
    levels: np.ndarray  # every column's level hashes, end to end, the most frequent first
    lengths: np.ndarray  # (columns,): a vector's length, or 0

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Self:
        levels = [
            np.empty(0, np.uint64)
            if column.dtype == VECTOR or _holds_numbers(column)
            else pd.Series(_level_hashes(column)).value_counts().index.to_numpy()
            for column in _columns(frame)
        ]
        dates = np.array([_content(column) in _TEMPORAL for column in _columns(frame)])
        lengths = np.array([usual_length(c) if c.dtype == VECTOR else 0 for c in _columns(frame)])
        return cls(np.array([len(k) for k in levels]), dates, np.concatenate(levels), lengths)

    @property
    def sources(self) -> np.ndarray:
        """The column behind each of `read`'s inputs. A vector is behind one for each number."""
        return np.repeat(np.arange(len(self.lengths)), np.maximum(self.lengths, 1))

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Return (inputs, rows): numbers with NaN where missing, and level positions or -1."""
        values = np.empty((len(self.sources), len(frame)))
        parts = np.split(values, np.maximum(self.lengths, 1).cumsum()[:-1])
        levels = np.split(self.levels, self.counts.cumsum()[:-1])
        for out, known, is_date, length, column in zip(
            parts, levels, self.dates, self.lengths, _columns(frame), strict=True
        ):
            if length:
                out[:] = as_matrix(from_lists(column), length).T
            elif len(known):
                out[:] = pd.Index(known).get_indexer(_level_hashes(column))
            else:
                out[:] = _numbers(column.name, column, is_date)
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


def _columns(frame: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the columns, with lists as vectors, and pyarrow's extension types as pandas' own."""
    for _, column in frame.items():
        is_extension = isinstance(getattr(column.dtype, "pyarrow_dtype", None), pa.ExtensionType)
        if is_extension:
            yield pa.chunked_array(pa.array(column)).to_pandas().rename(column.name)
        else:
            yield from_lists(column) if holds_lists(column) else column


def _content(column: pd.Series) -> str:
    """Name what the cells are, as pandas' `infer_dtype` does, however the column stores them."""
    if column.dtype.kind in "biufmM":
        return {"m": "timedelta", "M": "datetime"}.get(column.dtype.kind, "floating")
    return "vector" if column.dtype == VECTOR else pd.api.types.infer_dtype(column.dropna())


def _holds_numbers(column: pd.Series) -> bool:
    """An empty column's type says nothing, so it counts as a category, which takes any value."""
    return _content(column) in _NUMBERS | _TEMPORAL and bool(column.notna().any())


def _numbers(name: object, column: pd.Series, is_date: bool) -> np.ndarray:
    content = _content(column)
    if is_date != (content in _TEMPORAL):
        if column.isna().all():
            return np.full(len(column), np.nan)
        wanted = "dates" if is_date else "numbers"
        raise ValueError(f"Column {name!r} must hold {wanted}, as in training: got {column.dtype}.")
    if is_date:
        seconds, present = np.full(len(column), np.nan), column.notna().to_numpy()
        seconds[present] = _times(column[present], content).as_unit("us").astype("int64") / 1e6
        return seconds
    try:
        numbers = column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers, as in training: {error}") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} holds infinity. Use NaN for a missing value.")
    return numbers


def _times(cells: pd.Series, content: str) -> pd.DatetimeIndex | pd.TimedeltaIndex:
    """A period is its start, a time of day counts from midnight, and no time zone means UTC."""
    if content == "period":
        return pd.PeriodIndex(cells).to_timestamp()
    if content == "time":
        return pd.TimedeltaIndex([cell.replace(tzinfo=None).isoformat() for cell in cells])
    if content in _DURATIONS:
        return pd.TimedeltaIndex(cells)
    return pd.DatetimeIndex(pd.to_datetime(cells, utc=True))


def _level_hashes(column: pd.Series) -> np.ndarray:
    """Hash each cell's text, so that long texts take no room in a saved model. Missing is 0."""
    codes, levels = pd.factorize(column)
    # pandas turns a column of whole numbers into floats once it has a missing value.
    texts = (str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in levels)
    return np.append(text_hashes(texts), np.uint64(0))[codes]
