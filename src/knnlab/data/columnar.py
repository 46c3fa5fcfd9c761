"""Tables column by column, in memory and in knnlab's own Parquet files, so that big ones fit."""

import json
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.data.vectors import VECTOR
from knnlab.progress import progress

ROW = "__row__"
_METADATA_KEY = b"knnlab"
_GROUP_ROWS = 4_000_000  # large, because each row group stores all of a column's categories
_BATCH_ROWS = 262_144
_MAX_READERS = 4
_WIDE_COLUMNS = 100  # pandas slows down, and warns, if more columns than this are stored apart
_BLOCK_CELLS = 2**24  # what one thread reads at a time


def write_columns(columns: Mapping[str, Any], metadata: Mapping[str, Any], path: Path) -> None:
    table = pa.table(dict(columns), metadata={_METADATA_KEY: json.dumps(metadata)})
    counters = [field.name for field in table.schema if pa.types.is_int64(field.type)]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_in_groups(
        table,
        path,
        _GROUP_ROWS,
        use_dictionary=[name for name in table.schema.names if name not in counters],
        column_encoding=dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        compression="none",  # dictionaries and deltas leave little to compress
    )


def write_in_groups(table: pa.Table, path: Path, rows: int, **options: Any) -> None:
    with (
        pq.ParquetWriter(path, table.schema, write_statistics=False, **options) as writer,
        progress(f"Writing {path.name}", len(table)) as advance,
    ):
        for start in range(0, len(table), rows):
            writer.write_table(group := table.slice(start, rows), rows)
            advance(len(group))


def read_metadata(path: Path) -> dict[str, Any]:
    return json.loads(pq.read_schema(path).metadata[_METADATA_KEY])


def read_columns(path: Path, only: Collection[str] | None = None) -> dict[str, Any]:
    """Each column, or `only` these, as a NumPy or pandas array, with categories sorted."""
    with pq.ParquetFile(path) as file:
        fields = [field for field in file.schema_arrow if only is None or field.name in only]
        read, rows = partial(_read_block, path, file.metadata), file.metadata.num_rows
    width = max(1, _BLOCK_CELLS // max(rows, 1))
    columns: dict[str, Any] = {}
    blocks = [fields[first : first + width] for first in range(0, len(fields), width)]
    with (
        ThreadPoolExecutor(min(pa.cpu_count(), _MAX_READERS)) as pool,
        progress(f"Reading {path.name}", len(fields)) as advance,
    ):
        for block in pool.map(read, blocks):
            columns |= block
            advance(len(block))
    pa.default_memory_pool().release_unused()
    return {field.name: columns[field.name] for field in fields}


def _read_block(path: Path, metadata: pq.FileMetaData, fields: list[pa.Field]) -> dict[str, Any]:
    plain = [field for field in fields if pa.types.is_primitive(field.type)]
    columns = {f.name: np.empty(metadata.num_rows, f.type.to_pandas_dtype()) for f in plain}
    texts = [field.name for field in fields if field.name not in columns]
    with pq.ParquetFile(path, metadata=metadata, pre_buffer=False) as file:
        # Batch by batch into their final place, so that no column is ever held twice.
        start = 0
        for batch in file.iter_batches(_BATCH_ROWS, columns=list(columns), use_threads=False):
            for name, values in columns.items():
                values[start : start + len(batch)] = batch[name].to_numpy(zero_copy_only=False)
            start += len(batch)
        table = file.read(texts, use_threads=False)
    return columns | {name: to_pandas(table[name]) for name in texts}


def to_pandas(cells: pa.ChunkedArray) -> pd.api.extensions.ExtensionArray:
    """Convert a column of text or vectors. Dictionary-encoded text becomes sorted categories."""
    # Given any mapper, Arrow makes a Python object of each text, which takes 200 bytes a row.
    mapper = pd.ArrowDtype if cells.type == VECTOR.pyarrow_dtype else None
    values = cells.to_pandas(types_mapper=mapper).array
    if isinstance(values, pd.Categorical):
        return values.reorder_categories(values.categories.astype("str").sort_values())
    return values


def as_columns(frame: pd.DataFrame) -> dict[str, Any]:
    """Return the frame's columns. An index other than 0, 1, 2… comes first, as the column ROW."""
    columns = dict(frame.items())
    counts_rows = frame.index.equals(pd.RangeIndex(len(frame)))
    return columns if counts_rows else {ROW: frame.index.to_numpy(np.int64)} | columns


def as_frame(columns: dict[str, Any], rows: int = 0) -> pd.DataFrame:
    """Undo `as_columns`. Without any column, the number of `rows` is needed."""
    rows = rows or len(next(iter(columns.values())))
    index = pd.Index(columns.pop(ROW), copy=False) if ROW in columns else pd.RangeIndex(rows)
    return frame_of(columns, index)


def frame_of(columns: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    """Make a frame of these arrays. Only a wide table's are copied, into one block of memory."""
    return pd.DataFrame(columns, index, copy=len(columns) > _WIDE_COLUMNS)


def number_columns(frame: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each number column's name and read-only values."""
    for name, column in frame.items():
        if column.dtype.kind == "f":
            yield str(name), column.to_numpy(np.float64)
