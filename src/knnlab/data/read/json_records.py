"""Read JSON objects, one on each line or all in one array. Their keys name the columns."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from knnlab.data.read.raw import Chunk, RawTable, batches, check_width, spell
from knnlab.data.read.text import TextFile
from knnlab.errors import UserError

MAX_JSON_ARRAY_CHARACTERS = 500_000_000
_Record = tuple[int, dict[str, Any]]  # its number, from 1, and its cells


def open_jsonl(text: TextFile) -> RawTable:
    return _table(text.source.name, partial(_line_records, text), "line")


def open_json_array(text: TextFile) -> RawTable:
    records = _array_records(text)
    return _table(text.source.name, lambda: records, "record")


def _table(name: str, records: Callable[[], Iterable[_Record]], unit: str) -> RawTable:
    seen: dict[str, Any] = {}
    for _, record in records():  # A key may first appear in the last record.
        seen |= record
        check_width(name, len(seen))
    keys = list(seen)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        chosen = [keys[position] for position in positions]
        rows = ((line, [_spell(row.get(key)) for key in chosen]) for line, row in records())
        return batches(rows, len(chosen))

    return RawTable(name, [key.strip() for key in keys], chunks, unit=unit)


def _array_records(text: TextFile) -> list[_Record]:
    name, content = text.source.name, text.whole(MAX_JSON_ARRAY_CHARACTERS)
    if content is None:
        raise UserError(
            f"{name} is a JSON array of more than {MAX_JSON_ARRAY_CHARACTERS:,} characters, the "
            "limit. Save it as JSON lines, CSV or Parquet."
        )
    try:
        records = list(enumerate(_loads(content), 1))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON ({error}). Export it again.") from None
    for number, record in records:
        if not isinstance(record, dict):
            raise UserError(
                f"{name}, record {number} is not a JSON object. Write an object for each row, as "
                "pandas does with to_json(orient='records')."
            )
    return [(number, record) for number, record in records if record]


def _line_records(text: TextFile) -> Iterator[_Record]:
    # pyarrow's reader would refuse a column that has both numbers and text.
    for number, line in enumerate(text.lines(), 1):
        if line.isspace():
            continue
        try:
            record = _loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UserError(
                f"{text.source.name}, line {number} is not one whole JSON object. Write an object "
                "on each line, as pandas does with to_json(orient='records', lines=True)."
            )
        if record:
            yield number, record


def _loads(content: str) -> Any:
    value = json.loads(content)
    if "\\ud" in content or "\\uD" in content:  # Half of a surrogate pair is no text.
        json.dumps(value, ensure_ascii=False).encode()
    return value


def _spell(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else spell(value)
