"""Detect a text file's separator, with CleverCSV."""

import re
from collections.abc import Sequence

from knnlab.errors import UserError

_SEPARATORS = ",;\t| "
_SAMPLE_CHARACTERS = 8_000


def sniff_separator(source: str, lines: Sequence[str]) -> str:
    """Return the separator of these lines: a space for any whitespace, nothing for one column."""
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?\s*', lines[0], re.IGNORECASE):
        return declared[1]
    # CleverCSV takes a fifth of a second to load, and here it would have nothing to weigh.
    held = [mark for mark in _SEPARATORS + "\"'" if any(mark in line for line in lines)]
    if held in ([","], [";"], ["\t"]):
        counts = {line.count(held[0]) for line in lines}
        if len(counts) == 1 and min(counts) > 1:
            return held[0]

    from clevercsv import Detector

    fitting = max(3, _SAMPLE_CHARACTERS // max(map(len, lines)))
    sample = "".join(line.strip(" \n") + "\n" for line in lines[-fitting:])
    dialect = Detector().detect(sample, delimiters=list(_SEPARATORS))
    if dialect is None or dialect.delimiter is None:
        raise UserError(
            f"It is unclear what separates the columns of {source}. Set data.format.separator."
        )
    return dialect.delimiter
