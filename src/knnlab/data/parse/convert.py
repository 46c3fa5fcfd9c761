"""Give raw cells their kinds, settling each column's spelling once for the whole file."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.parse import dates, numbers
from knnlab.data.read.raw import BadCellError, Chunk, RawTable, as_text
from knnlab.errors import UserError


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
        self._given = {
            "number": file_format.decimal,
            "time": dates.order_of(file_format.date_format),
        }
        self._evident: dict[str, str] = {}
        self._assumed: dict[str, str] = {}
        self._surveyed: set[ColumnKind] = set()
        self._year_last: set[str] = set()
        self._units: dict[str, numbers.Units] = defaultdict(numbers.Units)

    def convert(self, chunk: Chunk) -> dict[str, pa.Array]:
        self._table.check_cell_sizes(chunk)
        converted = {}
        for name, cells in zip(self._positions, chunk.columns, strict=True):
            try:
                converted[name] = self._convert(name, cells)
            except BadCellError as error:
                raise self._explain(error, name, cells, chunk.lines) from None
        return converted

    def settle(self, name: str, cells: pa.Array, lines: np.ndarray) -> str | None:
        """Return the column's convention, or None if these cells do not need one."""
        try:
            return self._convention(name, cells)
        except BadCellError as error:
            raise self._explain(error, name, cells, lines) from None

    def _convert(self, name: str, cells: pa.Array) -> pa.Array:
        match self._kinds[name]:
            case "number":
                if pa.types.is_boolean(cells.type):
                    cells = as_text(cells)
                decimal, is_typed = self._convention(name, cells), self._is_typed(name)
                return numbers.parse_numbers(
                    cells, decimal, self._format, self._units[name], accept_plain=is_typed
                )
            case "time":
                return dates.parse_dates(cells, self._convention(name, cells), self._format)
            case "category":
                return _composed(as_text(cells))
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
        text = self._open_to_doubt(name, cells)
        if self._weigh(name, text):
            return self._evident[name]
        is_number = kind == "number"
        row = (
            numbers.first_ambiguous_number(text) if is_number else dates.first_ambiguous_date(text)
        )
        if row is None:
            return None
        self._survey(name)
        self._assumed[name] = self._evident.get(name) or self._assume(kind, text, row)
        return self._assumed[name]

    def _refuse_year_first(self, name: str, cells: pa.Array) -> None:
        """Judge by the whole column: one chunk of a sorted file may hold a single day."""
        row = dates.first_short_date(self._open_to_doubt(name, cells))
        if row is None:
            return
        chunks = self._table.chunks([self._positions[name]])
        if dates.fit_year_first(self._open_to_doubt(name, as_text(c.columns[0])) for c in chunks):
            raise BadCellError(
                row,
                "could have the year first or last. Set data.format.date_format, such as "
                "'%y/%m/%d' or '%d/%m/%y'.",
            )
        self._year_last.add(name)

    def _is_typed(self, name: str) -> bool:
        return self._table.is_typed(self._positions[name])

    def _open_to_doubt(self, name: str, text: pa.Array) -> pa.Array:
        """Blank the cells that read the same under any convention."""
        if self._kinds[name] == "time":
            return dates.without_matches(text, self._format.date_format)
        return numbers.without_plain_numbers(text) if self._is_typed(name) else text

    def _weigh(self, name: str, text: pa.Array) -> bool:
        is_number = self._kinds[name] == "number"
        votes: Counter[str] = (numbers.decimal_evidence if is_number else dates.order_evidence)(
            text
        )
        if votes:
            self._evident[name] = votes.most_common(1)[0][0]
        return bool(votes)

    def _survey(self, name: str) -> None:
        """Read ahead in the columns of this one's kind, until it shows its convention."""
        kind = self._kinds[name]
        if kind in self._surveyed:
            return
        alike = [other for other in self._positions if self._kinds[other] == kind]
        for chunk in self._table.chunks([self._positions[other] for other in alike]):
            for other, cells in zip(alike, chunk.columns, strict=True):
                if other not in self._evident and cells.type == pa.string():
                    self._weigh(other, self._open_to_doubt(other, cells))
            if name in self._evident:
                return
        self._surveyed.add(kind)

    def _assume(self, kind: ColumnKind, text: pa.Array, row: int) -> str:
        """Decide for a column that has only ambiguous cells."""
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
        raise BadCellError(
            row,
            "could have a decimal mark or a thousands mark, and no other number settles it. "
            "Set data.format.decimal to the decimal mark, '.' or ','.",
        )

    def _explain(
        self, error: BadCellError, name: str, cells: pa.Array, lines: np.ndarray
    ) -> UserError:
        value = str(cells[error.row].as_py()).strip()
        shown = value if len(value) <= 60 else value[:60] + "…"
        return UserError(
            f"{self._table.place(lines[error.row])}, column {name!r}: {shown!r} {error}"
        )


def _composed(text: pa.Array) -> pa.Array:
    """Make an é stored as e and an accent, as macOS does, the same category as any other é."""
    if np.frombuffer(text.buffers()[2] or b"", np.uint8).max(initial=0) < 128:
        return text
    distinct = pc.dictionary_encode(text)
    composed = [unicodedata.normalize("NFC", word) for word in distinct.dictionary.to_pylist()]
    return pa.array(composed, pa.string()).take(distinct.indices)
