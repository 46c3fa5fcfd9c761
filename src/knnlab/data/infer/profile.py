"""Work out from a table's first rows what its columns hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import MAX_CATEGORIES, ColumnFormat, ColumnKind, FileFormat
from knnlab.data.infer.kinds import (
    FEW_VALUES,
    ROW_COUNTER,
    TOO_MANY_LEVELS,
    WHOLE_NUMBERS,
    Inferred,
    holds_serial_dates,
    infer_kind,
)
from knnlab.data.infer.notation import first_year, missing_labels, with_stand_ins
from knnlab.data.parse.convert import Converter, column_formats
from knnlab.data.parse.dates import SERIAL, has_short_year, parse_dates
from knnlab.data.parse.numbers import UnitCheck, decimal_evidence, parse_numbers, plain_numbers
from knnlab.data.parse.units import TIME_OF_DAY
from knnlab.data.read.header import UNNAMED, Wanted, locate_columns, name_key
from knnlab.data.read.raw import (
    BadCellError,
    Chunk,
    RawTable,
    as_text,
    blank_out,
    characters,
    is_number_list,
    without_missing,
)
from knnlab.data.table import no_rows, open_table
from knnlab.errors import UserError

GIVEN = "as you asked"
SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 2_000_000
_LABEL_SAMPLE, _LIST_SAMPLE = 5_000, 500


@dataclass(frozen=True)
class TableProfile:
    target: str
    """The label column, as the header spells it."""
    columns: dict[str, ColumnKind]
    reasons: dict[str, str]
    file_format: FileFormat
    """The given settings plus those detected, so that even a single new row is read alike."""


class _Cells(NamedTuple):
    """Some cells of one column, and the line of the file that each is on."""

    text: pa.Array
    lines: np.ndarray


def profile_table(
    path: Path | str,
    target: str,
    file_format: FileFormat,
    given: Mapping[str, ColumnKind] | None = None,
    *,
    only_given: bool = False,
) -> TableProfile:
    """Infer the kind and format of every column but the target. Kinds in `given` are kept."""
    wanted = Wanted([*(given or ()), target] if only_given else [target], target)
    table = open_table(path, wanted, file_format, labelled=True)
    label_position = locate_columns(table.name, table.header, Wanted([target], target))[target]
    target = table.header[label_position]
    asked = _as_in_header(table, given or {}, target)
    names = Wanted([n for n in table.header if n != target and (n in asked or not only_given)])
    positions = locate_columns(table.name, table.header, names)
    sample = _sample(table, [label_position, *positions.values()], _sample_rows(len(positions)))
    labels, stored = sample.columns[0], dict(zip(positions, sample.columns[1:], strict=True))
    cells = {name: as_text(_few_lists(column)) for name, column in stored.items()}
    # If the sample stops short of the file's end, later rows may change a column's kind.
    is_cut = len(sample.lines) == _sample_rows(len(positions))
    late = _late_cells(table, positions, cells, file_format) if is_cut else {}
    for name in positions:
        is_empty = cells[name].null_count == len(sample.lines) and name not in late
        if is_empty and name.startswith(UNNAMED) and name not in asked:
            del cells[name]
    if not cells:
        raise UserError(
            f"{table.name} has no column besides the label {target!r}. Add columns to predict from."
        )
    distinct = _distinct_rows(cells)
    judged = {name: _judge(name, cells, distinct, file_format) for name in cells}
    judged |= {name: infer_kind(name, late[name].text, file_format) for name in late}
    if is_cut:
        judged |= _with_late_words(table, positions, stored, judged, file_format)
    for name, column in column_formats(file_format, cells).items():
        if column.unit:
            judged[name] = Inferred("time" if column.unit == SERIAL else "number", GIVEN)
    shown = {name: late.get(name, _Cells(cells[name], sample.lines)) for name in cells}
    if is_cut:
        judged |= _past_the_limit(table, positions, shown, judged)
    verdicts = judged | {
        name: _as_asked(kind, judged[name], shown[name].text) for name, kind in asked.items()
    }
    kinds = {name: verdict.kind for name, verdict in verdicts.items()}
    units = {name: ColumnFormat(unit=v.unit) for name, v in verdicts.items() if v.unit}
    converter = Converter(
        table, {name: positions[name] for name in cells}, kinds, _adding(file_format, units)
    )
    conventions = {
        name: converter.training_convention(name, *shown[name])
        for name, kind in kinds.items()
        if kind in ("number", "time")
    }
    notations = units | _times_with_dates(verdicts, shown)
    for name, column in column_formats(file_format, cells).items():
        if kinds[name] == "time" and not column.first_year:
            notations |= _century(table, name, shown[name], conventions[name], file_format)
    file_format = _adding(file_format, notations | _label_unit(target, labels, file_format))
    numbers = {name: stored[name] for name in kinds if kinds[name] == "number"}
    label_mark = file_format.decimal or _agreed(set(decimal_evidence(as_text(labels).unique())))
    measured: dict[str, np.ndarray] = {}
    for name, column in numbers.items():
        amounts, is_typed = converter.without_unit(name, column), table.is_typed(positions[name])
        measured |= _as_numbers(name, amounts, conventions[name], file_format, is_typed)
    measured |= _as_numbers(target, as_text(labels), label_mark, file_format, is_typed=False)
    file_format = with_stand_ins(file_format, measured)
    times = {name: cells[name] for name in kinds if kinds[name] == "time"}
    settled = {
        "decimal": file_format.decimal or _decimal(table, numbers, conventions),
        "date_format": file_format.date_format or _agreed({conventions[name] for name in times}),
    }
    if file_format.missing_labels is None:
        unlabelled = missing_labels(labels, numbers.values(), file_format.missing)
        file_format = file_format.model_copy(update={"missing_labels": unlabelled or None})
    return TableProfile(
        target=target,
        columns=kinds,
        reasons={name: verdict.reason for name, verdict in verdicts.items()},
        file_format=file_format.model_copy(update=settled),
    )


def _few_lists(cells: pa.Array) -> pa.Array:
    """Blank all but the first lists of numbers, since spelling them out is slow."""
    if not is_number_list(cells.type):
        return cells
    return blank_out(cells, pa.array(np.cumsum(cells.is_valid()) > _LIST_SAMPLE))


def _as_in_header(
    table: RawTable, given: Mapping[str, ColumnKind], target: str
) -> dict[str, ColumnKind]:
    """Return the given kinds under the names that the file's header uses."""
    positions = locate_columns(table.name, table.header, Wanted(given))
    kinds = {table.header[position]: given[name] for name, position in positions.items()}
    if kinds.pop(target, "identifier") != "identifier":
        raise UserError(
            f"{target!r} is the label, so it cannot be a feature. Remove it from data.columns."
        )
    return kinds


