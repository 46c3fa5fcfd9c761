"""A model's arrays: one .npy file each, which is memory-mapped on loading."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.neighbors.kernels.layout import LEAF, aligned


def save_arrays(arrays: dict[str, np.ndarray], folder: Path) -> None:
    (folder / "arrays").mkdir()
    for name, array in arrays.items():
        np.save(folder / "arrays" / f"{name}.npy", array, allow_pickle=False)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Return the arrays by name. A damaged file raises ValueError."""
    plain, packed = (folder.glob(f"arrays/*.{suffix}") for suffix in ("npy", "parquet"))
    arrays = {file.stem: np.load(file, mmap_mode="r", allow_pickle=False) for file in plain}
    return arrays | {file.stem: read_parquet_points(file) for file in packed}


def read_parquet_points(path: Path) -> np.ndarray:
    """Return the points of a large index of format 3, in the shape (leaves, features, LEAF).

    The file has a column for each feature, which holds the bits of its floats as integers.
    """
    try:
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            points = aligned((file.metadata.num_rows // LEAF, len(names), LEAF), np.float64)
            for feature, name in enumerate(names):
                bits = file.read([name])[0].to_numpy()
                points.view(np.int64)[:, feature] = bits.reshape(len(points), LEAF)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise ValueError(f"{path.name} is damaged: {error}") from None
    return points
