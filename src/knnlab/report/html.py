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
from knnlab.report.explanation import Explained


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    wide: bool = False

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
    answer: Answer
    commands: Mapping[str, Sequence[str]]  # by what they do
    boards: Sequence[BoardPart]  # the first gives the answer
    sections: Mapping[str, Evidence]  # by heading
    across: TextTable | None


def render(experiment: str, parts: Sequence[DataPart], elsewhere: str, with_rows: bool) -> str:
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
        parts=parts,
        legend=legend([part.data for part in parts]),
        elsewhere=elsewhere,
        with_rows=with_rows,
        today=date.today(),
    )
