"""Read numbers that are written with a unit (`72 kg`) or as on a clock (`1:23:45`)."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.read.raw import BadCellError, first_true

DURATION, TIME_OF_DAY = "duration", "time of day"
CLOCK_UNITS = (DURATION, TIME_OF_DAY)
CLOCK = (
    r"^(?P<minus>-?)(?:(?P<days>\d{1,9}) days?,? )?(?P<first>\d{1,9}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?"
    r"(?:[\s\pZ]?(?P<half>[AaPp])\.?[Mm]\.?)?$"
)
_UNIT = r"[\pL\p{Sc}\p{So}‰\"″][^\d]{0,15}?(?:[23]|/\d+ ?\pL+)?"
_AMOUNT = r"[-+−]?[$€£¥]?[.,]?\d(?:[\d.,'’\pZ]*\d)?"
UNIT_AFTER = rf"^(?P<amount>{_AMOUNT})\pZ?(?P<unit>{_UNIT})$"
UNIT_BEFORE = rf"^(?P<unit>[\pL\p{{Sc}}]{{1,5}}\.?)\pZ?(?P<amount>{_AMOUNT})$"


def without_unit(text: pa.Array, unit: str) -> pa.Array:
    """Remove the unit, singular or plural, from before or after each number.

    >>> without_unit(pa.array(["1 day", "12days", "3 weeks"]), "days").to_pylist()
    ['1', '12', '3 weeks']
    """
    stem = unit.removesuffix("s")
    # An s makes a plural of a word, but another unit of a symbol: m and ms.
    spelt = rf"\Q{stem}\Es?" if re.fullmatch(r"[a-zA-Z]{3,}", stem) else rf"\Q{unit}\E"
    amount = rf"^(?:{spelt}\pZ?({_AMOUNT})|({_AMOUNT})\pZ?{spelt})$"
    return pc.replace_substring_regex(text, amount, r"\1\2")


def parse_clocks(text: pa.Array, unit: str) -> pa.Array:
    """Return durations in seconds, or times of day in hours, with null for a missing value.

    Two fields are minutes and seconds in a duration, and hours and minutes in a time of day.

    >>> parse_clocks(pa.array(["1:00:05", "2:30"]), DURATION).to_pylist()
    [3605.0, 150.0]
    >>> parse_clocks(pa.array(["2:30 PM", "12:15 am"]), TIME_OF_DAY).to_pylist()
    [14.5, 0.25]
    """
    fields = pc.extract_regex(text, CLOCK)
    cells = {
        field.name: pc.fill_null(part, "")
        for field, part in zip(fields.type, fields.flatten(), strict=True)
    }

    def number(name: str, before: str = "0") -> np.ndarray:
        return pc.binary_join_element_wise(before, cells[name], "").cast(pa.float64()).to_numpy()

    def has(name: str, pattern: str = ".") -> np.ndarray:
        return pc.match_substring_regex(cells[name], pattern).to_numpy(zero_copy_only=False)

    first, second, third = number("first"), number("second"), number("third")
    fraction = number("fraction", "0.")
    if unit == DURATION:
        seconds = (first * 60 + second) * (1 + 59 * has("third")) + third + fraction
        values = (seconds + number("days") * 86_400) * (1 - 2 * has("minus"))
        is_wrong = has("half") | (has("minus") & has("days"))
    else:
        hours = first - 12 * (has("half") & (first == 12)) + 12 * has("half", "[Pp]")
        values = hours + second / 60 + (third + fraction) / 3_600
        is_wrong = (values > 24) | has("minus") | has("days")
    is_unread = pc.or_(fields.is_null(), pa.array(is_wrong))
    if (row := first_true(pc.and_(text.is_valid(), is_unread))) is not None:
        raise BadCellError(
            row,
            f"is not a {unit} such as {'1:23:45' if unit == DURATION else '14:30'}. Correct the "
            "cell, list it in data.format.missing if it marks a missing value, or change the "
            "column's unit in data.format.columns.",
        )
    return pa.array(values, mask=is_unread.to_numpy(zero_copy_only=False))
