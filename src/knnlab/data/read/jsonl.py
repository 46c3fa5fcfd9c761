"""Read JSON lines: an object per line, whose keys name the columns."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from knnlab.data.limits import check_width
from knnlab.data.read.raw import Chunk, RawTable, batches, spell
from knnlab.data.read.text import TextFile
from knnlab.errors import UserError


def open_jsonl(text: TextFile) -> RawTable:
    name = text.source.name
    seen: dict[str, Any] = {}
    for _, record in _records(text):  # A key may first appear on the last line.
        seen |= record
        check_width(name, len(seen))
    keys = list(seen)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        chosen = [keys[position] for position in positions]
        rows = ((line, [_spell(row.get(key)) for key in chosen]) for line, row in _records(text))
        return batches(rows, len(chosen))

    return RawTable(name, [key.strip() for key in keys], chunks, unit="line")


def _records(text: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    # pyarrow's reader would refuse a column that has both numbers and text.
    for number, line in enumerate(text.lines(), 1):
        if line.isspace():
            continue
        try:
            record = json.loads(line)
            if "\\ud" in line.lower():  # Half of a surrogate pair is no text.
                json.dumps(record, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UserError(
                f"{text.source.name}, line {number} is not one whole JSON object. Write an object "
                "on each line, as pandas does with to_json(orient='records', lines=True)."
            )
        if record:
            yield number, record


def _spell(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else spell(value)
