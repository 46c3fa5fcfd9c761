"""What is known of a data file, apart from its rows. Needs no pandas."""

from typing import Literal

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
