"""The values that `prepare` and `featurize` return, and the description of their file."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from knnlab.data.labels import label_codes
from knnlab.data.packed import Lookups, unpacked
from knnlab.features.source import Layout, Source


@dataclass(frozen=True)
class Table:
    """The labelled rows as read. The index is the position among the file's data rows."""

    frame: pd.DataFrame
    source: Source

    def under(self, layout: Layout) -> Self:
        return replace(self, source=self.source.model_copy(update={"layout": layout}))


@dataclass(frozen=True)
class Features:
    """The feature columns and times of some rows, without their labels."""

    stored: pd.DataFrame  # as `frame`, with the columns of `lookups` packed
    days: np.ndarray | None  # data.time, where there is one
    lookups: Lookups = field(default_factory=dict)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Float64 or categorical columns. Of a long table, `take` needs far less memory."""
        return unpacked(self.stored, self.lookups)

    def take(self, rows: np.ndarray | slice) -> pd.DataFrame:
        return unpacked(self.stored.iloc[rows], self.lookups)

    def numbers(self, name: str, rows: np.ndarray) -> np.ndarray:
        cells = self.stored[name].to_numpy()[rows]
        return self.lookups[name][cells] if name in self.lookups else cells


@dataclass(frozen=True)
class Dataset:
    features: Features
    labels: pd.Series  # categorical, with sorted categories; float64 under task=regression
    groups: np.ndarray | None  # rows that belong together share the position of the first of them
    source: Source
    crossed: np.ndarray | None = None  # as `groups`, for the subjects of data.crossed

    @property
    def is_numeric(self) -> bool:
        return self.labels.dtype.kind == "f"

    @property
    def targets(self) -> np.ndarray:
        """What a model predicts of each row: its class's code, or its number."""
        return self.labels.to_numpy() if self.is_numeric else self.codes

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's class, or the quantile bin of its number."""
        return label_codes(self.labels)

    def codes_at(self, positions: np.ndarray) -> np.ndarray:
        """As `codes`, with bins that no other row's label has shaped."""
        return (
            label_codes(self.labels.iloc[positions]) if self.is_numeric else self.codes[positions]
        )

    @property
    def classes(self) -> pd.Index:
        return pd.Index([], "str") if self.is_numeric else self.labels.cat.categories

    def without(self, names: Collection[str]) -> Self:
        """The same rows with these features made constant, so that settings may still name them."""
        frame = self.features.stored.copy(deep=False)
        for name in names:
            codes = np.zeros(len(frame), np.int8)
            is_number = frame[name].dtype != "category"
            frame[name] = 1.0 if is_number else pd.Categorical.from_codes(codes, ["any"])
        lookups = {n: values for n, values in self.features.lookups.items() if n not in names}
        return replace(self, features=Features(frame, self.features.days, lookups))

    def file_rows(self, positions: np.ndarray) -> np.ndarray:
        """Each row's zero-based place among the data rows of its own file."""
        rows, test_file = self.labels.index.take(positions).to_numpy(), self.source.test_file
        return rows - (positions >= self.source.rows) * test_file.first_row if test_file else rows

    def groups_at(self, positions: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[positions]
