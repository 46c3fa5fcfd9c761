"""Read numbers that are written with a unit (`72 kg`) or as a time (`1:23:45`, `2h 50m`)."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.read.raw import BadCellError, as_text, characters, first_true

DURATION, TIME_OF_DAY = "duration", "time of day"
CLOCK_UNITS = (DURATION, TIME_OF_DAY)
CLOCK = (
    r"^(?P<minus>-?)(?:(?P<days>\d{1,9}) days?,? )?(?P<first>\d{1,9}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?"
    r"(?:[\s\pZ]?(?P<half>[AaPp])\.?[Mm]\.?)?$"
)
DOTTED_CLOCK = r"^(\d\d?)\.([0-5]\d)\.([0-5]\d)$"
# A spreadsheet's `h:mm` cell holds 30 hours as 1900-01-01 06:00:00.
OVERFLOWED_CLOCK = r"^(1900-\d\d-\d\d)(?: (\d\d:\d\d:\d\d(?:\.\d+)?))?$"
_YEAR = 365.25 * 86_400
_SECONDS_IN = {
    "years?|yrs?": _YEAR,
    "months?|mths?|mos?": _YEAR / 12,
    "weeks?|wks?|w": 7 * 86_400,
    "days?|d": 86_400,
    "hours?|hrs?|h": 3_600,
    "minutes?|mins?|m": 60,
    "seconds?|secs?|s": 1,
}
_SPAN_PARTS = "".join(
    rf"(?:(?P<part{i}>\d{{1,9}}(?:\.\d+)?)\pZ?(?:{words})\.?,?\pZ?(?:and )?)?"
    for i, words in enumerate(_SECONDS_IN)
)
_SPAN = rf"(?i)^(?:PT)?{_SPAN_PARTS}$"  # PT starts ISO 8601's durations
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


def span_parts(text: pa.Array) -> np.ndarray:
    """Return the seconds that each unit adds to durations such as `2h 50m`, a row for each unit.

    A unit that a cell lacks is NaN, as are all units of a cell that is no such duration.
    """
    fields = pc.extract_regex(text, _SPAN).flatten()
    amounts = [np.asarray(as_text(part).cast(pa.float64())) for part in fields]
    return np.array(amounts) * np.array([*_SECONDS_IN.values()])[:, None]


def as_clocks(text: pa.Array) -> pa.Array:
    """Respell clocks that have dots, and those that a spreadsheet let run on into 1900.

    >>> as_clocks(pa.array(["18.05.00", "1900-01-02 06:00:00", "1900-01-01"])).to_pylist()
    ['18:05:00', '2 days 06:00:00', '1 days 0:00:00']
    """
    text = pc.replace_substring_regex(text, DOTTED_CLOCK, r"\1:\2:\3")
    if b"1900-" not in characters(text):
        return text
    cells = (cell and re.sub(OVERFLOWED_CLOCK, _with_days, cell) for cell in text.to_pylist())
    return pa.array(cells, pa.string())


def _with_days(match: re.Match[str]) -> str:
    try:
        day = date.fromisoformat(match[1])
    except ValueError:
        return match[0]
    # Spreadsheets count a 29 February 1900.
    days = day.timetuple().tm_yday + (day.month > 2)
    return f"{days} days {match[2] or '0:00:00'}"


def parse_clocks(text: pa.Array, unit: str) -> pa.Array:
    """Return durations in seconds, or times of day in hours, with null for a missing value.

    Two fields are minutes and seconds in a duration, and hours and minutes in a time of day.

    >>> parse_clocks(pa.array(["1:00:05", "2:30", "1h 5m"]), DURATION).to_pylist()
    [3605.0, 150.0, 3900.0]
    >>> parse_clocks(pa.array(["2:30 PM", "12:15 am"]), TIME_OF_DAY).to_pylist()
    [14.5, 0.25]
    """
    fields = pc.extract_regex(as_clocks(text), CLOCK)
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
        seconds = (first * 60 + second) * np.where(has("third"), 60, 1) + third + fraction
        values = (seconds + number("days") * 86_400) * np.where(has("minus"), -1, 1)
        is_wrong = has("half") | (has("minus") & has("days"))
    else:
        hours = first - 12 * (has("half") & (first == 12)) + 12 * has("half", "[Pp]")
        values = hours + second / 60 + (third + fraction) / 3_600
        is_wrong = (values > 24) | has("minus") | has("days")
    is_unread = np.asarray(fields.is_null()) | is_wrong
    if unit == DURATION and fields.null_count > text.null_count:
        parts = span_parts(text)
        is_span = ~np.isnan(parts).all(axis=0)
        values, is_unread = np.where(is_span, np.nansum(parts, 0), values), is_unread & ~is_span
    if (row := first_true(pc.and_(text.is_valid(), pa.array(is_unread)))) is not None:
        raise BadCellError(
            row,
            f"is not a {unit} such as {'1:23:45 or 2h 50m' if unit == DURATION else '14:30'}. "
            "Correct the cell, list it in data.format.missing if it marks a missing value, or "
            "change the column's unit in data.format.columns.",
        )
    return pa.array(values, mask=is_unread)
