"""Read one sheet of an xlsx workbook."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from xml.etree.ElementTree import ParseError

import openpyxl
from openpyxl.utils import column_index_from_string

from knnlab.data.format import FileFormat
from knnlab.data.read.header import HEAD_ROWS, Row, Wanted, find_layout, fit_row, name_key
from knnlab.data.read.raw import Chunk, RawTable, spell
from knnlab.data.read.source import InputFile
from knnlab.errors import UserError, suggest
from knnlab.progress import progress

_CHUNK_CELLS = 500_000
_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')


def open_workbook(source: InputFile, wanted: Wanted, file_format: FileFormat) -> RawTable:
    with _load(source) as book:
        above = (file_format.header_row or 1) - 1
        heads = {
            sheet.title: list(islice(_rows(book, sheet.title, above + 1), HEAD_ROWS))
            for sheet in book.worksheets
        }
    title = _choose_sheet(source, heads, wanted, file_format.sheet)
    width = max((row.used_width for row in heads[title]), default=0)
    head = [Row(row.line, _padded(row.cells, width)[:width]) for row in heads[title]]
    layout = find_layout(source.name, head, wanted, file_format)
    width = len(layout.header)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        with _load(source) as book:
            total = book[title].max_row or 0
            rows = _filled_down(_rows(book, title, layout.first_line), _merges(book, title))
            with progress(f"Reading {source.path.name}", total) as advance:
                while batch := list(islice(rows, max(1, _CHUNK_CELLS // width))):
                    cells = [
                        fit_row(f"{source.name}, row {line}", _padded(row, width), layout.header)
                        for line, row in batch
                    ]
                    yield Chunk.from_rows(cells, [r.line for r in batch], width).select(positions)
                    advance(len(batch))

    return RawTable(source.name, layout.header, chunks)


@contextmanager
def _load(source: InputFile) -> Iterator[openpyxl.Workbook]:
    with source.open() as (stream, _):
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            with closing(book):
                yield book
        except (KeyError, ValueError, ParseError) as error:
            raise UserError(
                f"{source.name} is a damaged workbook ({error}). Save it again, or as CSV."
            ) from error


def _rows(book: openpyxl.Workbook, title: str, first_line: int) -> Iterator[Row]:
    sheet = book[title]
    sheet.reset_dimensions()  # Some programs record a size that would cut the table short.
    values = sheet.iter_rows(min_row=first_line, values_only=True)
    rows = (Row(line, list(map(spell, cells))) for line, cells in enumerate(values, first_line))
    return (row for row in rows if row.filled)


def _merges(book: openpyxl.Workbook, title: str) -> dict[int, dict[int, int]]:
    """The last line of each merged range, by its first line and column."""
    merges: dict[int, dict[int, int]] = {}
    block = b""
    # In read-only mode, openpyxl does not report merged cells.
    with book[title]._get_source() as xml:
        while more := xml.read(2**20):
            block = block[-100:] + more
            for letters, first, last in _MERGE.findall(block) if b"mergeCell" in block else ():
                column = column_index_from_string(letters.decode()) - 1
                merges.setdefault(int(first), {})[column] = int(last)
    return merges


def _filled_down(rows: Iterator[Row], merges: dict[int, dict[int, int]]) -> Iterator[Row]:
    """Give every row of a merged cell the value that it shows."""
    shown: dict[int, tuple[str, int]] = {}
    for line, cells in rows:
        for column, last in merges.get(line, {}).items():
            shown[column] = (_padded(cells, column + 1)[column], last)
        shown = {column: merge for column, merge in shown.items() if line <= merge[1]}
        filled = _padded(cells, max(shown, default=-1) + 1)
        for column, (value, _) in shown.items():
            filled[column] = value
        yield Row(line, filled)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _choose_sheet(
    source: InputFile, heads: dict[str, list[Row]], wanted: Wanted, chosen: str | None
) -> str:
    """Return the sheet that was asked for, or else the only one that has the wanted columns."""
    filled = [title for title, rows in heads.items() if rows] or list(heads)[:1]
    if len(filled) == 1:
        return filled[0]
    if chosen is None:
        matches = {t: max(wanted.count_in(row.cells) for row in heads[t]) for t in filled}
        found = [title for title in filled if matches[title] == max(matches.values())]
    else:
        found = [title for title in filled if name_key(title) == name_key(chosen)]
    if len(found) != 1:
        raise UserError(
            f"{source.name} has several sheets. Set data.format.sheet to the one with the table. "
            f"{suggest(chosen or '', filled)}"
        )
    return found[0]
