"""Read a file as lines of text."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from knnlab.data import limits
from knnlab.data.read.sniff import sniff_encoding
from knnlab.data.read.source import InputFile
from knnlab.errors import UserError

_ENCODING_SAMPLE_BYTES = 4_000_000
_HEAD_CHARACTERS = 1_000_000


def encoding_of(source: InputFile) -> str:
    with source.open() as (stream, _):
        head = stream.read(_ENCODING_SAMPLE_BYTES)
        return sniff_encoding(source.name, head + stream.readline(_ENCODING_SAMPLE_BYTES))


@dataclass(frozen=True)
class TextFile:
    """A file's characters, with every kind of line end read as a newline."""

    source: InputFile
    encoding: str

    @contextmanager
    def open(self) -> Iterator[tuple[TextIO, Callable[[], int]]]:
        with self.source.open() as (stream, position):
            try:
                # Bytes that do not decode are kept, so that `encode` can name their line.
                yield io.TextIOWrapper(stream, self.encoding, "surrogateescape"), position
            except UnicodeError as error:
                raise self._not_text(self.source.name) from error

    def head(self) -> list[str]:
        with self.open() as (text, _):
            head = self.read(text, _HEAD_CHARACTERS).removeprefix("\ufeff")
        self.encode(head, first_line=1)
        return list(io.StringIO(head))

    def read(self, text: TextIO, characters: int) -> str:
        """Return about that many characters, up to the end of a line."""
        block = text.read(characters)
        rest = text.readline(limits.MAX_LINE_CHARACTERS)
        if len(rest) == limits.MAX_LINE_CHARACTERS:
            raise UserError(
                f"{self.source.name} has a line longer than the limit of "
                f"{limits.MAX_LINE_CHARACTERS:,} characters. A table needs a line for each row."
            )
        return block + rest

    def encode(self, block: str, first_line: int) -> bytes:
        """Return the block as UTF-8, or name the line that was not text."""
        position = block.find("\0")
        if position < 0:
            try:
                return block.encode()
            except UnicodeEncodeError as error:
                position = error.start
        line = first_line + block.count("\n", 0, position)
        raise self._not_text(f"{self.source.name}, line {line}")

    def _not_text(self, place: str) -> UserError:
        return UserError(
            f"{place} has a NUL or other bytes that are not {self.encoding} text. If it is a text "
            "file, set data.format.encoding (such as gbk, cp1252 or utf-16) or save it as UTF-8. "
            "Otherwise save the table as CSV, xlsx or Parquet."
        )
