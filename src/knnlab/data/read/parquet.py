"""Read a Parquet file in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.data.limits import check_unpacked, check_width
from knnlab.data.read.raw import Chunk, RawTable
from knnlab.data.read.source import InputFile
from knnlab.errors import UserError
from knnlab.progress import progress

_CHUNK_CELLS = 2_000_000


def open_parquet(source: InputFile) -> RawTable:
    with _load(source) as file:
        names = file.schema_arrow.names
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
    check_width(source.name, len(names))
    check_unpacked(source.name, unpacked, source.size)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        chosen = [names[position] for position in positions]
        rows, line = max(1, _CHUNK_CELLS // max(1, len(chosen))), 1
        with (
            _load(source) as file,
            progress(f"Reading {source.path.name}", file.metadata.num_rows) as advance,
        ):
            for batch in file.iter_batches(rows, columns=chosen, use_threads=False):
                columns = [_plain(batch[name]) for name in chosen]
                yield Chunk(columns, np.arange(line, line + batch.num_rows))
                line += batch.num_rows
                advance(batch.num_rows)

    return RawTable(source.name, [name.strip() for name in names], chunks)


@contextmanager
def _load(source: InputFile) -> Iterator[pq.ParquetFile]:
    with source.open() as (stream, _):
        try:
            yield pq.ParquetFile(stream, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise UserError(
                f"{source.name} is a damaged or truncated Parquet file ({error}). "
                "Download or save it again."
            ) from error


def _plain(cells: pa.Array) -> pa.Array:
    """Keep numbers, timestamps and truth values, and turn anything else into text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kept = (pa.types.is_integer, pa.types.is_float64, pa.types.is_timestamp, pa.types.is_boolean)
    if any(is_kept(cells.type) for is_kept in kept):
        return cells
    if pa.types.is_floating(cells.type):  # By way of text, a float32 0.1 stays 0.1.
        return cells.cast(pa.string()).cast(pa.float64())
    try:
        return cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
        return pa.array([None if v is None else str(v) for v in cells.to_pylist()], pa.string())
