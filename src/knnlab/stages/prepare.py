"""Stage 1: read the file, keep the labelled rows that `data.window` allows, and audit them."""

from pathlib import Path

import numpy as np
import pandas as pd

from knnlab.config.identity import file_hash
from knnlab.data.format import ColumnKind
from knnlab.data.labels import check_labels
from knnlab.data.read.parquet import stores_text
from knnlab.data.row_ids import choose_ids, compact
from knnlab.data.table import read_table, with_test_rows
from knnlab.errors import UserError
from knnlab.features.dataset import HeldOutFile, Layout, Source, Table, names_of
from knnlab.settings import DataConfig, Names
from knnlab.splitting.layout import (
    audited,
    find_layout,
    left_out,
    matched_to_test_file,
    named_columns,
)


def prepare(
    path: Path,
    config: DataConfig,
    sha256: str,
    test_path: Path | None = None,
    steps: Names = (),
    task: str = "classification",
) -> Table:
    """Read the file at `path`, whose content has the hash `sha256`, into typed columns.

    The rows of `test_path` follow its own. All identifiers are kept if there are custom
    `steps`, and otherwise those that name the rows or that the split needs.
    """
    layout = find_layout(path, config, task)
    reads_all = steps or config.ids != () or "auto" in (config.group, config.time)
    ids = [name for name in layout.identifiers if reads_all or name in _splitting(layout)]
    kinds: dict[str, ColumnKind] = {**layout.columns, **dict.fromkeys(ids, "identifier")}
    frame = read_table(
        path,
        kinds,
        layout.format,
        target=layout.target,
        label=layout.label,
        window=config.window,
    )
    header = named_columns(path, layout, config)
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
    rows, labels = frame.drop(columns=layout.target), frame[layout.target]
    layout, findings = audited(layout, rows, labels, config)
    test_file = None
    if test_path:
        test_file = HeldOutFile(sha256=file_hash(test_path), first_row=frame.index[-1] + 1)
        frame = with_test_rows(frame, test_path, kinds, layout.format, layout.target, config.window)
    source = Source(
        sha256=sha256,
        rows=len(rows),
        unlabelled_rows=unlabelled,
        layout=layout,
        notes=tuple(notes),
        findings=findings,
        left_out=left_out(header, layout),
        ids=choose_ids(rows[ids], config.ids, names_of(layout.group)),
        test_file=test_file,
        text_labels=stores_text(path, layout.target),
    )
    needed = _splitting(layout).union(*(names_of(finding.column) for finding in findings))
    unused = [] if steps else [name for name in ids if name not in needed]
    only_shown = {name: compact(frame[name]) for name in source.ids if name in unused}
    frame = frame.drop(columns=unused)
    for name, cells in only_shown.items():
        frame[name] = cells
    return matched_to_test_file(Table(frame, source))


def _splitting(layout: Layout) -> set[str]:
    return {*layout.subject_columns, *names_of(layout.time)}


def _without_rare_classes(frame: pd.DataFrame, target: str, fewest: int) -> pd.DataFrame:
    codes = frame[target].array.codes
    common = np.bincount(codes) >= fewest
    if common.sum() < 2:
        raise UserError(f"Fewer than two classes have {fewest} rows. Lower data.min_class_rows.")
    return frame[common[codes]]
