"""The comparison as one page that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard
from knnlab.comparison.settings import short_name
from knnlab.comparison.tables import TextTable


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


@dataclass(frozen=True)
class BoardPart:
    table: TextTable
    board: Leaderboard
    commands: Sequence[Sequence[str]]  # for each line, those of its runs
    pictures: Sequence[Picture]
    classes: Sequence[Mapping[str, Any]]  # the best run's label, rows, precision and recall


@dataclass(frozen=True)
class DataPart:
    data: DataLeaderboards
    boards: Sequence[BoardPart]
    across: TextTable | None
    pictures: Sequence[Picture]
    why_no_pictures: str


def render(experiment: str, objective: str, parts: Sequence[DataPart], legend: list[str]) -> str:
    templates = Environment(
        loader=PackageLoader("knnlab.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["short_name"] = short_name
    return templates.get_template("page.html.jinja").render(
        experiment=experiment, objective=objective, parts=parts, legend=legend, today=date.today()
    )
