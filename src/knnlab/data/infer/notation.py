"""Work out from a column's cells its entry in `data.format.columns`: a unit, or a century."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.infer.row_ids import fills_range, numbers_rows
from knnlab.data.parse import units
from knnlab.data.parse.dates import USUAL_FIRST_YEAR
from knnlab.data.parse.numbers import is_number
from knnlab.data.read.raw import BadCellError

_MIN_AMOUNTS = 20
_LAST_START = 2029  # as in spreadsheets, 29 is 2029 and 30 is 1930


def clock_unit(text: pa.Array) -> str | None:
    """Return `duration` or `time of day` for filled cells such as 1:23:45, and else None."""
    clocks = units.as_clocks(text)
    fields = pc.extract_regex(clocks, units.CLOCK).drop_null()
    if len(fields) < 0.9 * len(text) or _may_be_dates(text):
        return None
    text = clocks
    if pc.not_equal(fields.field("half"), "").true_count:
        return units.TIME_OF_DAY
    first = fields.field("first").cast(pa.int64()).to_numpy()
    if pc.match_substring_regex(text, r"^-|day|^0*(2[5-9]|[3-9]\d|[1-9]\d\d+):").true_count:
        return units.DURATION
    is_morning = first.min() >= 5 and pc.starts_with(text, "0").true_count
    is_past_midnight = pc.match_substring_regex(text, r"^24:.*[1-9]").true_count
    is_daytime = (first.max() >= 10 or is_morning) and not is_past_midnight
    return units.TIME_OF_DAY if is_daytime else units.DURATION


def _may_be_dates(text: pa.Array) -> bool:
    """Whether cells that look like clock times are really dates, as 18.05.21 and 1900-01-02 are."""
    day_first = pc.match_substring_regex(text, r"^(0?[1-9]|[1-3]\d)\.(0[1-9]|1[0-2])\.\d\d$")
    month_first = pc.match_substring_regex(text, r"^(0?[1-9]|1[0-2])\.(0[1-9]|[12]\d|3[01])\.\d\d$")
    year_first = pc.match_substring_regex(text, r"^\d\d\.(0[1-9]|1[0-2])\.(0[1-9]|[12]\d|3[01])$")
    most = max(day_first.true_count, month_first.true_count, year_first.true_count)
    return most > 0.9 * len(text) or not pc.match_substring_regex(text, r":|\.").true_count


def is_span(text: pa.Array) -> pa.Array:
    """Say which cells are durations in words, such as `2h 50m`.

    None is unless the column mixes units: with one unit, the cells are ordinary amounts. Single
    letters count only if some cell has two of them, because `3H` and `4S` may be codes.
    """
    is_used = ~np.isnan(units.span_parts(text))
    has_words = pc.match_substring_regex(text, r"\pL{3}").true_count > len(text) / 2
    is_mixed = is_used.sum(axis=0).max() > 1 or (has_words and is_used.any(axis=1).sum() > 1)
    return pa.array(is_used.any(axis=0) & is_mixed)


def shared_unit(text: pa.Array, share: float) -> str | None:
    """Return the unit, such as kg, that most cells have, if removing it leaves numbers.

    `share` is the least share of the cells that must then be numbers.
    """
    for pattern in (units.UNIT_AFTER, units.UNIT_BEFORE):
        fields = pc.extract_regex(text, pattern).drop_null()
        if 2 * len(fields) <= len(text):
            continue
        counts = pc.value_counts(fields.field("unit"))
        unit = counts.field("values")[int(np.argmax(counts.field("counts")))].as_py()
        amounts = units.without_unit(text, unit)
        if len(amounts.unique()) < 3 or is_number(amounts).true_count < share * len(text):
            continue
        if pattern == units.UNIT_AFTER or not _are_numbered_names(text, fields.field("amount")):
            return str(unit)
    return None


def _are_numbered_names(text: pa.Array, amounts: pa.Array) -> bool:
    """Whether the cells are names such as P017 or Room 12, not amounts such as R$17 or USD 340."""
    if pc.match_substring_regex(text, r"\p{Sc}").true_count:
        return False
    is_padded = pc.match_substring_regex(amounts, r"^0\d").true_count > len(text) / 100
    if is_padded or len(amounts.unique()) <= _MIN_AMOUNTS:
        return True
    if pc.match_substring_regex(text, r"\d[.,'’\pZ]\d").true_count > len(text) / 2:
        return False
    if pc.match_substring_regex(text, r"\pZ-?([1-9]|0$|0[.,])").false_count > len(text) / 10:
        return True
    digits = amounts.filter(pc.match_substring_regex(amounts, r"^\d+$"))
    lengths, values = pc.binary_length(digits).to_numpy(), digits.cast(pa.float64()).to_numpy()
    return len(digits) > _MIN_AMOUNTS and (
        lengths.min() == lengths.max() > 4 or fills_range(values) or numbers_rows(values)
    )


def first_year(years: np.ndarray) -> int | None:
    """Return where the century of two-digit years starts, or None if the usual 1969 will do.

    `years` are read as 1969 to 2068. The century starts in the middle of the longest gap.

    >>> first_year(np.array([2050, 2062, 1975, 1989])), first_year(np.array([2024, 2031]))
    (1919, None)
    """
    if not (years > _LAST_START).any():
        return None
    used = np.unique(years)
    unused = np.diff(used, prepend=used[-1] - 100)
    longest = int(unused.argmax())
    if unused[longest] < 2 * np.delete(unused, longest).max(initial=0):
        raise BadCellError(
            int(years.argmax()),
            "could be in either of two centuries. Write the years in full, or give the earliest "
            "as the column's first_year in data.format.columns.",
        )
    earliest = used[longest] - 100 * (used[longest] > _LAST_START)
    if longest == 0 and earliest >= USUAL_FIRST_YEAR:
        return None
    return int(earliest - unused[longest] // 2 - unused[longest] % 2)
