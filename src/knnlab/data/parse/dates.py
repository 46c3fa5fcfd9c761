"""Read cells as dates and times, with the day or the month first."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import ColumnFormat, FileFormat
from knnlab.data.read.raw import BadCellError, blank_out, first_true, without_missing
from knnlab.errors import UserError

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"
SERIAL = "spreadsheet date"
SERIAL_DAYS = r"^\d{4,5}([.,]\d+)?$"
USUAL_FIRST_YEAR = 1969  # as in strptime
_SERIAL_OF_1970 = 25_569
_MICROSECONDS = pa.timestamp("us")

# pandas completes a fragment such as "May" or "10:30" from today's date, so only these shapes,
# which all have a year, are handed to it.
_CLOCK = r"((T|,? +)\d\d?(:\d\d){1,2}([.,]\d+)? ?([AaPp][Mm])? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
_NAMED_DAY = rf"(?:[A-Za-z]+,? )?(?:{_DAY}[- /]?{_MONTH},?[- /]?|{_MONTH} {_DAY},? )"
_NAMED = rf"{_NAMED_DAY}(\d\d)?\d\d|\d{{4}}[- ]{_MONTH}[- ]\d\d?"
_BEFORE_YEAR = rf"\d\d?[/.]\d\d?[/.]|{_NAMED_DAY}"
_DATE = rf"^({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}){_CLOCK}$"
_YEAR, _MONTH_NUMBER = r"((?:19|20)\d\d)", "(0[1-9]|1[0-2])"
_COMPACT_DAY = rf"^{_YEAR}{_MONTH_NUMBER}([0-3]\d)"
COMPACT_DATE = rf"{_COMPACT_DAY}(([01]\d|2[0-3])([0-5]\d){{1,2}})?$"
# Rarer spellings of a date, each with its replacement.
_RESPELLINGS = (
    (r"[\x{a0}\x{202f}]", " "),
    (r"^(\d{4})年(\d\d?)月(\d\d?)日", r"\1-\2-\3"),
    (rf"{_COMPACT_DAY}[T _](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (rf"{_COMPACT_DAY}[T _](\d\d):?(\d\d)", r"\1-\2-\3 \4:\5"),
    (r"(\d[ T]\d\d?)\.(\d\d)\.(\d\d)($| )", r"\1:\2:\3\4"),
)
# Months and quarters, each with the spelling of its first day.
_MONTH_NAME = (
    r"((?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?))\.?"
)
_PERIODS = (
    (rf"^{_YEAR}(?:[-/]| ?M){_MONTH_NUMBER}$", r"\1-\2-01"),
    (rf"^{_YEAR}(?:/| ?M)([1-9])$", r"\1-\2-01"),
    (r"^(\d{4})年(\d\d?)月$", r"\1-\2-01"),
    (rf"^(0?[1-9]|1[0-2])[-/]{_YEAR}$", r"\2-\1-01"),
    (rf"^{_YEAR},?[-/ ]?{_MONTH_NAME}$", r"1 \2 \1"),
    (rf"^{_MONTH_NAME},?[-/ ]?(\d{{4}})$", r"1 \1 \2"),
    *(
        (rf"^(?:{_YEAR},?[-/: ]?Q{quarter}|Q{quarter},?[-/ ]?{_YEAR})$", rf"\1\2-{month}-01")
        for quarter, month in enumerate(("01", "04", "07", "10"), 1)
    ),
)
_NEEDS_PATTERN = r"^\d\d-\d\d-\d\d( |$)"  # The year could be at either end.
_SHORT_FIELDS = r"^(?P<first>\d\d)[/.](?P<month>\d\d?)[/.](?P<last>\d\d)(?:$|[ ,T])"
_FIELDS = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)"


def is_date(text: pa.Array, file_format: FileFormat) -> pa.Array:
    """Say which cells have the shape of a date that has a day."""
    shaped = pc.match_substring_regex(_respelt(text, _RESPELLINGS), f"{_DATE}|{_NEEDS_PATTERN}")
    return pc.or_(shaped, _by_pattern(text, file_format.date_format).is_valid())


def is_period(text: pa.Array) -> pa.Array:
    """Say which cells are a month or a quarter of some year, such as `2014, March` or `2014Q1`."""
    shapes = "|".join(pattern for pattern, _ in _PERIODS)
    return pc.match_substring_regex(_respelt(text, _RESPELLINGS), shapes)


def order_of(pattern: str | None) -> str | None:
    """Return the order of day and month that a pattern implies for other dates of its file."""
    if pattern is None or "%d" not in pattern or "%m" not in pattern or pattern[:2] in ("%Y", "%y"):
        return None
    return DAY_FIRST if pattern.index("%d") < pattern.index("%m") else MONTH_FIRST


def order_evidence(text: pa.Array) -> Counter[str]:
    """Count the cells that are dates in one order only.

    >>> order_evidence(pa.array(["03/04/2020", "25/04/2020", "2020-04-25"]))
    Counter({'%d/%m/%Y': 1})
    """
    first, second = (pc.greater(field, 12) for field in _day_and_month(text))
    only = {DAY_FIRST: pc.and_not(first, second), MONTH_FIRST: pc.and_not(second, first)}
    return +Counter({order: mask.true_count for order, mask in only.items()})


def first_ambiguous_date(text: pa.Array) -> int | None:
    """Return the first cell, such as 03/04/2020, that could have the day or the month first."""
    first, second = _day_and_month(text)
    could_be_months = pc.less_equal(pc.max_element_wise(first, second), 12)
    return first_true(pc.and_(could_be_months, pc.not_equal(first, second)))


def first_short_date(text: pa.Array) -> int | None:
    """Return the first cell, such as 20/04/25, that could have its year at either end."""
    return first_true(pc.match_substring_regex(pc.utf8_trim_whitespace(text), _SHORT_FIELDS))


def fit_year_first(chunks: Iterable[pa.Array]) -> bool:
    """Say whether a column's short dates lie closer together with the year first."""
    low, high = np.full(3, 99), np.zeros(3, int)
    for text in chunks:
        found = pc.extract_regex(pc.utf8_trim_whitespace(text.unique()), _SHORT_FIELDS).drop_null()
        fields = np.array([field.cast(pa.int8()).to_numpy() for field in found.flatten()])
        low = np.minimum(low, fields.min(axis=1, initial=99))
        high = np.maximum(high, fields.max(axis=1, initial=0))
    first_span, _, last_span = high - low
    return bool(high[1] <= 12 and 1 <= low[2] <= high[2] <= 31 and first_span < last_span)


