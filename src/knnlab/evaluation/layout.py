"""Works out a file's layout: its columns' kinds, and which one orders or groups the rows."""

from dataclasses import replace
from pathlib import Path

from knnlab.config.schema import DataConfig
from knnlab.data.format import ColumnKind
from knnlab.data.infer.profile import TableProfile, profile_table
from knnlab.data.read.header import name_key
from knnlab.errors import UserError, suggest
from knnlab.features.dataset import Layout


def _profile(path: Path, config: DataConfig) -> TableProfile:
    """What the settings say and the file adds. Listed columns keep their listed spelling."""
    listed = config.columns or {}
    only_listed = bool(listed) and config.other_columns == "ignore"
    stated = TableProfile(config.target, listed, {}, config.format, None, None)
    if only_listed and "auto" not in (config.time, config.group):
        return stated
    found = profile_table(path, config.target, config.format, listed, only_given=only_listed)
    spellings = {name_key(name): name for name in listed}
    names = {name: spellings.get(name_key(name), name) for name in found.columns}
    columns = {names[name]: kind for name, kind in found.columns.items()}
    return replace(
        stated if only_listed else replace(found, columns=columns),
        group=found.group and names[found.group],
        order=found.order and names[found.order],
    )


def find_layout(path: Path, config: DataConfig) -> Layout:
    profile = _profile(path, config)
    target, kinds = profile.target, dict(profile.columns)
    time = _column("data.time", config.time, profile.order, target, kinds)
    group = _column("data.group", config.group, profile.group, target, kinds)
    if group:
        kinds[group] = "identifier"
    if time and kinds[time] not in ("number", "time"):
        raise UserError(f"data.time: mark {time!r} as number or time in data.columns.")
    columns = {name: kind for name, kind in kinds.items() if kind != "identifier"}
    if any(_same_name(name, target) for name in columns):
        raise UserError(
            f"{target!r} is the label, so it cannot be a feature: the score would be a leak. "
            "Remove it from data.columns, or mark it as identifier there."
        )
    numbers = [name for name, kind in columns.items() if kind == "number"]
    for name in config.window or ():
        if name not in numbers:
            raise UserError(f"data.window: {name!r} is no number column. {suggest(name, numbers)}")
    identifiers = [name for name in kinds if name not in columns and not _same_name(name, target)]
    return Layout(
        target=target,
        columns=columns,
        identifiers=tuple(identifiers),
        format=profile.file_format,
        time=time,
        time_unit=config.time_unit,
        group=group,
    )


def _column(
    setting: str, asked: str | None, found: str | None, target: str, kinds: dict[str, ColumnKind]
) -> str | None:
    if asked is None or asked == "auto":
        return found if asked else None
    if _same_name(asked, target):
        raise UserError(f"{setting} cannot be the label, {target!r}. Name another column.")
    for name in kinds:
        if _same_name(name, asked):
            return name
    raise UserError(f"{setting}: {asked!r} is not among data.columns. {suggest(asked, kinds)}")


def _same_name(left: str, right: str) -> bool:
    return name_key(left) == name_key(right)
