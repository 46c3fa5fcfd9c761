"""Read cells as numbers, with either decimal mark."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import FileFormat
from knnlab.data.raw import BadCellError, blank_out, first_true, without_gaps

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPACES = " \u00a0\u202f\u2009'’"
_CURRENCY = "[$€£¥]"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+|\s?%)?$"


_WITH_MARK = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def is_number(text: pa.Array) -> pa.Array:
    """Say which cells are numbers under some decimal mark."""
    return pc.match_substring_regex(_bare(text), "|".join(_WITH_MARK.values()))


def decimal_evidence(text: pa.Array) -> Counter[str]:
    """Count the cells that are numbers under one decimal mark only.

    >>> decimal_evidence(pa.array(["1,234", "0,125", "1.234,5", "12"]))
    Counter({',': 2})
    """
    if not _may_hold_mark(text):
        return Counter()
    point, comma = _fits(text)
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return +Counter({mark: mask.true_count for mark, mask in only.items()})


def first_ambiguous_number(text: pa.Array) -> int | None:
    """Return the first cell, such as 1,234, whose value depends on the decimal mark."""
    if not _may_hold_mark(text):
        return None
    return first_true(pc.and_(pc.and_(*_fits(text)), pc.match_substring_regex(text, "[.,]")))


def without_plain_numbers(text: pa.Array) -> pa.Array:
    return blank_out(text, pc.match_substring_regex(text, _PLAIN))


def parse_numbers(
    cells: pa.Array, decimal: str | None, file_format: FileFormat, *, accept_plain: bool
) -> pa.Array:
    """Return finite float64 values, with null for gaps."""
    values = _read(cells, decimal, file_format, accept_plain)
    stand_ins = [float(gap) for gap in file_format.missing if re.match(_PLAIN, gap)]
    return blank_out(values, pc.is_in(values, pa.array(stand_ins))) if stand_ins else values


def _read(
    cells: pa.Array, decimal: str | None, file_format: FileFormat, accept_plain: bool
) -> pa.Array:
    if decimal != "," or accept_plain:
        try:
            values = cells.cast(pa.float64(), safe=False)
            if not pc.is_finite(values).false_count:
                return values
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # Some cell needs the closer look below.
    text = without_gaps(cells, file_format.missing)
    plain = _respell(text, decimal or ".")
    if accept_plain:
        plain = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, plain)
    if (row := first_true(pc.and_(text.is_valid(), plain.is_null()))) is not None:
        raise BadCellError(row, _not_a_number(text[row : row + 1], decimal))
    _check_one_currency(text)
    values = plain.cast(pa.float64())
    _check_percent_signs(text, values)
    if (row := first_true(pc.is_inf(values))) is not None:
        raise BadCellError(row, "is too large to be a measurement. Correct or empty the cell.")
    return values


def _respell(text: pa.Array, decimal: str) -> pa.Array:
    """Return the numbers as Python spells them, and null for any other cell."""
    bare = _bare(text)
    bare = blank_out(bare, pc.invert(pc.match_substring_regex(bare, _WITH_MARK[decimal])))
    thousands = "," if decimal == "." else "."
    bare = pc.replace_substring_regex(bare, rf"[{thousands}{_SPACES}\s]", "")
    return pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2")


def _bare(text: pa.Array) -> pa.Array:
    """Drop a currency sign, and read a typographer's minus as a minus."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    sign = rf"^(-?){_CURRENCY}[{_SPACES}]?|[{_SPACES}]?{_CURRENCY}$"
    return pc.replace_substring_regex(text, sign, r"\1")


def _check_one_currency(text: pa.Array) -> None:
    signs = pc.struct_field(pc.extract_regex(text, f"(?P<sign>{_CURRENCY})"), "sign")
    if len(used := signs.drop_null().unique()) > 1:
        raise BadCellError(
            pc.index(signs, used[1]).as_py(),
            f"is in another currency than the {used[0]} above it. Convert the column to one.",
        )


def _check_percent_signs(text: pa.Array, values: pa.Array) -> None:
    signed = pc.ends_with(text, "%")
    bare = first_true(pc.and_(pc.invert(signed), pc.not_equal(values, 0)))
    if signed.true_count and bare is not None:
        raise BadCellError(
            bare,
            "has no % sign, while other cells of the column do, so its scale is unclear. Write "
            "the sign in every cell or in none.",
        )


def _fits(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    bare = _bare(text)
    point, comma = (pc.match_substring_regex(bare, _WITH_MARK[mark]) for mark in ".,")
    return point, comma


def _may_hold_mark(text: pa.Array) -> bool:
    """Rule out columns of whole numbers from their bytes, many times faster than by pattern."""
    characters = np.frombuffer(text.buffers()[2] or b"", np.uint8)
    return bool((characters == ord(".")).any() or (characters == ord(",")).any())


def _not_a_number(cell: pa.Array, decimal: str | None) -> str:
    if is_number(cell).true_count:
        return (
            f"is not a number with the decimal mark {decimal!r}, which this column is read with. "
            "Correct the cell, or set data.format.decimal."
        )
    return (
        "is not a finite number. Correct the cell or delete its row, list it in "
        "data.format.missing if it marks a gap, or change the column's kind in data.columns."
    )
