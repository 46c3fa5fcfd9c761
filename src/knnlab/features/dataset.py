"""The values that `prepare` and `featurize` return, and what is known of their file."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.labels import label_codes
from knnlab.settings import Columns, Section, TimeUnit
from knnlab.text.terms import without_word

# How a word that gives the label away is listed among the features that do.
GIVEAWAY_WORD = re.compile(r"the word (?P<word>\S+) in (?P<column>.+)", re.DOTALL)


def names_of(columns: Columns | None) -> tuple[str, ...]:
    """The names in a setting that takes one column or several."""
    return (columns,) if isinstance(columns, str) else columns or ()


def quoted(columns: Columns | None) -> str:
    """Quote the names in a setting that takes one column or several, for a message.

    >>> print(quoted(("ward", "bed")))
    'ward' + 'bed'
    """
    return " + ".join(map(repr, names_of(columns)))


class Layout(Section):
    """How to read the training file, and later files like it."""

    target: str
    columns: dict[str, ColumnKind]  # without identifiers
    identifiers: tuple[str, ...]
    format: FileFormat
    time: Columns | None
    time_unit: TimeUnit | None
    group: Columns | None
    group_pattern: str | None = None
    crossed: str | None = None
    # Identifiers that would be features, of these kinds, if the split were not by groups.
    withheld: dict[str, ColumnKind] = Field({})
    near_copies: float | None = None  # rows closer than this are copies of one record
    label: ColumnKind = "category"  # the kind of the target: number under task=regression
    read_by_steps: tuple[str, ...] = ()  # the identifiers that custom feature steps need

    @property
    def inputs(self) -> dict[str, ColumnKind]:
        """The columns that a row needs to be predicted."""
        return {**self.columns, **dict.fromkeys(self.read_by_steps, "identifier")}

    @property
    def subject_columns(self) -> tuple[str, ...]:
        return names_of(self.group) + names_of(self.crossed)

    def withholding(self, names: Collection[str]) -> Self:
        """Return this layout with those of `names` that are features turned into identifiers."""
        moved = {name: kind for name, kind in self.columns.items() if name in names}
        changes = {
            "columns": {name: kind for name, kind in self.columns.items() if name not in moved},
            "identifiers": (*self.identifiers, *moved),
            "withheld": self.withheld | moved,
        }
        return self.model_copy(update=changes)


class Finding(Section):
    """A structure that makes rows depend on each other, as the audit found it."""

    kind: Literal["group", "copies", "order"]
    column: Columns | None = None  # None for near-copies, and for the order of the file
    pattern: str | None = None
    crossed: str | None = None  # a second column of subjects
    radius: float | None = None  # the distance within which rows are near-copies
    by_class: bool = False  # whether the classes follow one another in the order
    is_open: bool = False  # whether it is left to the user to decide if the split must respect it
    reason: str
    scores: tuple[float, float] | None = None  # only in runs of formats 2 and 3

    @property
    def settings(self) -> dict[str, Any]:
        """The settings under which the split respects this structure."""
        found: dict[str, Any]
        if self.kind == "copies":
            return {"data.near_copies": self.radius}
        if self.kind == "group":
            found = {"split": "group", "data.group": self.column, "data.crossed": self.crossed}
            found["data.group_pattern"] = self.pattern
        else:
            found = {"split": "time" if self.column else "tail", "data.time": self.column}
            found["split.by_class"] = self.by_class
        return {key: value for key, value in found.items() if value}


class HeldOutFile(Section):
    """The test file of split=file. In the table, its rows follow those of the training file."""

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
    left_out: tuple[str, ...] = ()  # the file's columns that are not features
    ids: tuple[str, ...] = ()  # the identifiers that a model keeps, to name its training rows
    test_file: HeldOutFile | None = None
    text_labels: bool = False  # whether the file declares its labels as text, as Parquet can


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

    frame: pd.DataFrame  # float64, categorical, text (str) or vector columns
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
        """Switch these features off by making them constant, so settings may still name them.

        A name that matches `GIVEAWAY_WORD` takes only that word out of its column.
        """
        frame = self.features.frame.copy(deep=False)
        for name in names:
            if name not in frame and (named := GIVEAWAY_WORD.fullmatch(name)):
                frame[named["column"]] = without_word(frame[named["column"]], named["word"])
            elif frame[name].dtype == "category":
                frame[name] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), ["any"])
            else:
                frame[name] = 1.0
        return replace(self, features=Features(frame, self.features.days))

    def file_rows(self, positions: np.ndarray) -> np.ndarray:
        """Each row's zero-based place among the data rows of its own file."""
        rows, test_file = self.labels.index.take(positions).to_numpy(), self.source.test_file
        return rows - (positions >= self.source.rows) * test_file.first_row if test_file else rows

    def groups_at(self, positions: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[positions]
