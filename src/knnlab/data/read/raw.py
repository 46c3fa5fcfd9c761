"""A table's cells as stored, before any column is given a kind."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.errors import UserError

MAX_COLUMNS = 25_000
MAX_CELL_CHARACTERS = 100_000
_BATCH_CELLS = 500_000
_FLOATS = (float, np.floating)


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, column by column, with the line of the file on which each row starts."""

    columns: list[pa.Array]
    lines: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> "Chunk":
        columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(width)]
        return cls(columns, np.array(lines, dtype=np.int64))

    def data_cells(self, positions: Sequence[int], headings: Mapping[int, str]) -> "Chunk":
        """Return these columns, without blank rows and rows that repeat the header's cells."""
        blank, columns = np.arange(len(self.lines)), [self.columns[i] for i in positions]
        for cells in self.columns:
            text = as_text(cells if len(blank) == len(cells) else cells.take(blank))
            blank = blank[text.is_null().to_numpy(zero_copy_only=False)]
            if not len(blank):
                break
        repeats = np.arange(len(self.lines) if headings else 0)
        for position, cell in headings.items():
            same = pc.equal(pc.utf8_trim_whitespace(self.columns[position].take(repeats)), cell)
            repeats = repeats[same.fill_null(False).to_numpy(zero_copy_only=False)]
            if not len(repeats):
                break
        kept = np.ones(len(self.lines), bool)
        kept[blank] = kept[repeats] = False
        if kept.all():
            return Chunk(columns, self.lines)
        mask = pa.array(kept)
        return Chunk([cells.filter(mask) for cells in columns], self.lines[kept])


def batches(rows: Iterable[tuple[int, list[str]]], width: int) -> Iterator[Chunk]:
    """Gather rows, each a line number and its cells, into chunks of bounded size."""
    rows = iter(rows)
    while batch := list(islice(rows, max(1, _BATCH_CELLS // max(1, width)))):
        lines, cells = zip(*batch, strict=True)
        yield Chunk.from_rows(cells, lines, width)


@dataclass(frozen=True)
class RawTable:
    name: str
    header: list[str]
    chunks: Callable[[Sequence[int]], Iterator[Chunk]]
    """Starts a new pass over the columns at the given positions."""
    separator: str | None = None
    """None unless the table is separated text."""
    unit: str = "row"
    """The word for a place in this table, in messages: row, line or record."""
    text_columns: Container[int] = ()
    """The columns of a workbook or Parquet file that hold text, with either decimal mark."""

    def is_typed(self, position: int) -> bool:
        """Whether the file stores this column's numbers as numbers, so `1.234` is never 1,234."""
        return self.separator is None and position not in self.text_columns

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def check_cell_sizes(self, chunk: Chunk) -> None:
        for cells in chunk.columns:
            if cells.type != pa.string():
                continue
            if (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL_CHARACTERS:
                row = first_true(pc.greater(pc.utf8_length(cells), MAX_CELL_CHARACTERS))
                if row is not None:
                    raise cell_too_long(self.place(chunk.lines[row]))


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"{source} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "A table needs one row per example and one column per measurement."
        )


def cell_too_long(place: str) -> UserError:
    return UserError(
        f"{place} has a cell longer than the limit of {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten it, or close the quotation mark that opens there."
    )


class BadCellError(Exception):
    """A cell that cannot be read. The caller knows its column and line, and names them."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def first_true(mask: pa.Array) -> int | None:
    return pc.index(mask, True).as_py() if mask.true_count else None


def characters(text: pa.Array) -> bytes:
    """Return the cells' bytes end to end. Searching them is far faster than any pattern."""
    _, offsets, content = text.buffers()
    if not len(text) or content is None:
        return b""
    ends = memoryview(offsets).cast("i")
    return content[ends[text.offset] : ends[text.offset + len(text)]].to_pybytes()


def blank_out(cells: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if mask.true_count else cells


def is_number_list(kind: pa.DataType) -> bool:
    """Whether cells of this type are lists of numbers, as a Parquet file may store them."""
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    inner = kind.value_type if isinstance(kind, lists) else pa.null()
    return pa.types.is_floating(inner) or pa.types.is_integer(inner)


def as_text(cells: pa.Array) -> pa.Array:
    """Return the cells as a CSV file would spell them, trimmed, with null for an empty one."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        cells = blank_out(cells, pc.is_nan(cells))
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        digits = blank_out(cells, pc.invert(whole)).cast(pa.int64()).cast(pa.string())
        return pc.coalesce(digits, cells.cast(pa.string()))
    if is_number_list(cells.type):
        return pa.array([spell(numbers) or None for numbers in cells.to_pylist()], pa.string())
    if pa.types.is_timestamp(cells.type):
        text = cells.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return blank_out(text, pc.equal(pc.binary_length(text), 0))


def without_missing(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Return the cells as text, with null for each spelling of a missing value."""
    text = as_text(cells)
    spellings = pa.array([spelling.strip().lower() for spelling in missing], pa.string())
    return blank_out(text, pc.is_in(pc.utf8_lower(text), spellings))


def spell(value: object) -> str:
    """Return a Python value as a CSV file would spell it; durations in seconds.

    >>> [spell(value) for value in (1.0, 0.1, None, float("nan"), "007")]
    ['1', '0.1', '', '', '007']
    """
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray | list | tuple):  # NumPy would add names and leave out digits
        value = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in value]
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, _FLOATS):
        if value.is_integer():
            return str(int(value))
        return "" if math.isnan(value) else str(value)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
