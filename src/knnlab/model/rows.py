"""What a backend is given."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnlab.features.dataset import Features
from knnlab.features.encoding import Encoder


@dataclass(frozen=True)
class Rows:
    """The rows of `features` at `positions`. They are encoded only if `matrix` is read."""

    encoder: Encoder
    features: Features
    positions: np.ndarray

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.encoder.transform(self.features.frame, self.positions)


class Targets(NamedTuple):
    values: np.ndarray  # each row's position in `classes`
    classes: tuple[str, ...]
    known: Collection[str]  # the labels of all the data, of which a fold may lack some
