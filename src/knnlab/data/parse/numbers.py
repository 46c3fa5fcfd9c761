"""Read cells as numbers, with either decimal mark."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import FileFormat
from knnlab.data.parse.units import CLOCK, UNIT_AFTER
from knnlab.data.read.raw import BadCellError, blank_out, characters, first_true, without_missing

FRACTION = r"[.,]\d*[1-9]"
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPACES = " \u00a0\u202f\u2009'’"
_CURRENCY = "[$€£¥]"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+|\s?%)?$"


_WITH_MARK = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def plain_numbers(
    cells: pa.Array, missing: tuple[str, ...], decimal: str | None
) -> np.ndarray | None:
    """Read a column by a direct cast; return None if a cell needs the patterns of `parse_numbers`.

    This is the fast path for ordinary numbers. The patterns take several times as long.

    >>> plain_numbers(pa.array(["1,5", "NA"]), ("NA",), ",")
    array([1.5, nan])
    """
    if cells.type != pa.string():
        is_numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
        return _finite(cells) if is_numeric else None
    if decimal != "," and (values := _finite(cells)) is not None:
        return values
    cells = blank_out(cells, pc.is_in(cells, pa.array(missing, pa.string())))
    if decimal != ",":
        return _finite(cells)
    return None if b"." in characters(cells) else _finite(pc.replace_substring(cells, ",", "."))


def _finite(cells: pa.Array) -> np.ndarray | None:
    try:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    is_finite = np.count_nonzero(np.isfinite(values)) == len(cells) - cells.null_count
    return values if is_finite else None


def without_stand_ins(values: np.ndarray, missing: tuple[str, ...]) -> np.ndarray:
    """Return the values with NaN for each number, such as -999, that stands for a missing one."""
    stand_ins = [float(spelling) for spelling in missing if re.match(_PLAIN, spelling)]
    return np.where(np.isin(values, stand_ins), np.nan, values) if stand_ins else values


def is_number(text: pa.Array) -> pa.Array:
    """Say which cells are numbers under some decimal mark."""
    return pc.match_substring_regex(_bare(text), "|".join(_WITH_MARK.values()))


def has_marks(text: pa.Array) -> bool:
    """Say whether any cell has a point or a comma, without which the decimal mark is moot."""
    content = characters(text)
    return b"." in content or b"," in content


def decimal_evidence(text: pa.Array) -> Counter[str]:
    """Count the cells that are numbers under one decimal mark only.

    >>> decimal_evidence(pa.array(["1,234", "0,125", "1.234,5", "12"]))
    Counter({',': 2})
    """
    point, comma = _fits(text)
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return +Counter({mark: mask.true_count for mark, mask in only.items()})


def first_ambiguous_number(text: pa.Array) -> int | None:
    """Return the first cell, such as 1,234, whose value depends on the decimal mark."""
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

    def check_scale(self, values: np.ndarray, is_percent: np.ndarray) -> None:
        has_scale = ~np.isnan(values) & (is_percent | (values != 0))  # A bare 0 suits either.
        if self._is_percent is None:
            if not has_scale.any():
                return
            self._is_percent = bool(is_percent[has_scale.argmax()])
        if (differs := has_scale & (is_percent != self._is_percent)).any():
            raise BadCellError(
                int(differs.argmax()),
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
) -> np.ndarray:
    """Return finite float64 values, with NaN for missing values.

    With `accept_plain`, a cell such as 1.5 is read with a decimal point whatever `decimal` says.
    """
    values = plain_numbers(cells, file_format.missing, decimal)
    is_percent = np.zeros(len(cells), bool)
    if values is None:
        text = without_missing(cells, file_format.missing)
        values = _read(text, decimal, accept_plain).to_numpy(zero_copy_only=False)
        is_percent = pc.ends_with(text, "%").fill_null(False).to_numpy(zero_copy_only=False)
        units.check_currency(text)
    values = without_stand_ins(values, file_format.missing)
    units.check_scale(values, is_percent)
    return values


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
    """Say which cells are numbers with a decimal point, and which with a decimal comma."""
    bare = _bare(text)
    point, comma = (pc.match_substring_regex(bare, _WITH_MARK[mark]) for mark in ".,")
    return point, comma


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
