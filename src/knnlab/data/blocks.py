"""A table's number columns, as arrays."""

from collections.abc import Iterator

import numpy as np
import pandas as pd


def number_columns(frame: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each number column's name and read-only values."""
    for name, column in frame.items():
        if column.dtype.kind == "f":
            yield str(name), column.to_numpy(np.float64)
