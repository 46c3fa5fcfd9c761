"""Find the header among a table's first rows, and match column names to it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from knnlab.data.format import FileFormat
from knnlab.data.read.raw import check_width
from knnlab.errors import UserError, suggest

HEAD_ROWS = 60
UNNAMED = "Unnamed: "  # as pandas names a column without a heading
_VALUE = re.compile(r"[-+−$€£¥]?[.,]?\d[\d\s.,:/%+TZeE-]*")  # a number or a date


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def used_width(self) -> int:
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


@dataclass(frozen=True)
class Wanted:
    """The column names that the caller needs. They also help to find the header row."""

    names: Collection[str]
    target: str | None = None

    def count_in(self, cells: Sequence[str]) -> int:
        return len(set(map(name_key, self.names)) & set(map(name_key, cells)))


@dataclass(frozen=True)
class HeaderLayout:
    header: list[str]
    first_line: int
    headings: dict[int, str] = field(default_factory=dict)
    """The header's cells by position, to drop repeated headers. Empty if data could match them."""


def name_key(name: str) -> str:
    """Return the name without case, spaces and underscores, for matching.

    >>> name_key(" Flyer  Miles") == name_key("flyer_miles")
    True
    """
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())


def find_layout(
    source: str, rows: list[Row], wanted: Wanted, file_format: FileFormat
) -> HeaderLayout:
    """Name the columns and find the first line of data, given the first rows that are not blank."""
    if not rows:
        raise UserError(f"{source} is empty. Export the table again, or check data.path.")
    check_width(source, max(row.used_width for row in rows))
    if file_format.header_row == 0:
        return _without_header(source, rows, wanted, file_format)
    if file_format.header_row is not None:
        header = next((row for row in rows if row.line == file_format.header_row), None)
        if header is None:
            raise UserError(
                f"Line {file_format.header_row} of {source} is blank or past its end. "
                "Set data.format.header_row to the header's line, counting from 1."
            )
        return _with_header(header, rows)
    start = _first_data_row(rows, file_format)
    header = _header_by_name(rows, start, wanted, file_format) or _header_by_shape(rows, start)
    if header is None and start is None and file_format.names is None:
        header = max(rows, key=lambda row: len(row.filled))
    if header is None:
        return _without_header(source, rows[start:], wanted, file_format)
    return _with_header(header, rows)


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]


