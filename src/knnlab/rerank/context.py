"""The time, position and attribute columns that the re-ranker reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.errors import UserError


@dataclass(frozen=True)
class Context:
    """Each array has one entry for each row. `position` and `attributes` may have no columns."""

    time: np.ndarray  # float64 (rows,), in days
    position: np.ndarray  # float64 (rows, d), in original units
    attributes: np.ndarray  # float64 (rows, m)

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if not np.isfinite(values).all():
                raise UserError(
                    f"Re-ranking found missing or infinite values in its {name} columns. "
                    "Fill them in, or remove those rows."
                )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.time[rows], self.position[rows], self.attributes[rows])
