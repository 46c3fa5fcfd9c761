"""The time, position and attribute columns that the re-ranker reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.errors import UserError


@dataclass(frozen=True)
class Context:
    """One entry a row in each array. `position` and `attributes` may have no columns."""

    time: np.ndarray  # float64 (rows,), in days
    position: np.ndarray  # float64 (rows, d), in original units
    attributes: np.ndarray  # float64 (rows, m)

    def __post_init__(self) -> None:
        for name, dimensions in (("time", 1), ("position", 2), ("attributes", 2)):
            values = getattr(self, name)
            if values.ndim != dimensions or len(values) != len(self.time):
                raise ValueError(
                    f"Context.{name} needs {dimensions} dimensions and {len(self.time)} rows, "
                    f"but has shape {values.shape}."
                )
            if not np.isfinite(values).all():
                raise UserError(
                    f"Re-ranking found missing or infinite values in its {name} columns. "
                    "Fill them in, or remove those rows."
                )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays = self.time, self.position, self.attributes
        # `take` is several times faster than indexing by row numbers.
        if isinstance(rows, np.ndarray) and rows.dtype != bool:
            return type(self)(*(array.take(rows, axis=0) for array in arrays))
        return type(self)(*(array[rows] for array in arrays))