def _first_data_row(rows: list[Row], file_format: FileFormat) -> int | None:
    """Return the first row with values where the later rows have them; None if all is text."""
    later = rows[len(rows) // 2 :]
    counts = Counter(i for row in later for i in _value_positions(row))
    value_columns = {i for i, count in counts.items() if 2 * count >= len(later)}
    if not value_columns:
        return None
    spellings = {"", *(spelling.lower() for spelling in file_format.missing)}
    width = _usual_width(rows)
    for number, row in enumerate(rows):
        values = _value_positions(row) & value_columns
        words = {
            i
            for i in value_columns - values
            if i < len(row.cells) and row.cells[i].strip().lower() not in spellings
        }
        is_note = len(row.filled) < min(3, width) and 0 in words  # "Exported on, 2024-01-31"
        is_title = len(row.filled) == 1 and 0 not in value_columns
        has_only_missing = not words and len(row.cells) == width and not is_title
        if (values and not is_note) or has_only_missing:
            return number
    return None


def _value_positions(row: Row) -> set[int]:
    return {i for i, cell in enumerate(row.cells) if _VALUE.fullmatch(cell.strip())}


def _header_by_name(
    rows: list[Row], start: int | None, wanted: Wanted, file_format: FileFormat
) -> Row | None:
    width = _usual_width(rows)
    keys = set(map(name_key, wanted.names))
    # Headings may be numbers, such as years, so rows just below the apparent start count too.
    candidates = rows if start is None else rows[: start + 10]
    matches = [len(keys.intersection(map(name_key, row.cells))) for row in candidates]

    def merit(i: int) -> tuple[int, bool, int]:
        """Rank a row as the header: by wanted names, by lying above the data, then by width."""
        headings = len(rows[i].filled) + (not rows[i].cells[0].strip())
        return matches[i], i < (start or 0), -abs(headings - width)

    best = max(range(len(candidates)), key=merit)
    may_be_data = best > 0 if start is None else best >= start
    needed = 2 if file_format.names and may_be_data else 1
    return rows[best] if matches[best] >= needed else None


def _header_by_shape(rows: list[Row], start: int | None) -> Row | None:
    """Return the last row above the data that has a heading for most columns."""
    width = max(row.used_width for row in rows[start:])
    above = reversed(rows[: start or 0])
    return next((r for r in above if width / 2 < len(r.filled) and width <= len(r.cells)), None)


def _with_header(header: Row, rows: list[Row]) -> HeaderLayout:
    below = [row for row in rows if row.line > header.line]
    cells = ["", *header.cells] if _has_row_names(header, below) else header.cells
    names = [
        " ".join(unicodedata.normalize("NFC", cell).split()) or f"{UNNAMED}{position}"
        for position, cell in enumerate(cells)
    ]
    breaks = sum(cell.count("\n") for cell in cells)
    headings = {i: cell.strip() for i, cell in enumerate(cells) if cell.strip()}
    is_distinctive = len(headings) > 1 and len(_value_positions(header)) < len(headings)
    first_line = below[0].line if below else header.line + breaks + 1
    return HeaderLayout(names, first_line, headings if is_distinctive else {})


def _has_row_names(header: Row, below: list[Row]) -> bool:
    """Whether rows start with a unique name that has no heading, as R's write.table writes."""
    width, names = len(header.cells) + 1, [row.cells[0].strip() for row in below]
    return (
        all(len(row.cells) == width for row in below)
        and any(row.used_width == width for row in below)
        and len(set(names)) == len(names)
        # Fractions are no row names: they mean that some other heading is missing.
        and 2 * sum(bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in names) <= len(names)
    )


def _without_header(
    source: str, rows: list[Row], wanted: Wanted, file_format: FileFormat
) -> HeaderLayout:
    if file_format.names is None:
        raise UserError(
            f"{source} has no header row with {_listed(wanted.names)}: line {rows[0].line} holds "
            f"{_listed(rows[0].filled)}. Add a header, or list the columns in data.format.names."
        )
    names = list(file_format.names)
    width = _usual_width(rows)
    used = max(row.used_width for row in rows if len(row.cells) == width)
    target = name_key(wanted.target or "")
    unlabelled = [name for name in names if name_key(name) != target]
    if used <= len(names) <= width:
        return HeaderLayout(
            names + [f"{UNNAMED}{i}" for i in range(len(names), width)], rows[0].line
        )
    if width == len(unlabelled):
        return HeaderLayout(unlabelled, rows[0].line)
    raise UserError(
        f"{source} has no header and {used} columns, but data.format.names lists {len(names)}: "
        f"{_listed(names)}. Correct data.format.names, or set data.format.separator."
    )


def _listed(texts: Collection[str]) -> str:
    shown = ", ".join(repr(text[:40]) for text in list(texts)[:6])
    return f"{shown}, …" if len(texts) > 6 else shown


def fit_row(place: str, cells: list[str], header: Sequence[str]) -> list[str]:
    """Return one cell for each column. Only empty or unnamed cells at the end may differ."""
    width = len(header)
    too_long = any(cell.strip() for cell in cells[width:])
    too_short = not all(name.startswith(UNNAMED) for name in header[len(cells) :])
    if too_long or too_short:
        raise UserError(
            f"{place} has {len(cells)} cell(s) where the table has {width} columns: "
            f"{_listed(cells)}. Correct or delete the row, and quote any cell that holds the "
            "separator. If other rows are like it, set data.format.separator or "
            "data.format.header_row."
        )
    return cells[:width] + [""] * (width - len(cells))


def locate_columns(
    source: str, header: Sequence[str], wanted: Wanted, optional: Collection[str] = ()
) -> dict[str, int]:
    """Return the position of each wanted column. An exact name wins over a similar one."""
    exact = set(wanted.names)
    by_name, by_key = defaultdict(list), defaultdict(list)
    for position, heading in enumerate(header):
        by_name[heading].append(position)
        if heading not in exact:
            by_key[name_key(heading)].append(position)
    positions = {}
    for name in wanted.names:
        found = by_name.get(name) or by_key.pop(name_key(name), [])
        if len(found) > 1:
            raise UserError(
                f"{source} has more than one column named {name!r} (columns {found[0] + 1} and "
                f"{found[1] + 1}). Give each its own name."
            )
        if found:
            positions[name] = found[0]
        elif name not in optional:
            setting = "data.target" if name == wanted.target else "data.columns"
            taken = {name_key(other) for other in wanted.names}
            spare = [heading[:60] for heading in header if name_key(heading) not in taken]
            hint = f", or correct {setting}. {suggest(name, spare)}" if spare else "."
            present = {*map(name_key, (*header, *optional, name))}
            if others := [repr(n) for n in wanted.names if name_key(n) not in present]:
                hint += f" It also lacks {', '.join(others[:20])}{', …' if others[20:] else '.'}"
            raise UserError(f"{source} has no column {name!r}. Add it{hint}")
    return positions
