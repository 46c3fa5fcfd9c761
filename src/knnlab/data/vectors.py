"""Columns of the kind `vector`, which hold a list of numbers in each cell.

In a table, a cell is its numbers' float32 bytes. Unlike lists, pandas can hash and compare those.
"""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.errors import UserError

VECTOR = pd.ArrowDtype(pa.large_binary())


class VectorError(UserError, ValueError):
    """An unusable list. It is a ValueError too, as scikit-learn's users expect."""


def as_cells(numbers: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """Cut a flat array of numbers into cells of these lengths. A length of 0 is a missing cell."""
    ends = np.append(0, np.cumsum(lengths, dtype=np.int64)) * 4
    content = np.ascontiguousarray(numbers, "<f4") + np.float32(0)  # which turns -0 into 0
    filled = pa.array(lengths > 0).buffers()[1]
    buffers = [filled, pa.py_buffer(ends), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers)


def as_vectors(matrix: np.ndarray) -> pd.arrays.ArrowExtensionArray:
    """Return a column with each row of the matrix in one cell."""
    lengths = np.full(len(matrix), matrix.shape[1])
    return pd.arrays.ArrowExtensionArray(as_cells(matrix.ravel(), lengths))


def holds_lists(column: pd.Series) -> bool:
    """Whether its first filled cell is a list of numbers. A tuple of whole ones is a category."""
    if column.dtype.kind != "O" or column.dtype in ("category", "str", VECTOR):
        return False
    first = next(iter(column.dropna()), None)
    if not isinstance(first, list | np.ndarray | tuple):
        return False
    wanted = float | np.floating if isinstance(first, tuple) else Real
    return any(isinstance(number, wanted) for number in first)


def from_lists(column: pd.Series) -> pd.Series:
    """Return a column of Python's, NumPy's or Arrow's lists as a column of vectors."""
    if column.dtype == VECTOR:
        return column
    lists = [() if gap else np.ravel(cell) for cell, gap in zip(column, column.isna(), strict=True)]
    try:
        numbers = np.asarray_chkfinite(np.concatenate([*lists, ()]).astype(np.float32))
    except (TypeError, ValueError):
        raise VectorError(f"Column {column.name!r} must hold lists of finite numbers.") from None
    cells = as_cells(numbers, np.array([len(cell) for cell in lists]))
    return pd.Series(cells, column.index, VECTOR, column.name)


def usual_length(column: pd.Series) -> int:
    """The commonest number of values in a filled cell; 1 if no cell is filled."""
    return int(np.bincount(_lengths(column), minlength=2)[1:].argmax()) + 1


def as_matrix(column: pd.Series, length: int) -> np.ndarray:
    """Return float32 (rows, length), NaN for a missing cell. Refuse a cell of another length."""
    lengths = _lengths(column)
    if (wrong := np.flatnonzero((lengths > 0) & (lengths != length))).size:
        row = column.index[wrong[0]] if column.index.dtype.kind == "i" else wrong[0]
        raise VectorError(
            f"{column.name!r} holds a list of {lengths[wrong[0]]:,} numbers in data row {row + 1}, "
            f"and of {length:,} in the training rows. Make all its lists the same way."
        )
    matrix = np.full((len(column), length), np.nan, np.float32)
    cells = pa.chunked_array(pa.array(column)).drop_null().combine_chunks()
    if len(cells):
        _, ends, content = cells.buffers()
        start = np.frombuffer(ends, np.int64)[cells.offset]
        numbers = np.frombuffer(content, "<f4", len(cells) * length, start)
        matrix[lengths > 0] = numbers.reshape(-1, length)
    return matrix


def with_arrays(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with a NumPy array in each filled cell of a vector, for a user's own code."""
    frame = frame.copy(deep=False)
    for name in vector_columns(frame):
        cells = [None if cell is pd.NA else np.frombuffer(cell, "<f4") for cell in frame[name]]
        frame[name] = pd.Series(cells, frame.index, object)
    return frame


def vector_columns(frame: pd.DataFrame) -> list[str]:
    return columns_of_type(frame, VECTOR)


def columns_of_type(frame: pd.DataFrame, wanted: object) -> list[str]:
    """Name the columns of an extension type. Comparing NumPy's types with one would be slow."""
    types = enumerate(frame.dtypes.tolist())
    return [frame.columns[at] for at, own in types if type(own) is type(wanted) and own == wanted]


def with_columns(frame: pd.DataFrame, matrices: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Replace the named columns by their matrices' columns: NAME[0], NAME[1] and so on."""
    parts = [
        pd.DataFrame(matrix, frame.index, dtype=float).add_prefix(f"{name}[").add_suffix("]")
        for name, matrix in matrices.items()
    ]
    return pd.concat([frame.drop(columns=list(matrices)), *parts], axis=1) if parts else frame


def _lengths(column: pd.Series) -> np.ndarray:
    return np.asarray(pc.binary_length(pa.array(column)).fill_null(0)) // 4
