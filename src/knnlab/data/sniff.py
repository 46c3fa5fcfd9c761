"""Ask the libraries for a text file's encoding and separator."""

import codecs
import re
from collections.abc import Sequence

from knnlab.errors import UserError

# With more candidates, chardet takes short Chinese for Korean and short French for Czech.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("gb18030", "cp932", "cp1251", "cp1252"),
)
_SEPARATORS = ",;\t| "
_SAMPLE_CHARACTERS = 8_000


def sniff_encoding(head: bytes) -> str:
    import chardet

    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:200]
    sample = head if is_wide else _foreign_words(head)
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _foreign_words(head: bytes) -> bytes:
    """Keep each word beyond ASCII once: among a table's digits, chardet misjudges the language."""
    lines = b"\n".join(line for line in head.splitlines() if not line.isascii())
    words = dict.fromkeys(re.split(rb"[\x00-\x2f;]+", lines))
    return b" ".join(word for word in words if not word.isascii())


def sniff_separator(source: str, lines: Sequence[str]) -> str:
    """Return the separator of these first lines; a space stands for any run of whitespace."""
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?\s*', lines[0], re.IGNORECASE):
        return declared[1]
    fitting = max(3, _SAMPLE_CHARACTERS // max(map(len, lines)))
    sample = "".join(line.strip(" \n") + "\n" for line in lines[-fitting:])
    candidates = [mark for mark in _SEPARATORS if mark in sample]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","

    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    if dialect is None:
        raise UserError(
            f"The columns of {source} could be separated by {' or '.join(map(repr, candidates))}. "
            "Set data.format.separator."
        )
    return dialect.delimiter or ","
