"""Works out a file's layout: its columns' kinds, and what groups or orders its rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from knnlab.config.schema import DataConfig
from knnlab.data.blocks import number_columns
from knnlab.data.format import ColumnKind
from knnlab.data.infer.kinds import counts_time
from knnlab.data.infer.profile import profile_table
from knnlab.data.read.header import UNNAMED, Wanted, name_key
from knnlab.data.table import open_table
from knnlab.errors import UserError, suggest
from knnlab.evaluation.audit import audit, examine
from knnlab.evaluation.audit.candidates import event_columns
from knnlab.features.source import Finding, Layout


def find_layout(path: Path, config: DataConfig, task: str = "classification") -> Layout:
    """Return what the settings say and the file's first rows add; `auto` is left to `audited`."""
    target, file_format, kinds = config.target, config.format, dict(config.columns or {})
    if not kinds or config.other_columns == "infer":
        found = profile_table(path, target, file_format, kinds)
        spellings = {name_key(name): name for name in kinds}
        kinds = {spellings.get(name_key(name), name): kind for name, kind in found.columns.items()}
        target, file_format = found.target, found.file_format
    time = _column("data.time", config.time, target, kinds)
    group = _column("data.group", config.group, target, kinds)
    # A category stays a feature, for the groups that a model in use has seen before.
    if group and (kinds[group] != "category" or group not in (config.columns or ())):
        kinds[group] = "identifier"
    if time and kinds[time] not in ("number", "time"):
        raise UserError(f"data.time: mark {time!r} as number or time in data.columns.")
    columns = {name: kind for name, kind in kinds.items() if kind != "identifier"}
    if name_key(target) in map(name_key, columns):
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
        label="number" if task == "regression" else "category",
        columns=columns,
        identifiers=tuple(identifiers),
        format=file_format,
        time=time,
        time_unit=config.time_unit,
        group=group,
        group_pattern=config.group_pattern if group else None,
        near_copies=config.near_copies,
    )


def named_columns(path: Path, layout: Layout, config: DataConfig) -> list[str]:
    """Return the names in the file's header. It is opened only if the layout may lack some."""
    header = [*layout.columns, layout.target, *layout.identifiers]
    if config.other_columns == "ignore":
        wanted = Wanted([*layout.columns, layout.target], layout.target)
        header = open_table(path, wanted, layout.format, labelled=True).header
    return [name for name in header if not name.startswith(UNNAMED)]


def left_out(header: list[str], layout: Layout) -> tuple[str, ...]:
    """Return the columns that are neither features nor the label."""
    keys = set(map(name_key, (*layout.columns, layout.target)))
    return tuple(name for name in header if name_key(name) not in keys)


def audited(
    layout: Layout, rows: pd.DataFrame, classes: np.ndarray, config: DataConfig
) -> tuple[Layout, tuple[Finding, ...]]:
    """Settle `data.group=auto` and `data.time=auto` by the audit, and return what it found."""
    findings: dict[str, Finding] = {}
    settled: dict[str, object] = {}
    if "auto" in (config.group, config.time):
        clocks = [name for name, values in number_columns(rows) if counts_time(name, values)]
        findings = {f.kind: f for f in audit(rows, layout.columns, classes, clocks)}
        if config.time == "auto":
            events = event_columns(rows, clocks)
            found = findings["order"].column if "order" in findings else None
            settled["time"] = found if found in events else next(iter(events), None)
    group, copies = findings.pop("group", None), findings.pop("copies", None)
    if config.group != "auto":
        copies = None
        group = examine(rows, layout, classes) if layout.group else None
    elif group:
        settled |= {"group": group.column, "group_pattern": group.pattern}
        if layout.columns.get(group.column or "") == "number" and group.column not in (
            *(config.window or ()),
            settled.get("time", layout.time),
        ):
            settled["columns"] = {n: k for n, k in layout.columns.items() if n != group.column}
            settled["identifiers"] = (*layout.identifiers, group.column)
    if copies and not config.near_copies:
        settled["near_copies"] = copies.radius
    return layout.model_copy(update=settled), (*filter(None, (group, copies)), *findings.values())


def _column(
    setting: str, asked: str | None, target: str, kinds: dict[str, ColumnKind]
) -> str | None:
    if asked is None or asked == "auto":
        return None
    if _same_name(asked, target):
        raise UserError(f"{setting} cannot be the label, {target!r}. Name another column.")
    for name in kinds:
        if _same_name(name, asked):
            return name
    raise UserError(f"{setting}: {asked!r} is not among data.columns. {suggest(asked, kinds)}")


def _same_name(left: str, right: str) -> bool:
    return name_key(left) == name_key(right)
