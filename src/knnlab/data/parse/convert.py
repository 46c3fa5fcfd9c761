"""Convert raw cells to typed columns, with one decimal mark or date order for each column."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import ColumnFormat, ColumnKind, FileFormat
from knnlab.data.parse import dates, lists, numbers, units
from knnlab.data.read.header import name_key
from knnlab.data.read.raw import (
    BadCellError,
    Chunk,
    RawTable,
    as_text,
    blank_out,
    characters,
    without_missing,
)
from knnlab.errors import UserError

Column: TypeAlias = np.ndarray | pa.Array  # numbers are NumPy's, with NaN where missing
_MAX_COLUMNS_NAMED = 20
_FIRST_NUMBERS = 100
_AMBIGUOUS_MARK = (
    "could have a decimal mark or a thousands mark, and no other number settles it. "
    "Set data.format.decimal to the decimal mark, '.' or ','."
)


def column_formats(file_format: FileFormat, names: Iterable[str]) -> dict[str, ColumnFormat]:
    """Return each name's entry in `data.format.columns`, however it is spelt there."""
    given = {name_key(name): column for name, column in file_format.columns.items()}
    return {name: given.get(name_key(name), ColumnFormat()) for name in names}


class Converter:
    """Converts the chunks of one table.

    A column's convention is its decimal mark or its order of day and month. It comes from the
    settings, else from the column's own unambiguous cells anywhere in the file, else from the
    other columns of its kind if they agree.
    """

    def __init__(
        self,
        table: RawTable,
        positions: Mapping[str, int],
        kinds: Mapping[str, ColumnKind],
        file_format: FileFormat,
    ) -> None:
        self._table = table
        self._positions = positions
        self._kinds = {name: kinds[name] for name in positions}
        self._format = file_format
        self._columns = column_formats(file_format, positions)
        self._given = {
            "number": file_format.decimal,
            "time": dates.order_of(file_format.date_format),
        }
        self._evident: dict[str, str] = {}  # conventions that a column's own cells show
        self._assumed: dict[str, str] = {}  # those of columns that began with ambiguous cells
        self._fully_read: set[ColumnKind] = set()
        self._year_last: set[str] = set()  # date columns known not to have the year first
        self._units: dict[str, numbers.UnitCheck] = defaultdict(numbers.UnitCheck)

    def convert(self, chunk: Chunk) -> dict[str, Column]:
        """Return the chunk's typed columns, or name the first bad cell of each column."""
        self._table.check_cell_sizes(chunk)
        problems: dict[str, str] = {}
        converted = self._convert_chunk(chunk, problems)
        if not problems:
            return converted
        with suppress(UserError):  # A broken line further down must not hide these cells.
            for other in self._table.chunks(list(self._positions.values())):
                self._convert_chunk(other, problems)
        lines = list(problems.values())[:_MAX_COLUMNS_NAMED]
        if more := len(problems) - len(lines):
            lines.append(f"{more:,} more columns have such cells.")
        raise UserError("\n".join(lines))

    def training_convention(self, name: str, cells: pa.Array, lines: np.ndarray) -> str | None:
        """Return a training column's convention, or None if these cells do not need one."""
        try:
            text = self.without_unit(name, cells)
            convention = self._convention(name, text)
            is_guess = name in self._assumed and "." not in self._evident.values()
            if convention == "." and is_guess and numbers.looks_grouped(text):
                raise BadCellError(numbers.first_ambiguous_number(text) or 0, _AMBIGUOUS_MARK)
        except BadCellError as error:
            raise UserError(self._explain(error, name, cells, lines)) from None
        return convention

    def _convert_chunk(self, chunk: Chunk, problems: dict[str, str]) -> dict[str, Column]:
        """Convert the columns that have no problem so far, adding new ones to `problems`."""
        converted = {}
        for name, cells in zip(self._positions, chunk.columns, strict=True):
            try:
                if name not in problems:
                    converted[name] = self._convert(name, cells)
            except BadCellError as error:
                problems[name] = self._explain(error, name, cells, chunk.lines)
        return converted

    def without_unit(self, name: str, cells: pa.Array) -> pa.Array:
        unit = self._columns[name].unit
        if unit and self._kinds[name] == "number" and cells.type == pa.string():
            return units.without_unit(as_text(cells), unit)
        return cells

    def _convert(self, name: str, cells: pa.Array) -> Column:
        column = self._columns[name]
        match self._kinds[name]:
            case "number" if column.unit in units.CLOCK_UNITS:
                text = without_missing(cells, self._format.missing)
                if column.unit != units.DURATION or not self._is_typed(name):
                    return np.asarray(units.parse_clocks(text, column.unit))
                # Workbooks, Parquet and requests give a duration as its seconds.
                clocks = numbers.without_plain_numbers(text)
                seconds = blank_out(text, clocks.is_valid()).cast(pa.float64())
                return np.asarray(pc.coalesce(units.parse_clocks(clocks, column.unit), seconds))
            case "number":
                cells = self.without_unit(name, cells)
                decimal, is_typed = self._convention(name, cells), self._is_typed(name)
                values = numbers.parse_numbers(
                    cells, decimal, self._format, self._units[name], accept_plain=is_typed
                )
                return numbers.without_stand_ins(values, column.missing or ())
            case "time":
                return dates.parse_dates(cells, self._convention(name, cells), self._format, column)
            case "category":
                return _composed(as_text(cells))
            case "vector":
                return lists.parse_lists(cells, self._format.missing)
            case "text":  # NA is missing, since pandas reads it so for the Python API
                return without_missing(cells, self._format.missing)
            case "identifier":
                return as_text(cells)

    def _convention(self, name: str, cells: pa.Array) -> str | None:
        kind = self._kinds[name]
        if self._given[kind] or cells.type != pa.string():
            return self._given[kind]
        if kind == "time" and name not in self._year_last:
            self._refuse_year_first(name, cells)
        if known := self._assumed.get(name) or self._evident.get(name):
            return known
        if kind == "number" and not numbers.has_marks(cells):
            return None
        if self._record_evidence(name, cells):
            return self._evident[name]
        text = self._undecided(name, cells)
        find = numbers.first_ambiguous_number if kind == "number" else dates.first_ambiguous_date
        if (row := find(text)) is None:
            return None
        self._scan_for_evidence(name)
        self._assumed[name] = self._evident.get(name) or self._assume(kind, text, row)
        return self._assumed[name]

    def _refuse_year_first(self, name: str, cells: pa.Array) -> None:
        """Raise if dates such as 20/04/25 may have the year first, judging by the whole column."""
        row = dates.first_short_date(self._undecided(name, cells))
        if row is None:
            return
        chunks = self._table.chunks([self._positions[name]])
        if dates.fit_year_first(self._undecided(name, as_text(c.columns[0])) for c in chunks):
            raise BadCellError(
                row,
                "could have the year first or last. Set data.format.date_format, such as "
                "'%y/%m/%d' or '%d/%m/%y'.",
            )
        self._year_last.add(name)

    def _is_typed(self, name: str) -> bool:
        return self._table.is_typed(self._positions[name])

    def _undecided(self, name: str, text: pa.Array) -> pa.Array:
        """Blank the cells that read the same under any convention."""
        if self._kinds[name] == "time":
            return dates.without_matches(text, self._format.date_format)
        return numbers.without_plain_numbers(text) if self._is_typed(name) else text

    def _record_evidence(self, name: str, cells: pa.Array) -> bool:
        """Store the convention that these cells show, and return whether they show one."""
        text = self._undecided(name, cells)
        if self._kinds[name] == "time":
            votes = dates.order_evidence(text)
        elif numbers.has_marks(text):
            # The first cells nearly always settle it, which spares a search of the whole column.
            first = numbers.decimal_evidence(text[:_FIRST_NUMBERS])
            votes = first or numbers.decimal_evidence(text)
        else:
            return False
        if votes:
            self._evident[name] = votes.most_common(1)[0][0]
        return bool(votes)

    def _scan_for_evidence(self, name: str) -> None:
        """Scan the file's columns of this one's kind, until a cell settles its convention."""
        kind = self._kinds[name]
        if kind in self._fully_read:
            return
        alike = [other for other in self._positions if self._kinds[other] == kind]
        for chunk in self._table.chunks([self._positions[other] for other in alike]):
            for other, cells in zip(alike, chunk.columns, strict=True):
                if other not in self._evident and cells.type == pa.string():
                    self._record_evidence(other, self.without_unit(other, cells))
            if name in self._evident:
                return
        self._fully_read.add(kind)

    def _assume(self, kind: ColumnKind, text: pa.Array, row: int) -> str:
        """Return the convention of a column whose cells are all ambiguous, or raise."""
        others = {shown for name, shown in self._evident.items() if self._kinds[name] == kind}
        if len(others) == 1:
            return others.pop()
        if kind == "time":
            raise BadCellError(
                row,
                "could have the day or the month first, and no other date settles it. "
                f"Set data.format.date_format to '{dates.DAY_FIRST}' or '{dates.MONTH_FIRST}'.",
            )
        # 1.234 is a plain number, unless semicolons hint at a country that writes decimal commas.
        if not others and self._table.separator != ";" and "," not in text[row].as_py():
            return "."
        raise BadCellError(row, _AMBIGUOUS_MARK)

    def _explain(self, error: BadCellError, name: str, cells: pa.Array, lines: np.ndarray) -> str:
        value = str(cells[error.row].as_py()).strip()
        shown = value if len(value) <= 60 else value[:60] + "…"
        unit = f" ({self._columns[name].unit})" if self._columns[name].unit else ""
        return f"{self._table.place(lines[error.row])}, column {name!r}{unit}: {shown!r} {error}"


def _composed(text: pa.Array) -> pa.Array:
    """Make an é stored as e and an accent, as macOS does, the same category as any other é."""
    if characters(text).isascii():
        return text
    distinct = pc.dictionary_encode(text)
    composed = [unicodedata.normalize("NFC", word) for word in distinct.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(distinct.indices)
