"""The overrides given to `knnlab new`, which win over its guesses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from knnlab.commands.new.section import Choice
from knnlab.config.experiments import GROUPS
from knnlab.config.overrides import from_shell, parse
from knnlab.data.format import ColumnKind
from knnlab.data.infer.profile import GIVEN
from knnlab.errors import UserError, suggest
from knnlab.project import Project

_COLUMN = "data.columns."
_ELSEWHERE = {
    "data.path": "Use --data.",
    "data.target": "Use --target.",
    "data.columns": "Set one column at a time: data.columns.NAME=category.",
    **dict.fromkeys(
        ("experiment", "file_from", "hydra", "data.name", "features.custom"),
        "Set it in the project once that is made.",
    ),
}


@dataclass(frozen=True)
class ProjectRequest:
    columns: dict[str, ColumnKind]
    settings: dict[str, Choice]


def read_request(overrides: Sequence[str]) -> ProjectRequest:
    columns: dict[str, ColumnKind] = {}
    settings: dict[str, Choice] = {}
    for line in overrides:
        for key, value in _settings(line):
            if key.startswith(_COLUMN):
                name = key.removeprefix(_COLUMN)
                columns[name] = _kind(name, str(value))
            else:
                settings[key] = Choice(value, GIVEN)
    return ProjectRequest(columns, settings)


def _kind(name: str, kind: str) -> ColumnKind:
    if kind not in get_args(ColumnKind):
        raise UserError(
            f"Column {name!r} cannot be {kind!r}. {suggest(kind, get_args(ColumnKind))}"
        )
    return cast(ColumnKind, kind)


def _settings(line: str) -> Iterator[tuple[str, Any]]:
    override = parse(*from_shell([line], Project(Path.cwd())))
    key = override.key_or_group
    if override.is_delete() or override.is_sweep_override():
        raise UserError(f"{line} must give one value. Write a list in brackets: key=[a,b].")
    value = override.value()
    if key == "data.format" and isinstance(value, dict):
        yield from ((f"{key}.{name}", inner) for name, inner in value.items())
        return
    key = f"{key}.name" if key in GROUPS else key
    if fix := _ELSEWHERE.get(key) or _ELSEWHERE.get(key.split(".")[0]):
        raise UserError(f"`knnlab new` does not take {line}. {fix}")
    yield key, value
