"""Store and read a table's number columns in blocks, which keeps wide tables fast.

pandas and NumPy have a fixed cost for each call. Over thousands of columns, it would dominate.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

_BLOCK_CELLS = 2**17  # few enough to stay in the processor's cache


def number_names(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]


def number_blocks(
    frame: pd.DataFrame, names: Sequence[str] | None = None
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """Yield a few names at a time, with their read-only values in the shape (columns, rows).

    >>> [(n, v.shape) for n, v in number_blocks(pd.DataFrame({"x": [1.0], "s": "a", "y": 2.0}))]
    [(['x', 'y'], (2, 1))]
    """
    names = number_names(frame) if names is None else names
    step = max(1, _BLOCK_CELLS // max(1, len(frame)))
    for start in range(0, len(names), step):
        some = list(names[start : start + step])
        yield some, frame[some].to_numpy(np.float64).T


def number_columns(frame: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each number column's name and values."""
    for names, values in number_blocks(frame):
        yield from zip(names, values, strict=True)
