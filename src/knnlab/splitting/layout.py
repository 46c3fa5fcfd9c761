"""Works out a file's layout: its columns' kinds, and what groups or orders its rows."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from knnlab.data.columnar import number_columns
from knnlab.data.format import ColumnKind
from knnlab.data.infer.kinds import counts_time
from knnlab.data.infer.profile import profile_table
from knnlab.data.read.header import UNNAMED, Wanted, name_key
from knnlab.data.table import open_table
from knnlab.errors import UserError, suggest
from knnlab.features.dataset import Finding, Layout, Table, names_of
from knnlab.settings import Columns, DataConfig
from knnlab.splitting.audit import audit
from knnlab.splitting.audit.orders import are_births, clock, runs_in_order
from knnlab.splitting.groups import are_known_in_test_file, subject_codes


def find_layout(path: Path, config: DataConfig, task: str = "classification") -> Layout:
    """Complete the settings from the file's first rows. `audited` settles those set to `auto`."""
    target, file_format, kinds = config.target, config.format, dict(config.columns or {})
    if not kinds or config.other_columns == "infer":
        found = profile_table(path, target, file_format, kinds)
        spellings = {name_key(name): name for name in kinds}
        kinds = {spellings.get(name_key(name), name): kind for name, kind in found.columns.items()}
        target, file_format = found.target, found.file_format
    time = _columns("data.time", config.time, target, kinds)
    group = _columns("data.group", config.group, target, kinds)
    crossed = _columns("data.crossed", config.crossed, target, kinds) if group else None
    if isinstance(time, str) and kinds[time] in ("category", "text", "vector"):
        raise UserError(f"data.time: mark {time!r} as number or time in data.columns.")
    withheld = {}
    # A subject's code is read as text, and is no part of the records that may repeat.
    if isinstance(group, str) and (
        kinds[group] != "category" or group not in (config.columns or ())
    ):
        withheld = {group: kinds[group]} if kinds[group] != "identifier" else {}
        kinds[group] = "identifier"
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
        crossed=crossed,
        withheld=withheld,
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
    layout: Layout, rows: pd.DataFrame, labels: pd.Series, config: DataConfig
) -> tuple[Layout, tuple[Finding, ...]]:
    """Settle `data.group=auto` and `data.time=auto`, and return what the audit found."""
    findings, settled = [], dict[str, object]()
    if config.group == "auto":
        findings = audit(rows, layout.columns, labels)
    elif config.group is None and config.time == "auto":
        findings = [f for f in audit(rows, layout.columns, labels) if f.kind == "order"]
    if config.time == "auto":
        dates = _recording_dates(rows)
        found = [f.column for f in findings if f.kind == "order" and f.column in dates]
        settled["time"] = next(iter([*found, *dates]), None)
    elif config.time and all(finding.kind != "order" for finding in findings):
        findings.append(Finding(kind="order", column=layout.time, reason="data.time names it"))
    for finding in (finding for finding in findings if not finding.is_open):
        if finding.kind == "group":
            layout = grouped_by(layout, finding)
        elif finding.kind == "copies" and not config.near_copies:
            settled["near_copies"] = finding.radius
    return layout.model_copy(update=settled), tuple(findings)


def _recording_dates(frame: pd.DataFrame) -> list[str]:
    """The dates and Unix times that may say when a row was recorded, those in file order first."""
    names = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
    names += [name for name, values in number_columns(frame) if counts_time(name, values)]
    found = {}
    for name in names:
        if order := clock(frame, (str(name),)):
            in_order = runs_in_order(order.times)
            if in_order or not are_births(frame[name], order.times):
                found[str(name)] = in_order
    return sorted(found, key=lambda name: not found[name])


def grouped_by(layout: Layout, finding: Finding) -> Layout:
    """Return the layout with the subjects that the audit found."""
    group = finding.column
    if isinstance(group, str) and layout.columns.get(group) == "number":
        layout = layout.withholding([group])
    changes = {"group": group, "group_pattern": finding.pattern, "crossed": finding.crossed}
    return layout.model_copy(update=changes)


def ungrouped(table: Table) -> Table:
    """The table as `data.group=null data.near_copies=null` reads it."""
    layout, frame = table.source.layout, table.frame.copy(deep=False)
    restored = {
        name: kind for name, kind in layout.withheld.items() if kind not in ("time", "vector")
    }
    for name, kind in restored.items():
        if kind == "number":
            frame[name] = pd.to_numeric(frame[name], errors="coerce").astype(float)
        elif kind == "category":
            frame[name] = frame[name].astype("category")
    changes = dict.fromkeys(["group", "group_pattern", "crossed", "near_copies"]) | {
        "columns": layout.columns | restored,
        "identifiers": tuple(name for name in layout.identifiers if name not in restored),
        "withheld": {},
    }
    return replace(table, frame=frame).under(layout.model_copy(update=changes))


def matched_to_test_file(table: Table) -> Table:
    """Stop grouping by the audit's subjects if a test file holds mostly the same subjects.

    The model will then meet known subjects, and validation should do the same.
    """
    source, layout = table.source, table.source.layout
    others = tuple(finding for finding in source.findings if finding.kind != "group")
    if not (source.test_file and layout.group) or others == source.findings:
        return table
    subjects = subject_codes(table.frame, names_of(layout.group), layout.group_pattern)
    if not are_known_in_test_file(subjects, source.rows):
        return table
    table = ungrouped(replace(table, source=source.model_copy(update={"findings": others})))
    return table.under(table.source.layout.model_copy(update={"near_copies": layout.near_copies}))


def _columns(
    setting: str, asked: Columns | None, target: str, kinds: dict[str, ColumnKind]
) -> Columns | None:
    """Return a setting's columns as the file spells them."""
    if asked is None or asked == "auto":
        return None
    names = tuple(_column(setting, name, target, kinds) for name in names_of(asked))
    return names[0] if len(names) == 1 else names


def _column(setting: str, asked: str, target: str, kinds: dict[str, ColumnKind]) -> str:
    if _same_name(asked, target):
        raise UserError(f"{setting} cannot be the label, {target!r}. Name another column.")
    for name in kinds:
        if _same_name(name, asked):
            return name
    raise UserError(f"{setting}: {asked!r} is not among data.columns. {suggest(asked, kinds)}")


def _same_name(left: str, right: str) -> bool:
    return name_key(left) == name_key(right)
