"""Read cells as numbers, with either decimal mark."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import FileFormat
from knnlab.data.parse.units import CLOCK, UNIT_AFTER
from knnlab.data.read.raw import BadCellError, blank_out, first_true, without_missing

FRACTION = r"[.,]\d*[1-9]"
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
    if _all_plain(text) is not None:  # No comma, and a point marks thousands only before 3 digits.
        points = pc.find_substring(text, ".")
        decimals = pc.subtract(pc.binary_length(text), points).filter(pc.greater_equal(points, 0))
        count = pc.not_equal(decimals, 4).true_count
        if count and not any(pc.match_substring(text, letter).true_count for letter in "eE"):
            return Counter({".": count})
    point, comma = _fits(text)
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return +Counter({mark: mask.true_count for mark, mask in only.items()})


def first_ambiguous_number(text: pa.Array) -> int | None:
    """Return the first cell, such as 1,234, whose value depends on the decimal mark."""
    if not _may_hold_mark(text):
        return None
    return first_true(pc.and_(pc.and_(*_fits(text)), pc.match_substring_regex(text, "[.,]")))


def looks_grouped(text: pa.Array) -> bool:
    """Say whether the point seems to mark thousands, as in a column of 950 and 1.235."""
    small, large = (
        pc.match_substring_regex(_bare(text), rf"^[+-]?{digits}$").true_count
        for digits in (r"\d{2,3}", r"\d{4,}")
    )
    return small > 0 and not large


def without_plain_numbers(text: pa.Array) -> pa.Array:
    return blank_out(text, pc.match_substring_regex(text, _PLAIN))


class UnitCheck:
    """Checks that a column keeps one currency, and a % sign in all cells or none, across chunks."""

    def __init__(self) -> None:
        self._currency: str | None = None
        self._is_percent: bool | None = None

    def check_currency(self, text: pa.Array) -> None:
        signs = pc.struct_field(pc.extract_regex(text, f"(?P<sign>{_CURRENCY})"), "sign")
        if (first := first_true(signs.is_valid())) is None:
            return
        self._currency = self._currency or signs[first].as_py()
        if (row := first_true(pc.not_equal(signs, self._currency))) is not None:
            raise BadCellError(
                row,
                f"is in another currency than the {self._currency} above it. "
                "Convert the column to one.",
            )

    def check_scale(self, values: pa.Array, is_percent: pa.Array) -> None:
        has_scale = pc.or_(is_percent, pc.not_equal(values, 0))  # A bare 0 suits either.
        if self._is_percent is None:
            if (first := first_true(has_scale)) is None:
                return
            self._is_percent = is_percent[first].as_py()
        row = first_true(pc.and_(has_scale, pc.xor(is_percent, self._is_percent)))
        if row is not None:
            raise BadCellError(
                row,
                f"has {'no' if self._is_percent else 'a'} % sign, unlike the numbers above it, so "
                "the column's scale is unclear. Write the sign in every cell or in none.",
            )


def parse_numbers(
    cells: pa.Array,
    decimal: str | None,
    file_format: FileFormat,
    units: UnitCheck,
    *,
    accept_plain: bool,
) -> pa.Array:
    """Return finite float64 values, with null for missing values."""
    values = _all_plain(cells) if decimal != "," or accept_plain else None
    if values is None:
        text = without_missing(cells, file_format.missing)
        values, is_percent = _read(text, decimal, accept_plain), pc.ends_with(text, "%")
        units.check_currency(text)
    else:
        is_percent = pa.repeat(False, len(values))
    if stand_ins := [
        float(spelling) for spelling in file_format.missing if re.match(_PLAIN, spelling)
    ]:
        values = blank_out(values, pc.is_in(values, pa.array(stand_ins)))
    units.check_scale(values, is_percent)
    return values


def _all_plain(cells: pa.Array) -> pa.Array | None:
    """Return the values, or None if some cell needs a closer look."""
    try:
        values = cells.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return None if pc.is_finite(values).false_count else values


def _read(text: pa.Array, decimal: str | None, accept_plain: bool) -> pa.Array:
    plain = _respell(text, decimal or ".")
    if accept_plain:
        plain = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, plain)
    if (row := first_true(pc.and_(text.is_valid(), plain.is_null()))) is not None:
        raise BadCellError(row, _not_a_number(text[row : row + 1], decimal))
    values = plain.cast(pa.float64())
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


def _fits(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    bare = _bare(text)
    point, comma = (pc.match_substring_regex(bare, _WITH_MARK[mark]) for mark in ".,")
    return point, comma


def _may_hold_mark(text: pa.Array) -> bool:
    """Whether any cell has a point or a comma. Reading the bytes is far faster than a regex."""
    characters = np.frombuffer(text.buffers()[2] or b"", np.uint8)
    return bool((characters == ord(".")).any() or (characters == ord(",")).any())


def _not_a_number(cell: pa.Array, decimal: str | None) -> str:
    if pc.match_substring_regex(cell, f"{UNIT_AFTER}|{CLOCK}").true_count:
        return (
            "is not a finite number in the column's unit. Correct the cell, give the unit in "
            "data.format.columns, or change the column's kind in data.columns."
        )
    if is_number(cell).true_count:
        return (
            f"is not a number with the decimal mark {decimal!r}, which this column is read with. "
            "Correct the cell, or set data.format.decimal."
        )
    return (
        "is not a finite number. Correct the cell or delete its row, list it in "
        "data.format.missing if it means none, or change the column's kind in data.columns."
    )
