"""Stores the points of a long index in Parquet, whose dictionaries hold repeated values once.

A small index, or one of values that seldom repeat, stays a plain array, which loads in no time.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.neighbors.kernels.layout import LEAF, aligned

_MIN_ROWS = 2**20
_GROUP_LEAVES, _GROUP_VALUES = 2**9, 2**21  # a row group has at least these
_MAX_DISTINCT = 0.25  # of a row group's values


def are_repetitive_leaves(array: np.ndarray) -> bool:
    is_leaves = array.dtype == np.float64 and array.ndim == 3 and array.shape[2] == LEAF
    if not is_leaves or len(array) * LEAF < _MIN_ROWS:
        return False
    group = array[len(array) // 2 :][: _group_leaves(array)]
    distinct = sum(len(np.unique(values)) for values in group.swapaxes(0, 1))
    return distinct < _MAX_DISTINCT * group.size


def write_leaves(points: np.ndarray, path: Path) -> None:
    """Write a column for each feature, holding the bits of its values."""
    schema = pa.schema((str(feature), pa.int64()) for feature in range(points.shape[1]))
    step = _group_leaves(points)
    with pq.ParquetWriter(path, schema, compression="none", write_statistics=False) as writer:
        for first in range(0, len(points), step):
            features = points[first : first + step].view(np.int64).swapaxes(0, 1)
            table = pa.table([values.ravel() for values in features], schema=schema)
            writer.write_table(table, len(table))


def read_leaves(path: Path) -> np.ndarray:
    """Return the points, shape (leaves, features, LEAF). A damaged file raises ValueError."""
    try:
        metadata = pq.read_metadata(path)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        if sum(sizes) != metadata.num_rows:
            raise ValueError(f"{path.name} is damaged: it has lost count of its rows.")
        starts = np.cumsum([0, *sizes]) // LEAF
        points = aligned((starts[-1], metadata.num_columns, LEAF), np.float64)

        def read(group: int) -> None:
            leaves = points[starts[group] : starts[group + 1]].view(np.int64)
            with pq.ParquetFile(path, metadata=metadata) as file:
                for feature, column in enumerate(file.read_row_group(group, use_threads=False)):
                    leaves[:, feature] = column.to_numpy().reshape(len(leaves), LEAF)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(read, range(len(sizes))))
    except (OSError, pa.ArrowException) as error:
        raise ValueError(f"{path.name} is damaged: {error}") from None
    return points


def _group_leaves(points: np.ndarray) -> int:
    return max(_GROUP_LEAVES, _GROUP_VALUES // points[0].size)
