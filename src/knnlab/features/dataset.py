"""What passes between the first stages."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knnlab.config.schema import Section, TimeUnit
from knnlab.data.format import ColumnKind, FileFormat


class Layout(Section):
    """How to read the training file, and later files like it."""

    target: str
    columns: dict[str, ColumnKind]  # without identifiers
    identifiers: tuple[str, ...]
    format: FileFormat
    time: str | None
    time_unit: TimeUnit | None
    group: str | None


class Source(Section):
    """The file that a table came from."""

    sha256: str
    rows: int  # labelled rows inside the window
    unlabelled_rows: int
    layout: Layout
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """The labelled rows as read. The index is the position among the file's data rows."""

    frame: pd.DataFrame
    source: Source


@dataclass(frozen=True)
class Features:
    """What a model may see of some rows."""

    frame: pd.DataFrame  # float64 or categorical columns
    days: np.ndarray | None  # data.time, where there is one


@dataclass(frozen=True)
class Dataset:
    features: Features
    labels: pd.Series  # categorical, with sorted categories
    groups: np.ndarray | None  # rows that belong together share the position of the first of them
    source: Source

    @property
    def codes(self) -> np.ndarray:
        return self.labels.array.codes

    @property
    def classes(self) -> pd.Index:
        return self.labels.cat.categories

    def groups_at(self, positions: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[positions]
