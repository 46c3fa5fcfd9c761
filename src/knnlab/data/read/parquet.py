"""Read a Parquet file, or a folder of them, in batches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.data.read.input_file import InputFile, table_files
from knnlab.data.read.raw import Chunk, RawTable, as_text, check_width, is_number_list
from knnlab.errors import UserError
from knnlab.progress import progress

_CHUNK_CELLS = 2_000_000
_TEXT = (pa.string(), pa.large_string())
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _File:
    """One file of the table, with the columns that it does not store."""

    source: InputFile
    schema: pa.Schema
    rows: int
    unstored: dict[str, range | str | None]
    """A named pandas RangeIndex, and the values in folder names such as `year=2024`."""

    @cached_property
    def periods(self) -> dict[str, str]:
        """The pandas type, such as `period[M]`, of each column that stores periods as counts."""
        columns = (self.schema.pandas_metadata or {}).get("columns", ())
        types = {column.get("field_name"): str(column.get("numpy_type")) for column in columns}
        return {name: kind for name, kind in types.items() if kind.startswith("period[")}

    @property
    def names(self) -> list[str]:
        return [*self.schema.names, *self.unstored]

    def column(self, name: str, batch: pa.RecordBatch, first_row: int) -> pa.Array:
        if name in self.periods:
            return _period_starts(batch[name], self.periods[name])
        if name not in self.unstored:
            return _plain(batch[name])
        if isinstance(value := self.unstored[name], range):
            return pa.array(value[first_row : first_row + len(batch)], pa.int64())
        return pa.repeat(pa.scalar(value, pa.string()), len(batch))


def open_parquet(source: InputFile) -> RawTable:
    files = _describe_folder(source) if source.path.is_dir() else [_describe(source, {})]
    names = files[0].names
    check_width(source.name, len(names))
    # Where the files store a column under different types, text is what they have in common.
    fields = {(field.name, field.type) for file in files for field in file.schema}
    mixed = {name for name, types in Counter(name for name, _ in fields).items() if types > 1}

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        chosen = [names[position] for position in positions]
        rows, line = max(1, _CHUNK_CELLS // max(1, len(chosen))), 1
        with progress(f"Reading {source.path.name}", sum(file.rows for file in files)) as advance:
            for file in files:
                stored, start = [name for name in chosen if name not in file.unstored], line
                with _load(file.source) as content:
                    for batch in content.iter_batches(rows, columns=stored, use_threads=False):
                        columns = [file.column(name, batch, line - start) for name in chosen]
                        columns = [
                            as_text(cells) if name in mixed else cells
                            for name, cells in zip(chosen, columns, strict=True)
                        ]
                        yield Chunk(columns, np.arange(line, line + len(batch)))
                        line += len(batch)
                        advance(len(batch))

    texts = {name for name, kind in fields if kind in _TEXT} - mixed
    positions = {position for position, name in enumerate(names) if name in texts}
    return RawTable(source.name, [name.strip() for name in names], chunks, text_columns=positions)


def stores_text(path: Path, column: str) -> bool:
    """Whether this is a Parquet table that declares the column as text, even if it holds digits."""
    try:
        schema = pq.read_schema(next(iter(table_files(path))))
    except (pa.ArrowException, OSError):  # another format
        return False
    kinds = [field.type for field in schema if field.name.strip() == column]
    return any(getattr(kind, "value_type", kind) in _TEXT for kind in kinds)


def _describe_folder(folder: InputFile) -> list[_File]:
    if (folder.path / "_delta_log").exists():
        raise UserError(
            f"{folder.name} is a Delta table, whose files may hold deleted rows. "
            "Export it as plain Parquet."
        )
    files = []
    for path in table_files(folder.path):
        pairs = (
            part.split("=", 1) for part in path.relative_to(folder.path).parts[:-1] if "=" in part
        )
        keys = {unquote(k): None if v == _MISSING_PARTITION else unquote(v) for k, v in pairs}
        files.append(_describe(InputFile(path), keys))
        if differing := set(files[0].names) ^ set(files[-1].names):
            raise UserError(
                f"Only one of {files[0].source.name} and {path} has the column {min(differing)!r}. "
                "A folder must hold the parts of one table."
            )
    if not files:
        raise UserError(f"{folder.name} is a folder without Parquet files. Name the table's file.")
    return files


def _describe(source: InputFile, partition: dict[str, str | None]) -> _File:
    with _load(source) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        source.check_unpacked(sum(group.total_byte_size for group in groups))
    unstored: dict[str, range | str | None] = dict(partition)
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None and not partition:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == rows:  # A filtered table keeps the metadata of the whole.
                unstored[str(index["name"])] = values
    return _File(source, schema, rows, {k: v for k, v in unstored.items() if k not in schema.names})


@contextmanager
def _load(source: InputFile) -> Iterator[pq.ParquetFile]:
    with source.open() as (stream, _):
        try:
            # In nanoseconds, the default, dates after 2262 wrap around.
            yield pq.ParquetFile(stream, pre_buffer=False, coerce_int96_timestamp_unit="us")
        except (pa.ArrowException, OSError) as error:
            raise UserError(
                f"{source.name} is a damaged or truncated Parquet file, or none at all ({error}). "
                "Download or save it again. A folder may hold only Parquet files."
            ) from error


def _period_starts(cells: pa.Array, pandas_type: str) -> pa.Array:
    counts = cells.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    periods = pd.arrays.PeriodArray(counts, dtype=pd.PeriodDtype(pandas_type))
    return pa.array(periods.to_timestamp().to_numpy(), from_pandas=True)


def _plain(cells: pa.Array) -> pa.Array:
    """Keep numbers, their lists, timestamps and truths. Durations become seconds, the rest text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kept = (pa.types.is_integer, pa.types.is_float64, pa.types.is_timestamp, pa.types.is_boolean)
    if any(is_kept(cells.type) for is_kept in (*kept, is_number_list)):
        return cells
    if pa.types.is_duration(cells.type):
        seconds = cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        return pa.array(seconds, from_pandas=True)
    if pa.types.is_floating(cells.type):  # By way of text, a float32 0.1 stays 0.1.
        return cells.cast(pa.string()).cast(pa.float64())
    try:
        return cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # other lists, records and raw bytes
        return pa.array([None if v is None else str(v) for v in cells.to_pylist()], pa.string())
