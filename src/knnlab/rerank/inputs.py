"""What the re-ranker is given: its settings, and the time, position and attribute columns."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from knnlab.errors import UserError


class RerankSettings(BaseModel):
    """The re-ranker's own settings; k, the vote and the metric belong to its kNN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    neighbors: int = Field(144, ge=2, le=2_000, description="Rows searched for candidates.")
    candidates: int = Field(20, ge=2, le=100, description="Classes that are re-ranked.")
    periods: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (1.0, 7.0), max_length=8, description="Rhythms of each class, in days."
    )
    cuts: int = Field(6, ge=1, le=20, description="Earlier-to-later cuts to learn from.")
    horizon: float = Field(
        0.25, gt=0, le=0.5, description="Share of the training rows predicted after each cut."
    )
    max_rows: int = Field(100_000, ge=1_000, description="Most rows that the cuts are made of.")
    epochs: int = Field(4, ge=1, le=100, description="Passes over the cuts' rows.")
    seed: int = Field(0, ge=0)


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
