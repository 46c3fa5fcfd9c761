"""Read Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import arff

from knnlab.data.read.raw import Chunk, RawTable, batches, check_width, spell
from knnlab.data.read.text import TextFile
from knnlab.errors import UserError

_WORD = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s,{}'"]+)"""
_ATTRIBUTE = re.compile(
    rf"\s*@attribute\s+({_WORD})\s*(\{{\s*{_WORD}(?:\s*,\s*{_WORD})*\s*\}})?", re.IGNORECASE
)


def open_arff(text: TextFile) -> RawTable:
    with _load(text) as (header, _):
        check_width(text.source.name, len(header))

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        with _load(text) as (_, rows):
            cells = ((line, [spell(row[i]) for i in positions]) for line, row in rows)
            yield from batches(cells, len(positions))

    return RawTable(text.source.name, header, chunks, unit="line")


@contextmanager
def _load(text: TextFile) -> Iterator[tuple[list[str], Iterator[tuple[int, list[Any]]]]]:
    """Yield the column names, and the rows with their line numbers."""
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for line in text.lines():
            number += 1
            yield _simplified(line)

    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        yield [name for name, _ in content["attributes"]], ((number, r) for r in content["data"])
    except (arff.ArffException, ValueError) as error:
        raise UserError(
            f"{text.source.name}, line {number} is not valid ARFF. Each row needs one value for "
            "each @attribute, separated by commas, quoted if it has spaces, and declared if the "
            "attribute lists its values."
        ) from error


def _simplified(line: str) -> str:
    """Declare all but nominal attributes as text: liac-arff lacks dates and truncates integers."""
    if attribute := _ATTRIBUTE.match(line):
        return f"@attribute {attribute[1]} {attribute[2] or 'string'}"
    return "@relation table" if line.lstrip().lower().startswith("@relation") else line