def _as_asked(kind: ColumnKind, judged: Inferred, text: pa.Array) -> Inferred:
    """Return the kind that the user gave, with the detected unit if it suits that kind."""
    unit = judged.unit if kind == judged.kind else None
    if kind == "time" and holds_serial_dates(text.drop_null()):
        unit = SERIAL
    return Inferred(kind, GIVEN, unit)


def _adding(file_format: FileFormat, found: Mapping[str, ColumnFormat]) -> FileFormat:
    """Add to `data.format.columns` the columns that it does not list."""
    listed = set(map(name_key, file_format.columns))
    added = {name: column for name, column in found.items() if name_key(name) not in listed}
    return file_format.model_copy(update={"columns": added | file_format.columns})


def _as_numbers(
    name: str, cells: pa.Array, decimal: str | None, file_format: FileFormat, is_typed: bool
) -> dict[str, np.ndarray]:
    """Return `{name: values}`, or an empty dict if the column is empty or not all numbers."""
    try:
        values = parse_numbers(cells, decimal, file_format, UnitCheck(), accept_plain=is_typed)
    except BadCellError:
        return {}
    return {} if np.isnan(values).all() else {name: values}


def _label_unit(target: str, labels: pa.Array, file_format: FileFormat) -> dict[str, ColumnFormat]:
    """Return the label's unit, if it holds amounts or durations that are too many for classes."""
    if len(labels.unique()) <= FEW_VALUES:
        return {}
    verdict = infer_kind("", labels[:_LABEL_SAMPLE], file_format)
    is_amount = verdict.kind == "number" and verdict.unit not in (None, TIME_OF_DAY)
    return {target: ColumnFormat(unit=verdict.unit)} if is_amount else {}


