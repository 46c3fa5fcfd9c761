"""Read one sheet of an xlsx workbook.

A command passes over its table several times, and parsing a workbook is slow. So the text of the
last workbook is cached, by the file's content.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from knnlab.data.format import FileFormat
from knnlab.data.read.header import HEAD_ROWS, Row, Wanted, find_layout, fit_row, name_key
from knnlab.data.read.input_file import InputFile
from knnlab.data.read.raw import Chunk, RawTable, batches, blank_out, spell
from knnlab.errors import UserError, suggest
from knnlab.progress import progress

# A cell with a formula: its attributes, and its stored result.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c ([^>]*)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_UNCALCULATED = object()
_FAULTS = {CellError, type(_UNCALCULATED)}


@dataclass(frozen=True)
class _Cells:
    """A sheet's rows below the header, as text."""

    chunks: list[Chunk]
    faults: dict[int, dict[int, str | None]]  # by row and column: an error, or None if uncalculated
    text_columns: set[int]


def open_workbook(source: InputFile, wanted: Wanted, file_format: FileFormat) -> RawTable:
    try:
        with source.open() as (stream, _):
            content = stream.read()
            title, head = _choose_sheet(source, content, wanted, file_format)
            width = max(row.used_width for row in head)
            head = [Row(line, cells[:width]) for line, cells in head]
            layout = find_layout(source.name, head, wanted, file_format)
            cells = _read_cells(source.path, content, title, layout.first_line, *layout.header)
    except (CalamineError, KeyError, ElementTree.ParseError) as error:
        raise UserError(
            f"{source.name} is a damaged or oversized workbook ({error}). Delete any cells far "
            "from the table and save it again, or as CSV."
        ) from error
    header, missing = layout.header, {spelling.upper() for spelling in file_format.missing}

    def without_faults(chunk: Chunk, positions: set[int]) -> Chunk:
        """Blank the error cells that `data.format.missing` lists, and refuse the others."""
        blanks: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(chunk.lines), bool))
        for row, line in enumerate(chunk.lines.tolist() if cells.faults else ()):
            for i, error in cells.faults.get(line, {}).items():
                if i in positions and error not in missing:
                    raise _refusal(f"{source.name}, row {line}, column {header[i]!r}", error)
                blanks[i][row] = i in positions
        columns = list(chunk.columns)
        for i in positions.intersection(blanks):
            columns[i] = blank_out(columns[i], pa.array(blanks[i]))
        return Chunk(columns, chunk.lines)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        for chunk in cells.chunks:
            yield without_faults(chunk, set(positions)).data_cells(positions, layout.headings)

    return RawTable(source.name, header, chunks, text_columns=cells.text_columns)


def _refusal(place: str, error: str | None) -> UserError:
    if error is None:
        return UserError(
            f"{place} is a formula that was never calculated. "
            "Open the workbook in a spreadsheet program, recalculate and save it."
        )
    return UserError(
        f"{place} holds the error {error}. Correct the cell, or add the error to "
        "data.format.missing."
    )


@lru_cache(maxsize=1)
def _read_cells(path: Path, content: bytes, title: str, first_line: int, *header: str) -> _Cells:
    book = CalamineWorkbook.from_filelike(BytesIO(content))
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    uncalculated = _uncalculated(ZipFile(BytesIO(content)), title)
    faults: dict[int, dict[int, str | None]] = {}
    text_columns = set(range(len(header)))

    def rows() -> Iterator[Row]:
        for line, values in _values(sheet, first_line, uncalculated):
            cells = fit_row(f"{path}, row {line}", list(map(_spell, values)), header)
            if not _FAULTS.isdisjoint(map(type, values)):
                faults[line] = {
                    i: None if value is _UNCALCULATED else _spell(value)
                    for i, value in enumerate(values)
                    if type(value) in _FAULTS
                }
            text_columns.difference_update([i for i in text_columns if _is_fraction(values[i])])
            yield Row(line, cells)

    chunks = []
    with progress(f"Reading {path.name}", sheet.height) as advance:
        for chunk in batches(rows(), len(header)):
            chunks.append(chunk)
            advance(len(chunk.lines))
    return _Cells(chunks, faults, text_columns)


