"""Reads the rows to predict: the model's columns, the label if it is there, and the ids."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.read.header import UNNAMED, Wanted, name_key
from knnlab.data.table import iter_table, open_table, parse_frame, read_table
from knnlab.errors import UserError
from knnlab.features.source import Layout


def file_rows(
    path: Path, layout: Layout, file_format: FileFormat, *, whole: bool
) -> Iterator[pd.DataFrame]:
    """Yield the file in chunks, or `whole`. No window applies: every row gets an answer."""
    target = layout.target
    wanted = Wanted([*layout.columns, *layout.identifiers, target], target)
    header = open_table(path, wanted, file_format, labelled=False).header
    columns, label = _with_ids(layout, header), layout.label
    if whole:
        yield read_table(path, columns, file_format, target=target, label=label, optional=[target])
    else:
        yield from iter_table(
            path, columns, file_format, target=target, label=label, optional=[target]
        )


def typed_rows(
    rows: Sequence[Mapping[str, str]], layout: Layout, file_format: FileFormat
) -> pd.DataFrame:
    names = list(rows[0])
    for row in rows[1:]:
        if differing := set(row) ^ set(names):
            raise UserError(f"Only some of the rows give {min(differing)!r}. Give it in each.")
    columns = _with_ids(layout, names)
    if name_key(layout.target) in map(name_key, names):
        columns[layout.target] = layout.label
    return parse_frame(pd.DataFrame(rows, dtype=object), columns, file_format)


def _with_ids(layout: Layout, header: Sequence[str]) -> dict[str, ColumnKind]:
    """Return the columns to read: the model's inputs, and every other named column as an id."""
    counts = Counter(map(name_key, header))
    used = {name_key(name) for name in (*layout.columns, layout.target)}
    others = [name for name in header if not name.startswith(UNNAMED)]
    ids: dict[str, str] = {}
    for name in (*layout.identifiers, *others):
        key = name_key(name)
        if counts[key] == 1 and key not in used:
            ids.setdefault(key, name)
    columns: dict[str, ColumnKind] = dict.fromkeys(ids.values(), "identifier")
    return columns | layout.inputs
