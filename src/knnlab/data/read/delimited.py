"""Read separated text in blocks: regular ones with pyarrow, the rest row by row."""

import csv
import io
import re
from _csv import Reader
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from knnlab.data.format import FileFormat
from knnlab.data.read.header import HEAD_ROWS, HeaderLayout, Row, Wanted, find_layout, fit_row
from knnlab.data.read.input_file import InputFile
from knnlab.data.read.raw import Chunk, RawTable, cell_too_long, characters, check_width
from knnlab.data.read.text import TextFile
from knnlab.errors import UserError

BLOCK_CHARACTERS = 8_000_000
# Each column of a block has a fixed cost, so a wide table is read in larger blocks.
_COLUMNS_PER_BLOCK, _MAX_BLOCKS_AT_ONCE = 400, 8
_SEPARATORS = ",;\t| "  # a space stands for any whitespace
_NO_SEPARATOR = "\x1f"  # for a table of one column
_SNIFFED_CHARACTERS = 8_000


def open_delimited(
    text: TextFile, lines: list[str], wanted: Wanted, file_format: FileFormat
) -> RawTable:
    """Open separated text, given its first lines."""
    source = text.source
    separator = file_format.separator or _separator_of(source, lines, wanted, file_format)
    above = max(0, (file_format.header_row or 0) - 1)
    rows = list(islice(_head_rows(source, lines, separator, above), HEAD_ROWS))
    layout = find_layout(source.name, rows, wanted, file_format)
    check_width(source.name, len(layout.header))
    chunks = _Body(text, separator, layout).chunks
    return RawTable(source.name, layout.header, chunks, separator, unit="line")


def _separator_of(
    source: InputFile, lines: list[str], wanted: Wanted, file_format: FileFormat
) -> str:
    """Detect the separator from the file's first lines."""
    filled = list(islice(filter(str.strip, lines), HEAD_ROWS))
    features = [name for name in wanted.names if name != wanted.target]
    is_one_column = len(features) == 1 and Wanted(features).count_in(filled[:1])
    if not filled or (is_one_column and file_format.header_row in (None, 1)):
        return _NO_SEPARATOR
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?\s*', filled[0], re.IGNORECASE):
        return declared[1]
    # Texts hold every mark, so a header that has the wanted names is the surer guide.
    for mark in _SEPARATORS.strip(" "):
        names = [cell.strip(' "\n') for cell in filled[0].split(mark)]
        if (
            len(names) > 1
            and all(names[1:])
            and wanted.count_in(names)
            and mark in "".join(filled[1:])
        ):
            return mark
    from clevercsv import Detector  # Slow to load, and only the prepare stage needs it.

    fitting = max(3, _SNIFFED_CHARACTERS // max(map(len, filled)))
    sample = "".join(line.strip(" \n") + "\n" for line in filled[-fitting:])
    dialect = Detector().detect(sample, delimiters=list(_SEPARATORS))
    if dialect is None or dialect.delimiter is None:
        raise UserError(
            f"It is unclear what separates the columns of {source.name}. Set data.format.separator."
        )
    return dialect.delimiter or _NO_SEPARATOR


def _split(lines: Iterable[str], separator: str, *, strict: bool) -> Reader:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _head_rows(source: InputFile, lines: list[str], separator: str, skip: int) -> Iterator[Row]:
    reader = _split(lines[skip:], separator, strict=False)
    line = skip + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(line, cells)
            line = skip + reader.line_num + 1
    except csv.Error:
        raise cell_too_long(f"{source.name}, line {line}") from None


@dataclass(frozen=True)
class _Body:
    """The lines below the header."""

    text: TextFile
    separator: str
    layout: HeaderLayout

    @property
    def _blocks_at_once(self) -> int:
        return min(1 + len(self.layout.header) // _COLUMNS_PER_BLOCK, _MAX_BLOCKS_AT_ONCE)

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        line, unfinished = self.layout.first_line, ""
        for block in self.text.blocks(BLOCK_CHARACTERS * self._blocks_at_once, line):
            block = unfinished + block
            chunk = self._parse_regular(block, line)
            if chunk is None:
                chunk, unfinished = self._parse_by_row(block, line)
                line += block.count("\n") - unfinished.count("\n")
            else:
                line, unfinished = line + len(chunk.lines), ""
            yield chunk.data_cells(positions, self.layout.headings)
        if unfinished:
            raise UserError(
                f"{self._place(line)} opens a quotation mark that is never closed. "
                "Close it, or export the file again if it was cut short."
            )

    def _parse_regular(self, text: str, line: int) -> Chunk | None:
        """Parse a block in which each line is one whole row; return None for any other."""
        if not self._is_tidy(block := text.encode()):
            return None
        names = [str(position) for position in range(len(self.layout.header))]
        # pyarrow gets a copy in its own memory. Its threads release their input late, and
        # releasing a Python object while the interpreter exits would abort the process.
        copy = pa.BufferOutputStream()
        copy.write(block)
        try:
            table = arrow_csv.read_csv(
                copy.getvalue(),
                arrow_csv.ReadOptions(
                    column_names=names, block_size=2**20 * self._blocks_at_once**2
                ),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        if b'"' in block and any(b"\n" in characters(cells) for cells in columns):
            return None
        return Chunk(columns, np.arange(line, line + table.num_rows))

    def _is_tidy(self, block: bytes) -> bool:
        """Whether pyarrow can parse it: no runs of whitespace, no space before an opening quote."""
        if self.separator == " ":
            return not any(spacing in b"\n" + block for spacing in (b"\t", b"  ", b"\n ", b" \n"))
        if b'"' not in block:
            return True
        return not any(
            spacing in block for spacing in (f'{self.separator} "'.encode(), b'  "', b'\n "')
        )

    def _parse_by_row(self, block: str, first_line: int) -> tuple[Chunk, str]:
        """Return the block's rows, and the text of a last row whose quoted cell runs on."""
        header, lines = self.layout.header, list(io.StringIO(block))
        reader = _split(lines, self.separator, strict=True)
        rows, starts, done = [], [], 0
        try:
            for cells in reader:
                if len(cells) == len(header):
                    rows.append(cells)
                    starts.append(first_line + done)
                elif any(cell.strip() for cell in cells):
                    rows.append(fit_row(self._place(first_line + done), cells, header))
                    starts.append(first_line + done)
                done = reader.line_num
        except csv.Error as error:
            place = self._place(first_line + done)
            if "field limit" in str(error):
                raise cell_too_long(place) from error
            if "end of data" not in str(error):
                raise UserError(
                    f"{place} has a stray quotation mark. Put the whole cell in quotes, "
                    "and double the marks inside it."
                ) from error
        return Chunk.from_rows(rows, starts, len(header)), "".join(lines[done:])

    def _place(self, line: int) -> str:
        return f"{self.text.source.name}, line {line}"