def _is_fraction(value: object) -> bool:
    return not value.is_integer() if isinstance(value, float) else isinstance(value, timedelta)


def _spell(value: object) -> str:
    """Return a cell as the sheet's CSV export would spell it."""
    return str(value).upper() if isinstance(value, bool) else spell(value)


def _grid(sheet: CalamineSheet, first_line: int) -> Iterator[tuple[int, list[Any]]]:
    """Yield each row's number and stored values, from column A on."""
    if sheet.start:
        margin: list[Any] = [""] * sheet.start[1]
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        yield from ((line, margin + row) for line, row in enumerate(rows, 1) if line >= first_line)


def _values(
    sheet: CalamineSheet, first_line: int, uncalculated: dict[int, list[int]]
) -> Iterator[tuple[int, list[Any]]]:
    """Like `_grid`, but mark uncalculated formulas, and fill all the rows of a merged cell."""
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merged.setdefault(top + 1, []).append((left, bottom + 1))
    shown: list[tuple[int, int, object]] = []
    for line, values in _grid(sheet, first_line):
        for column in uncalculated.get(line, ()):
            values += [""] * (column + 1 - len(values))
            values[column] = _UNCALCULATED
        shown = [merge for merge in shown if line <= merge[1]]
        shown += [(i, last, values[i]) for i, last in merged.get(line, ()) if i < len(values)]
        for column, _, value in shown:
            values[column] = value
        yield line, values


@lru_cache(maxsize=1)
def _first_rows(content: bytes, chosen: str | None, first_line: int) -> dict[str, list[Row]]:
    """Return the first filled rows of the `chosen` sheet, or else of each sheet that has any."""
    book = CalamineWorkbook.from_filelike(BytesIO(content))
    titles = [tab.name for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
    asked = [title for title in titles if chosen and name_key(title) == name_key(chosen)]
    heads = {}
    for title in asked or titles:
        grid = _grid(book.get_sheet_by_name(title, load_merged_cells=False), first_line)
        rows = (Row(line, list(map(_spell, values))) for line, values in grid)
        heads[title] = list(islice((row for row in rows if row.filled), HEAD_ROWS))
    return {title: head for title, head in heads.items() if head}


def _uncalculated(archive: ZipFile, title: str) -> dict[int, list[int]]:
    """Return the columns of the formulas that have no result, by row. calamine does not tell."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = {entry.get("name"): entry for entry in book.iterfind(".//{*}sheet")}[title]
    link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
    target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
    xml = archive.read("xl/" + target.lstrip("/").removeprefix("xl/"))
    formulas = _FORMULA.findall(xml) if b"f>" in xml else []
    # XlsxWriter stores 0 for every formula, and asks for a calculation on loading.
    are_placeholders = book.find("{*}calcPr[@fullCalcOnLoad]") is not None and all(
        result == b"0" for _, result in formulas
    )
    found: dict[int, list[int]] = {}
    for attributes, result in formulas:
        is_empty = not result and not re.search(rb't="(str|inlineStr)"', attributes)
        if (is_empty or are_placeholders) and (cell := re.search(rb'r="(\D+)(\d+)"', attributes)):
            column = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(cell[1])))
            found.setdefault(int(cell[2]), []).append(column - 1)
    return found


def _choose_sheet(
    source: InputFile, content: bytes, wanted: Wanted, file_format: FileFormat
) -> tuple[str, list[Row]]:
    """Return the title and first rows of the chosen sheet, or the one with the wanted columns."""
    chosen = file_format.sheet
    heads = _first_rows(content, chosen, file_format.header_row or 1)
    if not heads:
        raise UserError(f"{source.name} is empty. Check data.path and data.format.sheet.")
    matches = {title: max(wanted.count_in(row.cells) for row in heads[title]) for title in heads}
    found = [title for title in heads if matches[title] == max(matches.values())]
    if len(heads) > 1 and (chosen or len(found) > 1):
        raise UserError(
            f"{source.name} has several sheets. Set data.format.sheet to the one with the table. "
            f"{suggest(chosen or '', list(heads))}"
        )
    return found[0], heads[found[0]]
