"""Detect a text file's separator, with CleverCSV."""

import re
from collections.abc import Sequence

from knnlab.errors import UserError

_SEPARATORS = ",;\t| "
_SAMPLE_CHARACTERS = 8_000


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
