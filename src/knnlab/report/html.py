"""The comparison as one page that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard
from knnlab.comparison.parameters import short_name
from knnlab.comparison.tables import TextTable, legend
from knnlab.report.answer import Answer
from knnlab.report.canvas import PAGE_DOTS_PER_INCH, PHONE_INCHES
from knnlab.report.explanation import Explained
from knnlab.report.score_words import measure

_PIXELS_PER_INCH = 96  # in a browser


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    @property
    def width(self) -> int:
        """The width in a browser at which its text has its true size."""
        dots = int.from_bytes(self.png[16:20])  # where a PNG's header has the width
        return dots * _PIXELS_PER_INCH // PAGE_DOTS_PER_INCH

    @property
    def wide(self) -> bool:
        return self.width > PHONE_INCHES * _PIXELS_PER_INCH

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


@dataclass
class Evidence:
    """One section's content. Its notes also say what is left out, and why."""

    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    classes: Sequence[Mapping[Any, Any]] = ()  # label, rows, precision and recall
    bars: Sequence[tuple[str, str, float]] = ()  # name, value, and length from 0 to 1
    columns: Sequence[Sequence[str]] = ()  # of a table, each with its heading
    points: Sequence[str] = ()  # a list, which comes last
    explained: Sequence[Explained] = ()


@dataclass(frozen=True)
class BoardPart:
    """What the page shows of one leaderboard."""

    table: TextTable
    board: Leaderboard
    flaws: Sequence[str]
    commands: Sequence[Sequence[str]]  # for each line of the table, those that repeat its runs
    curves: Evidence


@dataclass(frozen=True)
class DataPart:
    """What the page shows of one set of rows."""

    data: DataLeaderboards
    answer: Answer | None  # None if every run is set apart
    commands: Mapping[str, Sequence[str]]  # by what they do
    boards: Sequence[BoardPart]  # the first gives the answer
    sections: Mapping[str, Evidence]  # by heading
    across: TextTable | None


def render(
    experiment: str, objective: str, parts: Sequence[DataPart], elsewhere: str, with_rows: bool
) -> str:
    """Return the page's HTML. `elsewhere` says which runs the report leaves out."""
    templates = Environment(
        loader=PackageLoader("knnlab.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["short_name"] = short_name
    return templates.get_template("page.html.jinja").render(
        experiment=experiment,
        measure=measure(objective),
        parts=parts,
        legend=legend([part.data for part in parts]),
        elsewhere=elsewhere,
        with_rows=with_rows,
        today=date.today(),
    )
