"""Write a table piece by piece, as CSV or Parquet. The file appears only once it is complete."""

import csv
import io
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from knnlab.data.read.raw import as_text, is_number_list
from knnlab.errors import UserError

_OTHER_FORMATS = (".xlsx", ".xls", ".tsv", ".json", ".gz", ".zip")
_FORMULA = r"^[=+\-@\t\r＝＋－＠]"
_NUMBER_OR_SIGN = r"^[+-]((\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?)?$"
_SIGNED_WORDS = r"^[+-][\pL\pN_ .+-]*$"  # such as -high: without brackets, it calls no function
_NEEDS_QUOTES = r'[",;\t\r\n]'


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give -o the name of a file.")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UserError(f"knnlab does not write {path.suffix} files. Use .csv or .parquet.")


def location(path: Path) -> Path:
    """The absolute path that writing to `path` replaces: a link itself, never its target."""
    return path.parent.resolve() / path.name


def write_tables(tables: Iterable[pa.Table], path: Path | None, *, upload: bool = False) -> None:
    """Write to `path`, or as CSV to standard output.

    `upload` marks a submission file, whose ids and labels must match the competition's exactly.
    There, text such as `-high` is not escaped for spreadsheets.
    """
    with _draft(path) as draft:
        if path and path.suffix.lower() == ".parquet":
            _write_parquet(tables, draft)
        else:
            _write_csv(tables, draft, _SIGNED_WORDS if upload else _NUMBER_OR_SIGN)


def _is_device(path: Path) -> bool:
    """Whether `path` is a device or a pipe. /dev/stdout is one even when it leads to a file."""
    streams = Path("/dev"), Path("/dev/fd").resolve()
    is_stream = path.is_symlink() and location(path).parent in streams
    return is_stream or (path.exists() and not path.is_file())


@contextmanager
def _draft(path: Path | None) -> Iterator[Path]:
    """Yield a temporary file, and move or copy it to `path` if the block succeeds."""
    target = location(path) if path and not _is_device(path) else None
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target and target.parent, prefix=".knnlab-") as scratch:
        draft = Path(scratch, "table")
        yield draft
        if target:
            draft.replace(target)
        elif path:
            with draft.open("rb") as content, path.open("wb") as device:
                shutil.copyfileobj(content, device)
        else:
            with draft.open(encoding="utf-8", newline="") as text:
                shutil.copyfileobj(text, sys.stdout)


def _write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    with ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)


def _write_csv(tables: Iterable[pa.Table], path: Path, harmless: str) -> None:
    with path.open("wb") as file:
        for number, table in enumerate(tables):
            if number == 0:
                header = io.StringIO()
                names = as_plain_text(pa.array(table.column_names)).to_pylist()
                csv.writer(header, lineterminator="\n").writerow(names)
                file.write(header.getvalue().encode())
            columns = [_for_csv(column.combine_chunks(), harmless) for column in table.columns]
            texts = (column for column in columns if column.type == pa.string())
            # Arrow quotes all text or none, and a Kaggle submission should have no quotes.
            quoted = any(pc.match_substring_regex(t, _NEEDS_QUOTES).true_count for t in texts)
            style = "needed" if quoted else "none"
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
            pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)


def _for_csv(column: pa.Array, harmless: str) -> pa.Array:
    if pa.types.is_timestamp(column.type) or is_number_list(column.type):
        return as_text(column)
    if column.type == pa.large_string() or pa.types.is_dictionary(column.type):  # as pandas gives
        column = column.cast(pa.string())
    return as_plain_text(column, harmless) if column.type == pa.string() else column


def as_plain_text(cells: pa.Array, harmless: str = _NUMBER_OR_SIGN) -> pa.Array:
    """Put an apostrophe before the text that a spreadsheet would run as a formula.

    >>> as_plain_text(pa.array(["=1+1", "-2+3", "-2.5", "-", "a=b"])).to_pylist()
    ["'=1+1", "'-2+3", '-2.5', '-', 'a=b']
    """
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not risky.true_count:
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, harmless))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
