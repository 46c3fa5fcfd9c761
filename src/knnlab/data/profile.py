"""Work out what each column of a table holds."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.table import _read_text


@dataclass(frozen=True)
class TableProfile:
    target: str
    columns: dict[str, ColumnKind]
    reasons: dict[str, str]
    file_format: FileFormat
    group: str | None
    order: str | None


def profile_table(path: Path | str, target: str, file_format: FileFormat) -> TableProfile:
    text = _read_text(path, file_format).drop(columns=target)
    columns: dict[str, ColumnKind] = {
        name: "number" if pd.to_numeric(cells, errors="coerce").count() else "category"
        for name, cells in text.items()
    }
    return TableProfile(target, columns, dict(columns), file_format, None, None)
