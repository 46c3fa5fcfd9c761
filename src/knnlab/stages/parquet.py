"""Parquet between the stages, read a column at a time so that big tables fit in memory."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.progress import progress

ROW = "__row__"
_METADATA_KEY = b"knnlab"
_GROUP_ROWS = 2_000_000


def write_columns(columns: Mapping[str, Any], metadata: Mapping[str, Any], path: Path) -> None:
    table = pa.table(dict(columns), metadata={_METADATA_KEY: json.dumps(metadata)})
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        pq.ParquetWriter(path, table.schema) as writer,
        progress(f"Writing {path.name}", len(table)) as advance,
    ):
        for start in range(0, len(table), _GROUP_ROWS):
            writer.write_table(group := table.slice(start, _GROUP_ROWS))
            advance(len(group))


def read_metadata(path: Path) -> dict[str, Any]:
    return json.loads(pq.read_schema(path).metadata[_METADATA_KEY])


def read_columns(path: Path) -> dict[str, Any]:
    """Each column as a NumPy or pandas array, with categories sorted."""
    columns = {}
    with (
        pq.ParquetFile(path) as file,
        progress(f"Reading {path.name}", len(file.schema)) as advance,
    ):
        for name in file.schema_arrow.names:
            columns[name] = _array(file.read([name]).column(0))
            pa.default_memory_pool().release_unused()
            advance(1)
    return columns


def _array(column: pa.ChunkedArray) -> Any:
    if pa.types.is_dictionary(column.type):
        values = column.to_pandas().array
        return values.reorder_categories(values.categories.sort_values())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return column.to_pandas().array
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks])


def as_columns(frame: pd.DataFrame) -> dict[str, Any]:
    return {ROW: frame.index.to_numpy(np.int64)} | {str(name): c for name, c in frame.items()}


def as_frame(columns: dict[str, Any]) -> pd.DataFrame:
    index = pd.Index(columns.pop(ROW), copy=False)
    return pd.DataFrame(columns, index=index, copy=False)
