"""The rows and the targets that a backend is fitted on or predicts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from knnlab.features.dataset import Features
from knnlab.features.encoding import Encoder
from knnlab.features.transformer import FittedTransformer


@dataclass
class Rows:
    """The rows of `features` at `positions`. They are encoded only if `matrix` is read."""

    encoder: Encoder
    features: Features
    positions: np.ndarray
    transformer: FittedTransformer | None = None
    encoded: np.ndarray | None = None

    @property
    def frame(self) -> pd.DataFrame:
        """The features unscaled, with missing values and categories; or a transformer's output."""
        if self.transformer:
            return pd.DataFrame(self.matrix).add_prefix("x")
        return self.features.take(self.positions)

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        """The unscaled numbers of each text and vector, as (rows, length) matrices."""
        return self.encoder.blocks(self.features.frame, self.positions)

    @property
    def matrix(self) -> np.ndarray:
        if self.encoded is None:
            plain = self.encoder.transform(self.features.frame, self.positions, False, self.blocks)
            self.encoded = self.transformer.transform(plain) if self.transformer else plain
        return self.encoded

    @property
    def encodes_afresh(self) -> bool:
        """Whether the matrix is yet to be made, so that a backend may overwrite the one it gets."""
        return self.encoded is None and self.transformer is None

    @property
    def coded_columns(self) -> tuple[int, ...]:
        return () if self.transformer else self.encoder.coded_columns

    @property
    def coded_matrix(self) -> np.ndarray:
        """`matrix`, with a pair of columns at each of `coded_columns` in place of one-hot ones."""
        if not self.coded_columns:
            return self.matrix
        return self.encoder.transform(self.features.frame, self.positions, True, self.blocks)


class Targets(NamedTuple):
    """The labels of the rows to fit on, and what a backend needs to make folds of its own."""

    values: np.ndarray  # each row's position in `classes`; without classes, its number
    classes: tuple[str, ...]
    known: Collection[str]  # the labels of all the data, of which a fold may lack some
    # `groups` and `order` cover all rows of the dataset.
    groups: np.ndarray | None = None  # rows that belong together
    order: Callable[[], np.ndarray | None] = lambda: None  # their place in a forward split

    def groups_and_time(self, positions: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The `groups` and the `order` of the rows at these positions."""
        groups, time = (v if v is None else v[positions] for v in (self.groups, self.order()))
        return groups, time