def without_matches(text: pa.Array, pattern: str | None) -> pa.Array:
    """Blank the cells that the `strptime` pattern can read."""
    return blank_out(text, _by_pattern(text, pattern).is_valid())


def has_short_year(dates: pa.Array) -> pa.Array:
    """Say which dates are written with a two-digit year."""
    days = pc.replace_substring_regex(dates, r"\d\d?:[\d:.,]+ ?([+-]\d{4})?", "")
    return pc.invert(pc.match_substring_regex(days, r"(^|\D)\d{4,5}(\D|$)|\d{8}"))


def parse_dates(
    cells: pa.Array, order: str | None, file_format: FileFormat, column: ColumnFormat
) -> pa.Array:
    """Return times without a zone (UTC where the cell gave one), with null for missing values."""
    if pa.types.is_timestamp(cells.type):
        return cells.cast(_MICROSECONDS, safe=False)
    text = without_missing(cells, file_format.missing)
    distinct = text.dictionary_encode()
    values = _by_pattern(distinct.dictionary, file_format.date_format)
    others = _by_shape(blank_out(distinct.dictionary, values.is_valid()), order)
    values = pc.coalesce(values, others)
    if column.first_year:
        moved = _in_century(values, column.first_year)
        values = pc.if_else(has_short_year(distinct.dictionary), moved, values)
    if column.unit == SERIAL:
        values = pc.coalesce(values, _from_serial(distinct.dictionary))
    values = values.take(distinct.indices)
    if (row := first_true(pc.and_(text.is_valid(), values.is_null()))) is not None:
        read_as = file_format.date_format or order
        raise BadCellError(
            row,
            f"is not a date{f' like {read_as}' if read_as else ' in a known spelling'}. Correct "
            "the cell, set data.format.date_format (such as '%d/%m/%Y'), list it in "
            "data.format.missing if it means none, or change the column's kind in data.columns.",
        )
    return values


def _in_century(values: pa.Array, first_year: int) -> pa.Array:
    """Move each date by a century, if that brings it into the hundred years from `first_year`."""
    times, century = values.to_pandas(), pd.DateOffset(years=100)
    times = times.mask(times.dt.year < first_year, times + century)
    return pa.array(times.mask(times.dt.year >= first_year + 100, times - century), _MICROSECONDS)


def _from_serial(text: pa.Array) -> pa.Array:
    """Read a spreadsheet's count of days, to the second."""
    text = blank_out(text, pc.invert(pc.match_substring_regex(text, SERIAL_DAYS)))
    days = pc.subtract(pc.replace_substring(text, ",", ".").cast(pa.float64()), _SERIAL_OF_1970)
    seconds = pc.round(pc.multiply(days, 86_400)).cast(pa.int64())
    return seconds.cast(pa.timestamp("s")).cast(_MICROSECONDS)


def _by_pattern(text: pa.Array, pattern: str | None) -> pa.Array:
    if pattern is None:
        return pa.nulls(len(text), _MICROSECONDS)
    try:
        return _to_times(text, pattern)
    except ValueError as error:
        raise UserError(f"data.format.date_format is not a date pattern: {error}.") from error


def _by_shape(text: pa.Array, order: str | None) -> pa.Array:
    """Parse the cells that have a known shape of date; the others become null."""
    if pc.match_substring_regex(text, _DATE).false_count:
        text = _respelt(text, (*_RESPELLINGS, *_PERIODS))
    text = blank_out(text, pc.invert(pc.match_substring_regex(text, f"{_DATE}|{COMPACT_DATE}")))
    # As in strptime, 69 is 1969 and 68 is 2068. pandas would go by today's date.
    for century, years in (("19", r"69|[7-9]\d"), ("20", r"\d\d")):
        short_year = rf"^({_BEFORE_YEAR})({years})($|[ ,T])"
        text = pc.replace_substring_regex(text, short_year, rf"\1{century}\2\3")
    iso = r"\3-\1-\2" if order == MONTH_FIRST else r"\3-\2-\1"
    text = pc.replace_substring_regex(text, _FIELDS, iso)
    try:
        return text.cast(_MICROSECONDS)
    except pa.ArrowInvalid:
        return _to_times(text, "mixed")


def _to_times(text: pa.Array, pattern: str) -> pa.Array:
    times = pd.to_datetime(text.to_pandas(), format=pattern, errors="coerce", utc=True)
    return pa.array(times.dt.as_unit("us")).cast(_MICROSECONDS)


def _respelt(text: pa.Array, respellings: Iterable[tuple[str, str]]) -> pa.Array:
    for pattern, replacement in respellings:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _day_and_month(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    fields = pc.extract_regex(pc.utf8_trim_whitespace(text), _FIELDS)
    first, second = (pc.struct_field(fields, name).cast(pa.int8()) for name in ("first", "second"))
    return first, second
