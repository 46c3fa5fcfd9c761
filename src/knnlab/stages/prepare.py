"""Stage 1: read the file, keep the labelled rows inside the window, and audit them."""

from pathlib import Path

import numpy as np
import pandas as pd

from knnlab.config.schema import DataConfig
from knnlab.data.format import ColumnKind
from knnlab.data.labels import check_labels
from knnlab.data.table import read_table
from knnlab.errors import UserError
from knnlab.evaluation.layout import audited, find_layout, left_out
from knnlab.features.dataset import Source, Table


def prepare(path: Path, config: DataConfig, sha256: str) -> Table:
    """Read the file at `path`, whose content has the hash `sha256`, into typed columns."""
    layout = find_layout(path, config)
    ids = [name for name in layout.identifiers if config.group == "auto" or name == layout.group]
    kinds: dict[str, ColumnKind] = {**layout.columns, **dict.fromkeys(ids, "identifier")}
    frame = read_table(path, kinds, layout.format, target=layout.target, window=config.window)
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
    layout, findings = audited(layout, rows, labels.array.codes, config)
    source = Source(
        sha256=sha256,
        rows=len(frame),
        unlabelled_rows=unlabelled,
        layout=layout,
        notes=tuple(notes),
        findings=findings,
        left_out=left_out(path, layout),
    )
    kept = dict.fromkeys([*layout.columns, layout.group or layout.target, layout.target])
    return Table(frame[list(kept)], source)


def _without_rare_classes(frame: pd.DataFrame, target: str, fewest: int) -> pd.DataFrame:
    codes = frame[target].array.codes
    common = np.bincount(codes) >= fewest
    if common.sum() < 2:
        raise UserError(f"Fewer than two classes have {fewest} rows. Lower data.min_class_rows.")
    return frame[common[codes]]
