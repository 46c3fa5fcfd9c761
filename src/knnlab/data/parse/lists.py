"""Read cells that hold a list of numbers, such as `[0.12, -3, 4e-5]`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.read.raw import BadCellError, is_number_list, without_missing
from knnlab.data.vectors import as_cells

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_NUMBERS = rf"\s*{_NUMBER}([,\s]+{_NUMBER})+\s*"
LIST = rf"^(\[+{_NUMBERS}\]+|\{{{_NUMBERS}\}})$"


def split_lists(text: pa.Array) -> pa.Array:
    """Split cells as JSON, Python, NumPy and PostgreSQL write them. An empty list is missing."""
    inner = pc.ascii_trim(pc.replace_substring(text, ",", " "), "[](){} \t\r\n")
    return pc.ascii_split_whitespace(without_missing(inner, ()))


def parse_lists(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Return the cells in the form of `knnlab.data.vectors`. Their lengths may differ."""
    lists = cells if is_number_list(cells.type) else split_lists(without_missing(cells, missing))
    values, lengths = lists.flatten(), np.asarray(pc.list_value_length(lists).fill_null(0))
    try:
        values = values.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        values = pc.if_else(pc.match_substring_regex(values, f"^{_NUMBER}$"), values, None)
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if not (usable := np.abs(numbers) <= np.finfo(np.float32).max).all():
        row = np.searchsorted(lengths.cumsum(), usable.argmin(), side="right")
        raise BadCellError(
            int(row),
            "is not a list of finite numbers, such as [0.12, -3]. Write every number out, or "
            "leave the whole cell empty.",
        )
    return as_cells(numbers, lengths)
