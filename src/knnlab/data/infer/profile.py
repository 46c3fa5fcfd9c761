"""Work out from a table's first rows what its columns hold."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.infer.kinds import (
    FEW_VALUES,
    ROW_COUNTER,
    WHOLE_NUMBERS,
    Judgement,
    could_name_subjects,
    counts_time,
    judge_column,
    name_words,
    names_an_owner,
)
from knnlab.data.infer.subjects import distinct_rows, find_subjects
from knnlab.data.parse.convert import Converter
from knnlab.data.parse.dates import parse_dates
from knnlab.data.parse.numbers import Units, parse_numbers
from knnlab.data.read.header import UNNAMED, Wanted, locate_columns
from knnlab.data.read.raw import BadCellError, Chunk, RawTable, as_text
from knnlab.data.table import no_rows, open_table
from knnlab.errors import UserError

GIVEN = "as you asked"
SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 2_000_000
_COMPARED_ROWS = 20_000
_NOT_AN_EVENT = re.compile(
    r"birth|\b(born|dob|bday|due|built|founded)\b|expir|geburt|naissance|nacimiento|出生|生日"
)
_LIFETIME = np.timedelta64(30 * 365, "D")


@dataclass(frozen=True)
class TableProfile:
    target: str
    """The label column, as the header spells it."""
    columns: dict[str, ColumnKind]
    reasons: dict[str, str]
    file_format: FileFormat
    """The given settings, and what a later file of a single row could not show by itself."""
    group: str | None
    """An identifier whose values repeat, such as a patient's."""
    order: str | None
    """A date that orders events."""


def profile_table(
    path: Path | str,
    target: str,
    file_format: FileFormat,
    given: Mapping[str, ColumnKind] | None = None,
    *,
    only_given: bool = False,
) -> TableProfile:
    """Judge every column but the target, whose cells are not looked at. `given` kinds win."""
    wanted = Wanted([*(given or ()), target] if only_given else [target], target)
    table = open_table(path, wanted, file_format, labelled=True)
    target = table.header[
        locate_columns(table.name, table.header, Wanted([target], target), ())[target]
    ]
    asked = _as_in_header(table, given or {}, target)
    names = Wanted(
        [n for n in table.header if n != target and (n in asked or not only_given)], None
    )
    positions = locate_columns(table.name, table.header, names, ())
    sample = _sample(table, list(positions.values()))
    cells = {
        name: column
        for name, column in zip(positions, sample.columns, strict=True)
        if name in asked or column.null_count < len(column) or not name.startswith(UNNAMED)
    }
    if not cells:
        raise UserError(
            f"{table.name} has no column besides the label {target!r}. Add columns to predict from."
        )
    distinct = distinct_rows(cells)
    judged = {name: _judge(name, cells, distinct, file_format) for name in cells}
    verdicts = judged | {
        name: Judgement(kind, GIVEN, judged[name].is_group and kind == "identifier")
        for name, kind in asked.items()
    }
    kinds = {name: verdict.kind for name, verdict in verdicts.items()}
    converter = Converter(table, {name: positions[name] for name in cells}, kinds, file_format)
    conventions = {
        name: converter.settle(name, cells[name], sample.lines)
        for name, kind in kinds.items()
        if kind in ("number", "time")
    }
    group = _named_group(verdicts, cells)
    if group is None:
        compared = {name: cells[name].take(distinct[:_COMPARED_ROWS]) for name in cells}
        group = _group_of_near_copies(compared, verdicts, conventions, file_format)
        if group:
            kinds[group] = "identifier"
            verdicts[group] = Judgement("identifier", "rows that share a value are near-copies")
    group = group or _repeating_identifier(kinds, cells, judged)
    numbers = {name: cells[name] for name in kinds if kinds[name] == "number"}
    times = {name: cells[name] for name in kinds if kinds[name] == "time"}
    settled = {
        "decimal": file_format.decimal or _decimal(table, numbers, conventions),
        "date_format": file_format.date_format or _agreed({conventions[name] for name in times}),
    }
    return TableProfile(
        target=target,
        columns=kinds,
        reasons={name: verdict.reason for name, verdict in verdicts.items()},
        file_format=file_format.model_copy(update=settled),
        group=group,
        order=_order(times, conventions, file_format) or _numbered_order(numbers),
    )


