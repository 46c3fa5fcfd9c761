"""The values that `prepare` and `featurize` return, and the description of their file."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from knnlab.config.schema import Section, TimeUnit
from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.labels import label_codes


class Layout(Section):
    """How to read the training file, and later files like it."""

    target: str
    columns: dict[str, ColumnKind]  # without identifiers
    identifiers: tuple[str, ...]
    format: FileFormat
    time: str | None
    time_unit: TimeUnit | None
    group: str | None
    group_pattern: str | None = None
    near_copies: float | None = None
    label: ColumnKind = "category"  # the kind of the target: number under task=regression
    read_by_steps: tuple[str, ...] = ()  # the identifiers that custom feature steps need

    @property
    def inputs(self) -> dict[str, ColumnKind]:
        """The columns that a row needs to be predicted."""
        return {**self.columns, **dict.fromkeys(self.read_by_steps, "identifier")}


class Finding(Section):
    """A structure that makes rows depend on each other, as the audit measured it."""

    kind: Literal["group", "copies", "order"]
    column: str | None = None  # None for near-copies, and for the order of the file
    pattern: str | None = None
    radius: float | None = None
    reason: str
    scores: tuple[float, float] | None = None  # a quick kNN's, with related rows and without

    @property
    def inflation(self) -> float:
        return self.scores[0] - self.scores[1] if self.scores else 0.0

    @property
    def evidence(self) -> str:
        """The reason and both figures, as sentences."""
        text = f"{self.reason[0].upper()}{self.reason[1:]}."
        if not self.scores or self.inflation < 0.015:
            return text
        near, far = {
            "group": (f"on known values of {self.column!r}", "on new ones"),
            "copies": ("with near-copies", "without"),
            "order": ("on rows among those it knows", "on rows away from them"),
        }[self.kind]
        return (
            f"{text} A quick kNN scores {self.scores[0]:.2f} {near} and {self.scores[1]:.2f} {far}."
        )


class SecondFile(Section):
    """The test file of split=file, whose rows follow the first `Source.rows`."""

    sha256: str
    first_row: int  # the number of its first data row in the table's index


class Source(Section):
    """The file that a table came from."""

    sha256: str
    rows: int  # labelled rows inside the window
    unlabelled_rows: int
    layout: Layout
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    left_out: tuple[str, ...] = ()  # the file's columns that are no features
    test_file: SecondFile | None = None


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

    frame: pd.DataFrame  # float64 or categorical columns
    days: np.ndarray | None  # data.time, where there is one


@dataclass(frozen=True)
class Dataset:
    features: Features
    labels: pd.Series  # categorical, with sorted categories; float64 under task=regression
    groups: np.ndarray | None  # rows that belong together share the position of the first of them
    source: Source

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
        frame = self.features.frame.copy(deep=False)
        for name in names:
            codes = np.zeros(len(frame), np.int8)
            is_number = frame[name].dtype.kind == "f"
            frame[name] = 1.0 if is_number else pd.Categorical.from_codes(codes, ["any"])
        return replace(self, features=replace(self.features, frame=frame))

    def file_rows(self, positions: np.ndarray) -> np.ndarray:
        """Each row's zero-based place among the data rows of its own file."""
        rows, test_file = self.labels.index.to_numpy()[positions], self.source.test_file
        return rows - (positions >= self.source.rows) * test_file.first_row if test_file else rows

    def groups_at(self, positions: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[positions]
