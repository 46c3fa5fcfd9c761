"""A model's arrays: one .npy file each, which is memory-mapped on loading.

The points of a large index go into Parquet instead if their values repeat, as calendar features do.
That makes them several times smaller, and DVC hashes and copies every byte.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.neighbors.kernels.layout import LEAF, aligned

_MIN_LEAVES, _GROUP_LEAVES = 2**15, 2**13
_MAX_DISTINCT = 0.25  # of the values in a row group


def save_arrays(arrays: dict[str, np.ndarray], folder: Path) -> None:
    (folder / "arrays").mkdir(parents=True)
    for name, array in arrays.items():
        if _are_repetitive_points(array):
            _write_parquet_points(array, folder / "arrays" / f"{name}.parquet")
        else:
            np.save(folder / "arrays" / f"{name}.npy", array, allow_pickle=False)


def _are_repetitive_points(array: np.ndarray) -> bool:
    if array.dtype != np.float64 or array.shape[2:] != (LEAF,) or len(array) < _MIN_LEAVES:
        return False
    group = array[len(array) // 2 :][:_GROUP_LEAVES]
    return (
        sum(len(np.unique(values)) for values in group.swapaxes(0, 1)) < _MAX_DISTINCT * group.size
    )


def _write_parquet_points(points: np.ndarray, path: Path) -> None:
    schema = pa.schema((str(feature), pa.int64()) for feature in range(points.shape[1]))
    with pq.ParquetWriter(path, schema, compression="none", write_statistics=False) as writer:
        for first in range(0, len(points), _GROUP_LEAVES):
            features = points[first : first + _GROUP_LEAVES].view(np.int64).swapaxes(0, 1)
            writer.write_table(pa.table([values.ravel() for values in features], schema=schema))


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Return the arrays by name. A damaged file raises ValueError."""
    plain, packed = (folder.glob(f"arrays/*.{suffix}") for suffix in ("npy", "parquet"))
    arrays = {file.stem: np.load(file, mmap_mode="r", allow_pickle=False) for file in plain}
    return arrays | {file.stem: read_parquet_points(file) for file in packed}


def read_parquet_points(path: Path) -> np.ndarray:
    """Return the points of a large index, in the shape (leaves, features, LEAF).

    The file has a column for each feature, which holds the bits of its floats as integers.
    """
    try:
        with pq.ParquetFile(path) as file:
            shape = file.metadata.num_rows // LEAF, file.metadata.num_columns, LEAF
            points, first = aligned(shape, np.float64), 0
            for group in map(file.read_row_group, range(file.num_row_groups)):
                leaves = points[first : first + len(group) // LEAF].view(np.int64)
                for feature, bits in enumerate(group):
                    leaves[:, feature] = bits.to_numpy().reshape(len(leaves), LEAF)
                first += len(leaves)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise ValueError(f"{path.name} is damaged: {error}") from None
    return points
