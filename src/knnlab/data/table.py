"""Read a file, or rows in memory, into typed columns."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from knnlab.data.columnar import frame_of, to_pandas
from knnlab.data.format import MAX_CATEGORIES, ColumnKind, FileFormat
from knnlab.data.parse.convert import Column, Converter
from knnlab.data.read.arff import open_arff
from knnlab.data.read.delimited import open_delimited
from knnlab.data.read.header import Wanted, locate_columns, name_key
from knnlab.data.read.input_file import ZIP_START, InputFile
from knnlab.data.read.json_records import open_json_array, open_jsonl
from knnlab.data.read.parquet import open_parquet
from knnlab.data.read.raw import Chunk, RawTable, as_text, blank_out, characters, spell
from knnlab.data.read.text import TextFile, encoding_of
from knnlab.data.read.workbook import open_workbook
from knnlab.errors import UserError
from knnlab.overlap import read_ahead

_ARFF_START = re.compile(r"@relation\s", re.IGNORECASE)
_JSON_START = re.compile(r'\[$|\[?\s*\{\s*("|$)')
_JSON_ARRAY_START = re.compile(r'\s*\[\s*\{\s*["}]')
_SHEET_ERROR = re.compile(r"#[A-Za-z].*")
_TOTALS = re.compile(r"((grand )?totals?|sum|summe|gesamt|合计|总计):?", re.IGNORECASE)


def iter_table(
    path: Path | str,
    columns: Mapping[str, ColumnKind],
    file_format: FileFormat,
    *,
    target: str | None = None,
    label: ColumnKind = "category",
    optional: Collection[str] = (),
) -> Iterator[pd.DataFrame]:
    """Yield the table in frames of bounded size. See `read_table`."""
    kinds = dict(columns) if target is None else {**columns, target: label}
    for part in _read_parts(path, kinds, file_format, target, optional, {}):
        yield _to_frame([part], kinds)


def read_table(
    path: Path | str,
    columns: Mapping[str, ColumnKind],
    file_format: FileFormat,
    *,
    target: str | None = None,
    label: ColumnKind = "category",
    optional: Collection[str] = (),
    window: Mapping[str, tuple[float, float]] | None = None,
) -> pd.DataFrame:
    """Return the named columns and then the target, indexed by position among the data rows.

    Columns named in `optional` are left out if the file lacks them. `window` keeps the rows
    with low < value < high in each of its columns.
    """
    kinds = dict(columns) if target is None else {**columns, target: label}
    parts = list(_read_parts(path, kinds, file_format, target, optional, window or {}))
    return _to_frame(parts, kinds)


def with_test_rows(
    frame: pd.DataFrame,
    path: Path,
    kinds: Mapping[str, ColumnKind],
    file_format: FileFormat,
    target: str,
    window: Mapping[str, tuple[float, float]] | None,
) -> pd.DataFrame:
    """Append the labelled rows of the test file at `path`, continuing the index of `frame`."""
    ids = [name for name, kind in kinds.items() if kind == "identifier"]
    label: ColumnKind = "number" if frame[target].dtype.kind == "f" else "category"
    test = read_table(
        path, kinds, file_format, target=target, label=label, optional=ids, window=window
    )
    test = (
        test[test[target].notna()].reindex(columns=frame.columns).astype(dict.fromkeys(ids, "str"))
    )
    if test.empty or not (label == "number" or test[target].isin(frame[target].unique()).any()):
        raise UserError(
            f"No row of {path.name} has a label of the training file, such as "
            f"{frame[target].iloc[0]!r}. Give split.path a file whose labels are spelt the same."
        )
    test.index += frame.index[-1] + 1
    joined = pd.concat([frame, test])
    for name in frame.select_dtypes("category"):
        joined[name] = union_categoricals(
            [frame[name], test[name].cat.remove_unused_categories()], sort_categories=True
        )
    return joined


def parse_frame(
    frame: pd.DataFrame, columns: Mapping[str, ColumnKind], file_format: FileFormat
) -> pd.DataFrame:
    """Return rows of text, numbers or timestamps as `read_table` would, under the same index."""

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        cells = [_cells_of(frame.iloc[:, position]) for position in positions]
        yield Chunk(cells, np.arange(1, len(frame) + 1))

    table = RawTable("The input", [str(name) for name in frame.columns], chunks)
    positions = locate_columns(table.name, table.header, Wanted(list(columns)))
    chunk = next(chunks(list(positions.values())))
    converted = Converter(table, positions, columns, file_format).convert(chunk)
    return _to_frame([_Part(converted, frame.index)], columns)


def open_table(
    path: Path | str, wanted: Wanted, file_format: FileFormat, *, labelled: bool
) -> RawTable:
    """Open a table with the reader that its first bytes call for, whatever its extension."""
    source = InputFile(Path(path), file_format.member, usual_member="train" if labelled else None)
    if source.path.is_dir():
        return open_parquet(source)
    with source.open() as (stream, _):
        start = stream.read(6)
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable():
        return open_parquet(source)
    if start.startswith(ZIP_START):
        return open_workbook(source, wanted, file_format)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(
            f"{source.name} is an old (xls) or password-protected workbook. "
            "Save it as xlsx without a password, or as CSV."
        )
    text = TextFile(source, encoding_of(source, start, file_format.encoding))
    if _JSON_ARRAY_START.match(text.first_characters(1_000)):
        return open_json_array(text)
    head = text.head()
    first = next((line for line in map(str.strip, head) if line and line[0] not in "%#/`"), "")
    if _ARFF_START.match(first):
        return open_arff(text)
    if _JSON_START.match(first):
        return open_jsonl(text)
    return open_delimited(text, head, wanted, file_format)


def no_rows(table: RawTable) -> UserError:
    return UserError(f"{table.name} has a header but no data rows. Export the table again.")


@dataclass(frozen=True)
class _Part:
    """One chunk's typed columns, and its rows' positions among the data rows of the file."""

    columns: dict[str, Column]
    rows: pd.Index


class _Window:
    """Applies `data.window` to chunks. It records the ranges seen, to explain an empty result."""

    def __init__(
        self, bounds: Mapping[str, tuple[float, float]], kinds: Mapping[str, ColumnKind]
    ) -> None:
        asked = {name_key(name): name for name in kinds}
        self.bounds = {
            name if name in kinds else asked.get(name_key(name), name): span
            for name, span in bounds.items()
        }
        for name in self.bounds:
            if kinds.get(name, "number") != "number":
                raise UserError(
                    f"data.window limits {name!r}, which is not a number column. "
                    "Remove it from data.window, or make it a number in data.columns."
                )
        self._seen = dict.fromkeys(self.bounds, (np.nan, np.nan))
        self._kept = 0

    def contains(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        masks = []
        for name, (low, high) in self.bounds.items():
            values = columns[name]
            masks.append((low < values) & (values < high))
            least, most = self._seen[name]
            self._seen[name] = (
                np.fmin.reduce(values, initial=least),
                np.fmax.reduce(values, initial=most),
            )
        inside = np.logical_and.reduce(masks)
        self._kept += int(inside.sum())
        return inside

    def check_not_empty(self, source: str) -> None:
        if self.bounds and not self._kept:
            asked = (f"{low:.10g} < {n} < {high:.10g}" for n, (low, high) in self.bounds.items())
            seen = (f"{n} from {low:.10g} to {high:.10g}" for n, (low, high) in self._seen.items())
            raise UserError(
                f"No row of {source} has {' and '.join(asked)}. The file has "
                f"{' and '.join(seen)}. Change data.window, or set data.window=null for all rows."
            )


def _read_parts(
    path: Path | str,
    kinds: dict[str, ColumnKind],
    file_format: FileFormat,
    target: str | None,
    optional: Collection[str],
    bounds: Mapping[str, tuple[float, float]],
) -> Iterator[_Part]:
    window = _Window(bounds, kinds)
    needed: dict[str, ColumnKind] = {**kinds, **dict.fromkeys(window.bounds, "number")}
    wanted = Wanted(list(needed), target)
    labelled = target is not None and target not in optional
    table = open_table(path, wanted, file_format, labelled=labelled)
    positions = locate_columns(table.name, table.header, wanted, {*optional} - {*window.bounds})
    converter = Converter(table, positions, needed, file_format)
    levels = {n: pa.array([], pa.string()) for n in positions if needed[n] == "category"}
    levels.pop(target or "", None)
    count = 0
    for chunk in read_ahead(_data_chunks(table, list(positions.values()))):
        columns = converter.convert(chunk)
        if target and target in columns and needed[target] == "category":
            columns[target] = _without_missing_labels(columns[target], file_format)
        rows: pd.Index = pd.RangeIndex(count, count + len(chunk.lines))
        if window.bounds:
            kept = np.flatnonzero(window.contains(columns))
            columns = {name: columns[name].take(kept) for name in kinds if name in columns}
            rows = pd.Index(kept + count)
        count += len(chunk.lines)
        levels = {n: _add_levels(table, n, seen, columns[n]) for n, seen in levels.items()}
        if len(rows):
            yield _Part(columns, rows)
    window.check_not_empty(table.name)


def _without_missing_labels(labels: pa.Array, file_format: FileFormat) -> pa.Array:
    """Blank the `missing_labels`, and spreadsheet errors such as `#N/A` that are `missing`."""
    errors = [text.upper() for text in file_format.missing if _SHEET_ERROR.fullmatch(text)]
    if not file_format.missing_labels and b"#" not in characters(labels):
        return labels  # as in most files: no label can match
    spellings = pa.array([*errors, *(file_format.missing_labels or ())], pa.string())
    return blank_out(labels, pc.is_in(labels, spellings))


def _data_chunks(table: RawTable, positions: list[int]) -> Iterator[Chunk]:
    """Yield the chunks that have rows, and refuse a table that ends in a row of totals."""
    rows = 0
    for chunk in table.chunks([0, *positions]):
        if len(chunk.lines):
            rows += len(chunk.lines)
            last_cell, last_line = chunk.columns[0][-1:], chunk.lines[-1]
            yield Chunk(chunk.columns[1:], chunk.lines)
    if not rows:
        raise no_rows(table)
    word = as_text(last_cell)[0].as_py() or ""
    if rows > 2 and _TOTALS.fullmatch(word):
        # If other rows have the same word, it is an ordinary value of the column.
        uses = (pc.equal(as_text(chunk.columns[0]), word).true_count for chunk in table.chunks([0]))
        if sum(uses) == 1:
            raise UserError(
                f"{table.place(last_line)} is a row of totals ({word!r}). Delete the row."
            )


def _add_levels(table: RawTable, name: str, seen: pa.Array, cells: pa.Array) -> pa.Array:
    """Return the categories seen so far with those in `cells`, and refuse too many."""
    levels = pa.concat_arrays([seen, cells]).unique().drop_null()
    if len(levels) > MAX_CATEGORIES:
        raise UserError(
            f"Column {name!r} of {table.name} has more than {MAX_CATEGORIES:,} categories, the "
            "limit. Make it text or an identifier in data.columns, or merge its rare values."
        )
    return levels


def _cells_of(column: pd.Series) -> pa.Array:
    if column.dtype in (np.float64, np.int64) or column.dtype.kind == "M":
        return pa.array(column)
    cells = zip(column.array, column.isna(), strict=True)
    try:
        return pa.array(
            [None if is_missing else spell(value) for value, is_missing in cells], pa.string()
        )
    except UnicodeEncodeError as error:
        raise UserError(f"The value of {column.name!r} is not valid text. Use UTF-8.") from error


def _to_frame(parts: list[_Part], kinds: Mapping[str, ColumnKind]) -> pd.DataFrame:
    """Join the parts, emptying them column by column so that the table is never held twice."""
    columns = {}
    for name in list(parts[0].columns):
        columns[name] = _joined([part.columns.pop(name) for part in parts], kinds[name])
        if len(parts) > 1:
            pa.default_memory_pool().release_unused()
    return frame_of(columns, parts[0].rows.append([part.rows for part in parts[1:]]))


def _joined(parts: list[Column], kind: ColumnKind) -> np.ndarray | pd.api.extensions.ExtensionArray:
    if kind in ("number", "time"):
        return np.concatenate(parts)
    cells = pa.chunked_array(parts)
    return to_pandas(cells.dictionary_encode() if kind == "category" else cells)
