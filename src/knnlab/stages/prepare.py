"""Stage 1: read the file, check it, and keep the labelled rows inside the window."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from knnlab.config.schema import DataConfig
from knnlab.data.columnar import as_columns, as_frame, read_columns, read_metadata, write_columns
from knnlab.data.format import ColumnKind
from knnlab.data.infer.profile import TableProfile, profile_table
from knnlab.data.labels import check_labels
from knnlab.data.read.header import name_key
from knnlab.data.table import read_table
from knnlab.errors import UserError, suggest
from knnlab.evaluation.leaks import refuse_renamed_label
from knnlab.features.dataset import Layout, Source, Table


def prepare(path: Path, config: DataConfig, sha256: str, key: str) -> Table:
    layout = _layout(path, config)
    subjects: dict[str, ColumnKind] = {layout.group: "identifier"} if layout.group else {}
    frame = read_table(
        path, layout.columns | subjects, layout.format, target=layout.target, window=config.window
    )
    notes = check_labels(frame[layout.target])
    unlabelled = int(frame[layout.target].isna().sum())
    if unlabelled:
        frame = frame[frame[layout.target].notna()]
        notes.append(f"{unlabelled:,} rows have no label and are left out.")
    if config.drop_rare_before_split:
        frame = _without_rare_classes(frame, layout.target, config.min_class_rows)
    if unlabelled or config.drop_rare_before_split or config.window:
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.remove_unused_categories()
    if (
        config.group == "auto"
        and layout.group
        and renames_label(frame, layout.group, layout.target)
    ):
        layout = layout.model_copy(update={"group": None})  # It would split off whole classes.
    source = Source(
        sha256=sha256,
        rows=len(frame),
        unlabelled_rows=unlabelled,
        layout=layout,
        notes=tuple(notes),
    )
    return Table(frame, source, key)


def renames_label(
    frame: pd.DataFrame, name: str, target: str, rows: np.ndarray | None = None
) -> bool:
    try:
        refuse_renamed_label(
            frame[[name]], frame[target], np.arange(len(frame)) if rows is None else rows
        )
    except UserError:
        return True
    return False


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


def _layout(path: Path, config: DataConfig) -> Layout:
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


def _without_rare_classes(frame: pd.DataFrame, target: str, fewest: int) -> pd.DataFrame:
    codes = frame[target].array.codes
    common = np.bincount(codes) >= fewest
    if common.sum() < 2:
        raise UserError(f"Fewer than two classes have {fewest} rows. Lower data.min_class_rows.")
    return frame[common[codes]]


def write_prepared(table: Table, path: Path) -> None:
    metadata = {"key": table.key, "source": table.source.model_dump(mode="json")}
    write_columns(as_columns(table.frame), metadata, path)


def read_prepared(path: Path) -> Table:
    metadata = read_metadata(path)
    return Table(as_frame(read_columns(path)), Source(**metadata["source"]), metadata["key"])
