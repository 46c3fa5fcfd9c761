"""Read a file as lines of text."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO, cast

from knnlab.data.read.input_file import InputFile
from knnlab.errors import UserError
from knnlab.progress import progress

MAX_LINE_CHARACTERS = 4_000_000
_HEAD_CHARACTERS = 1_000_000
# Bytes that do not decode become NUL, which no table has, so that their line can be named.
_MARK_AS_NUL = "knnlab.nul"
codecs.register_error(_MARK_AS_NUL, lambda error: ("\0", cast(UnicodeDecodeError, error).end))


def encoding_of(source: InputFile, start: bytes, setting: str | None) -> str:
    """Return the encoding of a file that starts with these bytes."""
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and start[:4] != codecs.BOM_UTF32_LE:
        return "utf-16"
    if not setting or codecs.lookup(setting).name == "utf-8":
        return setting or "utf-8"
    return "utf-8" if _is_utf8(source, setting) else setting


def _is_utf8(source: InputFile, setting: str) -> bool:
    """Whether the whole file is UTF-8, although `data.format.encoding` names another encoding.

    A few bytes of another encoding can pass for a two-byte character: 女 in GBK is Ů, and 猫 is è.
    So the file must hold a character of three bytes or more, or one that the named encoding
    writes as a single byte.
    """
    is_evident = False
    try:
        for block in TextFile(source, "utf-8").blocks(_HEAD_CHARACTERS):
            if not is_evident and not block.isascii():
                wide = (character for character in set(block) if not character.isascii())
                is_evident = any(
                    c >= "\u0800" or len(c.encode(setting, "ignore")) == 1 for c in wide
                )
    except UserError:
        return False
    return is_evident


@dataclass(frozen=True)
class TextFile:
    """A file's characters, with every kind of line end read as a newline."""

    source: InputFile
    encoding: str

    def first_characters(self, count: int) -> str:
        """Return the start of the text, however long its lines are."""
        with self._open() as (text, _):
            return text.read(count).removeprefix("\ufeff")

    def whole(self, limit: int) -> str | None:
        """Return all the text, or None if it has more than `limit` characters."""
        blocks, size = [], 0
        with self._open() as (text, _):
            while size <= limit and (block := text.read(_HEAD_CHARACTERS)):
                blocks.append(block)
                size += len(block)
                self.source.check_unpacked(size)
        content = "".join(blocks).removeprefix("\ufeff")
        if (position := content.find("\0")) >= 0:
            raise self._not_text(1 + content.count("\n", 0, position))
        return content if size <= limit else None

    def head(self) -> list[str]:
        """Return the first lines."""
        with self._open() as (text, _):
            return list(io.StringIO(self._read(text, _HEAD_CHARACTERS, line=1)))

    def blocks(self, characters: int, first_line: int = 1) -> Iterator[str]:
        """Yield the text from that line on, in blocks of whole lines and about that size."""
        source, line, done, unpacked = self.source, first_line, 0, 0
        with (
            self._open() as (text, position),
            progress(f"Reading {source.path.name}", source.size) as advance,
        ):
            for _ in range(first_line - 1):
                text.readline()
            while block := self._read(text, characters, line):
                unpacked += len(block)
                source.check_unpacked(unpacked)
                yield block if block.endswith("\n") else block + "\n"
                advance(position() - done)
                line, done = line + block.count("\n"), position()

    def lines(self) -> Iterator[str]:
        for block in self.blocks(_HEAD_CHARACTERS):
            yield from io.StringIO(block)

    @contextmanager
    def _open(self) -> Iterator[tuple[TextIO, Callable[[], int]]]:
        with self.source.open() as (stream, position):
            try:
                yield io.TextIOWrapper(stream, self.encoding, _MARK_AS_NUL), position
            except UnicodeError as error:  # utf-16 without its byte order mark
                raise self._not_text(1) from error

    def _read(self, text: TextIO, characters: int, line: int) -> str:
        """Read about that many characters, in whole lines. `line` numbers the first of them."""
        block, rest = text.read(characters), text.readline(MAX_LINE_CHARACTERS)
        block += rest
        if (position := block.find("\0")) >= 0:
            raise self._not_text(line + block.count("\n", 0, position))
        if len(rest) == MAX_LINE_CHARACTERS:
            raise UserError(
                f"{self.source.name} has a line longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters. A table needs a line for each row."
            )
        # Files joined end to end have a BOM at the start of each.
        return block.removeprefix("\ufeff").replace("\n\ufeff", "\n")

    def _not_text(self, line: int) -> UserError:
        return UserError(
            f"{self.source.name}, line {line} is not {self.encoding} text, or has a NUL. Save the "
            "table as UTF-8 CSV, xlsx or Parquet, or set data.format.encoding to the whole file's "
            "encoding: usually cp1252 (Western Europe), cp1250 (Central Europe), cp1251 "
            "(Cyrillic), cp1254 (Turkish), gbk or big5 (Chinese), cp932 (Japanese), cp949 (Korean) "
            "or utf-16-le. If other lines are in another encoding, correct this one instead."
        )
