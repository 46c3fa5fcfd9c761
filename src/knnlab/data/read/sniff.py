"""Ask the libraries for a text file's encoding and separator."""

import re
from collections.abc import Sequence

from knnlab.errors import UserError

# With more candidates, chardet takes short Chinese for Korean and short French for Czech.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("gb18030", "cp932", "cp1251", "cp1252"),
)
_LEAST_CONFIDENCE = 0.01
_SEPARATORS = ",;\t| "
_SAMPLE_CHARACTERS = 8_000


def sniff_encoding(source: str, head: bytes) -> str:
    import chardet

    sample = head if b"\0" in head[:200] else _foreign_words(head)  # UTF-16 cannot be cut by bytes.
    found = chardet.detect(sample, include_encodings=_ENCODINGS)
    # Signs such as € and ° belong to no language, so a right Windows-1252 can score nothing.
    is_doubtful = found["confidence"] < _LEAST_CONFIDENCE and found["encoding"] != "Windows-1252"
    if found["encoding"] is None or is_doubtful:
        raise UserError(
            f"{source} is not plainly text in one known encoding. Set data.format.encoding (such "
            "as utf-8, gbk or cp1252), or save the table as UTF-8 CSV, xlsx or Parquet."
        )
    return found["encoding"]


def _foreign_words(head: bytes) -> bytes:
    """Keep each word beyond ASCII once: among a table's digits, chardet misjudges the language."""
    lines = b"\n".join(line for line in head.splitlines() if not line.isascii())
    words = dict.fromkeys(re.split(rb"[\x00-\x2f;]+", lines))
    return b" ".join(word for word in words if not word.isascii())


def sniff_separator(source: str, lines: Sequence[str]) -> str:
    """Return the separator of these lines: a space for any whitespace, nothing for one column."""
    from clevercsv import Detector

    if declared := re.fullmatch(r'"?sep=([,;\t|])"?\s*', lines[0], re.IGNORECASE):
        return declared[1]
    fitting = max(3, _SAMPLE_CHARACTERS // max(map(len, lines)))
    sample = "".join(line.strip(" \n") + "\n" for line in lines[-fitting:])
    dialect = Detector().detect(sample, delimiters=list(_SEPARATORS))
    if dialect is None or dialect.delimiter is None:
        raise UserError(
            f"It is unclear what separates the columns of {source}. Set data.format.separator."
        )
    return dialect.delimiter