def _times_with_dates(
    verdicts: dict[str, Inferred], shown: dict[str, _Cells]
) -> dict[str, ColumnFormat]:
    """Pair each time of day with a neighbouring column of dates that have no time of their own."""
    free = {
        name
        for name, verdict in verdicts.items()
        if verdict.kind == "time"
        and not pc.match_substring_regex(shown[name].text, r"[:T]0*[1-9]|[1-9]0?:").true_count
    }
    neighbors = list(pairwise(verdicts))
    pairs: dict[str, ColumnFormat] = {}
    for date, clock in (*neighbors, *(pair[::-1] for pair in neighbors)):
        if date in free and verdicts[clock].unit == TIME_OF_DAY and clock not in pairs:
            pairs[clock] = ColumnFormat(unit=TIME_OF_DAY, date=date)
            free.remove(date)
    return pairs


def _century(
    table: RawTable, name: str, cells: _Cells, order: str | None, file_format: FileFormat
) -> dict[str, ColumnFormat]:
    """Return the column's `first_year`, if its two-digit years need one."""
    text = without_missing(cells.text, file_format.missing)
    rows = pc.indices_nonzero(has_short_year(text)).to_numpy()
    try:
        dates = parse_dates(text.take(rows), order, file_format, ColumnFormat())
    except BadCellError:
        return {}  # Reading the table names the cell.
    try:
        year = first_year(pc.year(dates).to_numpy())
    except BadCellError as error:
        row = rows[error.row]
        raise UserError(
            f"{table.place(cells.lines[row])}, column {name!r}: {text[row].as_py()!r} {error}"
        ) from None
    return {name: ColumnFormat(first_year=year)} if year else {}


def _late_cells(
    table: RawTable, positions: dict[str, int], cells: dict[str, pa.Array], file_format: FileFormat
) -> dict[str, _Cells]:
    """Return the first filled cells of the columns that are empty throughout the sample."""
    empty = [
        name
        for name, text in cells.items()
        if without_missing(text, file_format.missing).null_count == len(text)
    ]
    found = dict.fromkeys(empty, _Cells(pa.array([], pa.string()), np.empty(0, np.int64)))
    for chunk in table.chunks([positions[name] for name in empty]) if empty else ():
        for name, column in zip(empty, chunk.columns, strict=True):
            if len(found[name].text) < _sample_rows(len(empty)):
                text = without_missing(column, file_format.missing)
                lines = chunk.lines[text.is_valid().to_numpy(zero_copy_only=False)]
                found[name] = _Cells(
                    pa.concat_arrays([found[name].text, text.drop_null()]),
                    np.concatenate([found[name].lines, lines]),
                )
    return {name: late for name, late in found.items() if len(late.text)}


def _with_late_words(
    table: RawTable,
    positions: dict[str, int],
    cells: dict[str, pa.Array],
    judged: dict[str, Inferred],
    file_format: FileFormat,
) -> dict[str, Inferred]:
    """Judge again the columns of whole numbers that hold words or codes below the sample."""
    names = [
        n for n in judged if judged[n].reason == WHOLE_NUMBERS and cells[n].type == pa.string()
    ]
    late: dict[str, pa.Array] = {}
    rows = 0
    for chunk in table.chunks([positions[name] for name in names]) if names else ():
        for name, column in zip(names, chunk.columns, strict=True):
            below = column[max(0, len(cells[name]) - rows) :]
            if name in late or characters(below).isdigit():
                continue
            if all(plain_numbers(below, file_format.missing, mark) is None for mark in ".,"):
                late[name] = pa.concat_arrays([cells[name], below])
        rows += len(chunk.lines)
    return {name: infer_kind(name, column, file_format) for name, column in late.items()}


