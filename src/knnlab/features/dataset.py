"""The values that `prepare` and `featurize` return."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from knnlab.data.labels import label_codes
from knnlab.features.source import Layout, Source


@dataclass(frozen=True)
class Table:
    """The labelled rows as read. The index is the position among the file's data rows."""

    frame: pd.DataFrame
    source: Source

    def under(self, layout: Layout) -> Self:
        """Return the same rows with another layout."""
        return replace(self, source=self.source.model_copy(update={"layout": layout}))


@dataclass(frozen=True)
class Features:
    """The feature columns and times of some rows, without their labels."""

    frame: pd.DataFrame  # float64 or categorical columns
    days: np.ndarray | None  # data.time, where there is one

    def take(self, rows: np.ndarray | slice) -> pd.DataFrame:
        return self.frame.iloc[rows]

    def numbers(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.frame[name].to_numpy()[rows]


@dataclass(frozen=True)
class Dataset:
    """The features and labels of all labelled rows. Splits refer to rows by position."""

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
        """The `codes` of these rows, with the bins of a number computed from these rows only."""
        return (
            label_codes(self.labels.iloc[positions]) if self.is_numeric else self.codes[positions]
        )

    @property
    def classes(self) -> pd.Index:
        return pd.Index([], "str") if self.is_numeric else self.labels.cat.categories

    def without(self, names: Collection[str]) -> Self:
        """Switch these features off by making them constant, so settings may still name them."""
        frame = self.features.frame.copy(deep=False)
        for name in names:
            codes = np.zeros(len(frame), np.int8)
            is_number = frame[name].dtype != "category"
            frame[name] = 1.0 if is_number else pd.Categorical.from_codes(codes, ["any"])
        return replace(self, features=Features(frame, self.features.days))

    def file_rows(self, positions: np.ndarray) -> np.ndarray:
        """Each row's zero-based place among the data rows of its own file."""
        rows, test_file = self.labels.index.take(positions).to_numpy(), self.source.test_file
        return rows - (positions >= self.source.rows) * test_file.first_row if test_file else rows

    def groups_at(self, positions: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[positions]