def _as_in_header(
    table: RawTable, given: Mapping[str, ColumnKind], target: str
) -> dict[str, ColumnKind]:
    positions = locate_columns(table.name, table.header, Wanted(given, None), ())
    kinds = {table.header[position]: given[name] for name, position in positions.items()}
    if kinds.pop(target, "identifier") != "identifier":
        raise UserError(
            f"{target!r} is the label, so it cannot be a feature. Remove it from data.columns."
        )
    return kinds


def _judge(
    name: str, cells: dict[str, pa.Array], distinct: np.ndarray, file_format: FileFormat
) -> Judgement:
    """A row counter stays one when whole rows are entered twice."""
    verdict = judge_column(name, cells[name], file_format)
    if verdict.reason == WHOLE_NUMBERS and FEW_VALUES < len(distinct) < len(cells[name]):
        once = judge_column(name, cells[name].take(distinct), file_format)
        # A measurement is different in each distinct row if it alone tells rows apart.
        others = {other: column for other, column in cells.items() if other != name}
        if once.reason == ROW_COUNTER and others and 2 * len(distinct_rows(others)) > len(distinct):
            return once
    return verdict


def _named_group(verdicts: dict[str, Judgement], cells: dict[str, pa.Array]) -> str | None:
    """The coarsest owner, a patient before a visit, keeps the finer ones together too."""
    groups = [name for name, verdict in verdicts.items() if verdict.is_group]
    return min(groups, key=lambda n: (not names_an_owner(n), len(cells[n].unique())), default=None)


def _group_of_near_copies(
    cells: dict[str, pa.Array],
    verdicts: dict[str, Judgement],
    conventions: dict[str, str | None],
    file_format: FileFormat,
) -> str | None:
    texts, numbers, whole = {}, {}, []
    for name, (kind, reason, _) in verdicts.items():
        if kind == "identifier" or (kind == "category" and reason != GIVEN):
            texts[name] = cells[name]
        elif kind == "number":
            with suppress(BadCellError):  # Reading the table names the cell.
                values = parse_numbers(
                    cells[name], conventions[name], file_format, Units(), accept_plain=True
                )
                numbers[name] = values.to_numpy(zero_copy_only=False)
                if reason == WHOLE_NUMBERS and not counts_time(name, cells[name]):
                    whole.append(name)
    return find_subjects(texts, pd.DataFrame(numbers), whole) if numbers else None


def _repeating_identifier(
    kinds: dict[str, ColumnKind], cells: dict[str, pa.Array], judged: dict[str, Judgement]
) -> str | None:
    names = (name for name, kind in kinds.items() if kind == "identifier")
    return next((n for n in names if could_name_subjects(n, cells[n], judged[n])), None)


def _sample(table: RawTable, positions: list[int]) -> Chunk:
    most = min(SAMPLE_ROWS, max(1_000, SAMPLE_CELLS // max(1, len(positions))))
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
    return Chunk([as_text(pa.concat_arrays(parts)[:most]) for parts in columns], lines[:most])


def _agreed(conventions: set[str | None]) -> str | None:
    shown = conventions - {None}
    return shown.pop() if len(shown) == 1 else None


def _decimal(
    table: RawTable, numbers: dict[str, pa.Array], conventions: dict[str, str | None]
) -> str | None:
    """Return the decimal mark, unless it is a point that no later file will leave in doubt."""
    mark = _agreed({conventions[name] for name in numbers})
    if mark != "." or table.separator == ";":
        return mark
    has_commas = any(pc.match_substring(cells, ",").true_count for cells in numbers.values())
    return mark if has_commas else None


def _order(
    times: dict[str, pa.Array], conventions: dict[str, str | None], file_format: FileFormat
) -> str | None:
    """Choose the date column that the file is sorted by, or else the first that dates events."""
    is_sorted = {}
    for name, cells in times.items():
        try:
            values = parse_dates(cells, conventions[name], file_format).drop_null().to_numpy()
        except BadCellError:
            continue  # Reading the table names the cell.
        is_usable = len(values) >= 0.9 * len(cells) and len(np.unique(values)) >= 5
        if not is_usable or _NOT_AN_EVENT.search(name_words(name)):
            continue
        steps = np.diff(values).astype(np.int64)
        in_order = bool((steps >= 0).all() or (steps <= 0).all())
        if in_order or np.ptp(values) < _LIFETIME:
            is_sorted[name] = in_order
    return max(is_sorted, key=is_sorted.__getitem__, default=None)


def _numbered_order(numbers: dict[str, pa.Array]) -> str | None:
    events = (name for name in numbers if not _NOT_AN_EVENT.search(name_words(name)))
    return next((name for name in events if counts_time(name, numbers[name])), None)
