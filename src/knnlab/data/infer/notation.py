"""Recognise how columns are written: with units, as row numbers, with short years or stand-ins."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import USUAL_MISSING, FileFormat
from knnlab.data.labels import FEW_CLASSES
from knnlab.data.parse import units
from knnlab.data.parse.convert import column_formats
from knnlab.data.parse.dates import USUAL_FIRST_YEAR
from knnlab.data.parse.numbers import FRACTION, is_number
from knnlab.data.read.raw import BadCellError, as_text, spell, without_missing
from knnlab.progress import remark

_MIN_AMOUNTS = 20
_LAST_START = 2029  # as in spreadsheets, 29 is 2029 and 30 is 1930
_NINES = re.compile(r"-9|-?99+(\.9+)?")
_ROUND = re.compile(r"-[1-9]00+")
_ROUND_COLUMNS = 3  # in fewer columns, -100 may well be a loss
_MIN_ROWS = 10  # fewer rows may be in order by chance
# The standard deviation of the log gaps between uniformly random points.
_LOG_SPACING_DEVIATION = 1.28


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


def numbers_rows(values: np.ndarray) -> bool:
    """Say whether mostly distinct whole numbers, in the file's order, are row ids."""
    distinct = np.unique(values)
    if len(distinct) >= 0.98 * len(values) and fills_range(distinct):
        return True
    steps = np.diff(values)
    # An id may start again: in each class of a sorted file, or where rows were appended.
    if len(distinct) < _MIN_ROWS or min((steps > 0).mean(), (steps < 0).mean()) > 0.1:
        return False
    return not _spaced_like_measurements(distinct, ties=int((steps == 0).sum()))


def fills_range(values: np.ndarray) -> bool:
    """Say whether the values, in any order, count from 0, 1, 101, 1001 or so, with few holes."""
    distinct = np.unique(values)
    low, span = distinct[0], np.ptp(distinct) + 1
    is_start = low <= max(1, span / 100) or (low > 100 and np.log10(low - 1).is_integer())
    most = 1.5 * len(distinct) if len(distinct) >= 50 else len(distinct)
    return bool(len(distinct) >= 5 and is_start and span <= most)


def _spaced_like_measurements(distinct: np.ndarray, ties: int) -> bool:
    """Whether sorted values repeat or thin out towards an end, as measurements do and ids don't."""
    spacing = np.diff(distinct)
    # Independent values are equal about half as often as they are 1 apart.
    if np.count_nonzero(spacing == 1) > 4 * ties + 8:
        return False
    if ties > 1:
        return True
    logs, tenth = np.log(spacing), max(2, len(spacing) // 10)
    middle = logs[2 * tenth : -2 * tenth]
    for end in (logs[:tenth], logs[-tenth:], np.r_[logs[:tenth], logs[-tenth:]]):
        error = _LOG_SPACING_DEVIATION * np.sqrt(1 / len(end) + 1 / len(middle))
        if end.mean() - middle.mean() > max(np.log(2), 3 * error):
            return True
    return False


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


def with_stand_ins(file_format: FileFormat, columns: Mapping[str, np.ndarray]) -> FileFormat:
    """Add to the format the numbers that stand for a missing value in these number columns.

    A user's own `missing`, for the file or for a column, is left as it is.
    """
    if file_format.missing != USUAL_MISSING:
        return file_format
    apart: dict[float, list[str]] = defaultdict(list)
    for name, column in column_formats(file_format, columns).items():
        if column.missing is None:
            for value in _far_ends(columns[name]):
                apart[value].append(name)
    for value, names in apart.items():
        # A value that most rows have carries meaning: 999 days may stand for "never".
        shown = sum(1 < np.sum(columns[n] == value) < len(columns[n]) / 2 for n in names)
        text = spell(value)
        if shown < (1 if _NINES.fullmatch(text) else _ROUND_COLUMNS):
            continue
        if any((values == value).any() for name, values in columns.items() if name not in names):
            # Another column has it as an ordinary value.
            own = {
                name: column.model_copy(update={"missing": (*(column.missing or ()), text)})
                for name, column in column_formats(file_format, names).items()
            }
            setting = "columns"
            file_format = file_format.model_copy(update={setting: file_format.columns | own})
        else:
            setting = "missing"
            file_format = file_format.model_copy(update={setting: (*file_format.missing, text)})
        listed = ", ".join(map(repr, names[:3])) + (", …" if len(names) > 3 else "")
        remark(
            f"{text} lies far from the other numbers of {listed}, so it is read as a missing "
            f"value (data.format.{setting}). If it is a real value, set data.format.missing to "
            "the spellings that do mean a missing value, such as [NA]."
        )
    return file_format


def _far_ends(values: np.ndarray) -> list[float]:
    """Return the lowest and the highest value, if it is like 999 or -100 and far from the rest."""
    ends = {np.nanmin(values), np.nanmax(values)}
    ends = {end for end in ends if _NINES.fullmatch(spell(end)) or _ROUND.fullmatch(spell(end))}
    if not ends:
        return []
    rest = values[~np.isnan(values) & ~np.isin(values, list(ends))]
    if not len(rest) or not (span := np.ptp(rest)):
        return []
    low, high = rest.min(), rest.max()
    # A 99 just above the other values is an upper limit, not a missing value.
    return [
        float(end)
        for end in sorted(ends)
        if end > high + 3 * span or end < min(0, low - 3 * span) or _is_too_low(end, low, span)
    ]


def _is_too_low(value: float, low: float, span: float) -> bool:
    return value <= -99 and (low >= 0 or value < low - span)


def missing_labels(
    labels: pa.Array, numbers: Iterable[pa.Array], missing: Sequence[str]
) -> tuple[str, ...]:
    """Return the labels that are spelt as the file's number columns spell a missing value.

    If all other labels are numbers, `NA` among them is missing too. Without either sign, `NA` may
    be a class.
    """
    distinct = as_text(labels).unique().drop_null()
    # A data frame writes -999 as -999.0.
    kept = without_missing(pc.replace_substring_regex(distinct, r"\.0+$", ""), missing)
    found, classes = distinct.filter(kept.is_null()), kept.drop_null()
    if not len(found) or len(classes) < 2:
        return ()
    if is_number(classes).false_count:
        texts = [as_text(cells) for cells in numbers if cells.type == pa.string()]
        found = found.filter([any(pc.equal(t, cell).true_count for t in texts) for cell in found])
    elif pc.match_substring_regex(classes, FRACTION).true_count > FEW_CLASSES:
        return ()  # A numeric label is parsed as numbers, where `missing` already applies.
    return tuple(found.to_pylist())