def _past_the_limit(
    table: RawTable,
    positions: dict[str, int],
    shown: dict[str, _Cells],
    judged: dict[str, Inferred],
) -> dict[str, Inferred]:
    """Find the category columns with too many levels in the whole file. They are judged again."""
    levels = {n: shown[n].text.unique() for n in judged if judged[n].kind == "category"}
    names = [name for name, seen in levels.items() if len(seen) > MAX_CATEGORIES / 20]
    for chunk in table.chunks([positions[name] for name in names]) if names else ():
        for name, column in zip(names, chunk.columns, strict=True):
            if len(levels[name]) <= MAX_CATEGORIES:
                levels[name] = (
                    pa.concat_arrays([levels[name], as_text(column)]).drop_null().unique()
                )
    past = {name: seen for name, seen in levels.items() if len(seen) > MAX_CATEGORIES}
    text, left_out = Inferred("text", TOO_MANY_LEVELS), Inferred("identifier", TOO_MANY_LEVELS)
    is_text = {n: infer_kind(n, seen, FileFormat()).kind == "text" for n, seen in past.items()}
    return {name: text if is_text[name] else left_out for name in past}


def _distinct_rows(cells: dict[str, pa.Array]) -> np.ndarray:
    """Return the position of the first of each set of equal rows."""
    return np.flatnonzero(~pa.table(cells).to_pandas().duplicated())


def _judge(
    name: str, cells: dict[str, pa.Array], distinct: np.ndarray, file_format: FileFormat
) -> Inferred:
    """Infer a column's kind, recognising a row counter even where whole rows are duplicated."""
    verdict = infer_kind(name, cells[name], file_format)
    if verdict.reason == WHOLE_NUMBERS and FEW_VALUES < len(distinct) < len(cells[name]):
        once = infer_kind(name, cells[name].take(distinct), file_format)
        if once.reason != ROW_COUNTER:
            return verdict
        # If no other column tells the rows apart, this one is a measurement, not a counter.
        others = {other: column for other, column in cells.items() if other != name}
        if others and 2 * len(_distinct_rows(others)) > len(distinct):
            return once
    return verdict


def _sample_rows(columns: int) -> int:
    return min(SAMPLE_ROWS, max(1_000, SAMPLE_CELLS // max(1, columns)))


def _sample(table: RawTable, positions: list[int], most: int) -> Chunk:
    chunks, rows = [], 0
    for chunk in table.chunks(positions):
        table.check_cell_sizes(chunk)
        chunks.append(chunk)
        rows += len(chunk.lines)
        if rows >= most:
            break
    if not rows:
        raise no_rows(table)
    columns = zip(*(chunk.columns for chunk in chunks), strict=True)
    lines = np.concatenate([chunk.lines for chunk in chunks])
    return Chunk([pa.concat_arrays(parts)[:most] for parts in columns], lines[:most])


def _agreed(conventions: set[str | None]) -> str | None:
    """Return the decimal mark or date order that all columns share, if there is one."""
    shown = conventions - {None}
    return shown.pop() if len(shown) == 1 else None


def _decimal(
    table: RawTable, numbers: dict[str, pa.Array], conventions: dict[str, str | None]
) -> str | None:
    """Return the decimal mark to store, or None if it is a point and nothing suggests a comma."""
    mark = _agreed({conventions[name] for name in numbers})
    if mark != "." or table.separator == ";":
        return mark
    texts = (cells for cells in numbers.values() if cells.type == pa.string())
    return mark if any(b"," in characters(cells) for cells in texts) else None
