"""Infer a column's kind from a sample of its cells. Its name is only a hint."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import MAX_CATEGORIES, ColumnKind, FileFormat
from knnlab.data.infer.notation import clock_unit, fills_range, is_span, numbers_rows, shared_unit
from knnlab.data.parse.dates import COMPACT_DATE, SERIAL, SERIAL_DAYS, is_date, is_period
from knnlab.data.parse.lists import LIST, split_lists
from knnlab.data.parse.numbers import FRACTION, is_number, plain_numbers
from knnlab.data.parse.units import DURATION
from knnlab.data.read.header import UNNAMED
from knnlab.data.read.raw import as_text, characters, without_missing

FEW_VALUES = 20
WHOLE_NUMBERS, ROW_COUNTER = "whole numbers", "a row counter"
TOO_MANY_LEVELS = f"more than {MAX_CATEGORIES:,} values, the limit for a category"
_SHAPE_SAMPLE = 2_000
_MAX_NUMBERED_LEVELS = 120  # ages up to "90+" fit
_EXACT_DIGITS = 15  # of a float64
_JOINED_NUMBERS = r"^\d+([-/_]\d+)+$"  # a code such as 651-1
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_WORD = r"\pP*\pL[\pL\pM]+(\pP+[\pL\pM]+)*\pP*"  # between spaces, and without a digit
_TWO_WORDS = rf"(?s)(^|\s){_WORD}\s(.*\s)?{_WORD}(\s|$)|{_UNSPACED}{{3}}"
_PROSE = rf"(\S+\s+){{5}}|({_UNSPACED}.?){{10}}"
_CODE = r"\d|@|://"
_MANY_VALUES = 100
_STAMP_WORDS = 40  # a time stamp has no more words than the weekdays, the months and a few others
_OWNERS = (
    "subject|subj|patient|customer|cust|user|participant|person|client|account|member|student|"
    "employee|respondent|speaker|author|writer|household|family|session|device|donor|animal|"
    "mouse|rat|case|sample|specimen|volunteer|individual|proband|pupil"
)
_COUNTED = ("family", "household")  # a column of that name may hold its size
_ID_WORDS = "id|uuid|guid|identifier"
_OWNER_NAME = re.compile(
    rf"(.* )?({_OWNERS}) ?({_ID_WORDS}|no|nr|num|number|code|key|name|ref)|{_OWNERS}"
    r"|(.* )?(mrn|ssn)|pid|ptid|usubjid|(medical record|nhs|hospital) (no|nr|number)"
    r"|(full ?|last ?|sur)?name|姓名"
    rf"|id ({_OWNERS})|(患者|病人|用户|客户|受试者) ?(id|编号|号)?"
)
_TITLE_NAMES = ("name", "subject", "author", "writer")  # such a column's words may tell much
_ID_NAME = re.compile(rf"(.* )?({_ID_WORDS})|id .*|.*(编号|序号)")
_COUNTER_NAME = re.compile(r"(row ?)?(index|idx|no|nr|num|number|id)|row( ?names?)?|serial( .*)?|")
_CODE_NAME = re.compile(r"(.* )?(zip|zipcode|postcode|plz|code|phone)( no| number)?")
_DATE_NAME = re.compile(
    r"(?<!to )\bdate\b|\b(dob|dt|fecha|tarihi?|tanggal|дата)\b|datum\b|^data\b|日期|日付|날짜"
)
_TIME_NAME = re.compile(
    r"(.* )?(date|day|time|timestamp|datetime|ts|epoch|created|updated|dob)( .*)?|.*日期"
)
_UNNAMED = (UNNAMED, "__index_level_")


class Inferred(NamedTuple):
    kind: ColumnKind
    reason: str
    unit: str | None = None
    """The column's unit, which is stored in `data.format.columns`."""


_DURATIONS = Inferred("number", "durations, in seconds", unit=DURATION)


def name_words(name: str) -> str:
    """Return a name as lower-case words.

    >>> name_words("PatientID"), name_words("date_of_birth")
    ('patient id', 'date of birth')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def names_subjects(name: str) -> bool:
    """Say whether a column's name suggests an id or a subject, such as `PatientID` or `subject`."""
    words = name_words(name)
    return bool(_OWNER_NAME.fullmatch(words) or _ID_NAME.fullmatch(words))


def counts_time(name: str, values: np.ndarray) -> bool:
    """Say whether a column's name and whole numbers suggest a clock, such as Unix time."""
    words = name_words(name)
    if not _TIME_NAME.fullmatch(words) or not len(values := values[~np.isnan(values)]):
        return False
    low, high = values.min(), values.max()
    is_unix_time = any(low > 3e8 * unit and high < 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return low < high and (is_unix_time or (words in ("time", "timestamp") and high - low > 1e5))


def holds_serial_dates(text: pa.Array) -> bool:
    """Say whether the cells could be a spreadsheet's day numbers, from 1913 to 2064."""
    days = text.filter(pc.match_substring_regex(text, SERIAL_DAYS))
    values = pc.replace_substring(days, ",", ".").cast(pa.float64()).to_numpy()
    return int(((values > 5_000) & (values < 60_000)).sum()) > 0.95 * len(text)


@dataclass(frozen=True)
class _Sample:
    name: str
    text: pa.Array
    """The filled cells, in the file's order."""
    distinct: pa.Array
    spread: pa.Array
    """Filled cells from all over the sample, few enough to match against many patterns."""

    @property
    def words(self) -> str:
        return name_words(self.name)

    @property
    def rows(self) -> int:
        return len(self.text)

    @property
    def is_unnamed(self) -> bool:
        return self.name.startswith(_UNNAMED)

    def share(self, pattern: str) -> float:
        return pc.match_substring_regex(self.spread, pattern).true_count / len(self.spread)

    @property
    def repeats(self) -> bool:
        """Whether values repeat, beyond the few rows that may have been entered twice."""
        return len(self.distinct) < 0.98 * self.rows


def infer_kind(name: str, cells: pa.Array, file_format: FileFormat) -> Inferred:
    """Return the kind of a column, given its cells in the file's order."""
    cells = as_text(cells)
    text = without_missing(cells, file_format.missing).drop_null()
    if not len(text):
        return Inferred("identifier", "no values")
    step = -(-len(text) // _SHAPE_SAMPLE)
    sample = _Sample(name, text, text.unique(), text[::step])
    has_digits = re.search(rb"\d", characters(sample.distinct))
    verdict = (_vectors(sample) or _by_digits(sample, file_format)) if has_digits else None
    verdict = verdict or _words(sample) or _by_name(sample) or _codes_or_levels(sample)
    # In a category, NA and None are values.
    return _category(len(cells.drop_null().unique())) if verdict.kind == "category" else verdict


def _vectors(sample: _Sample) -> Inferred | None:
    """Recognise lists of numbers, most of one length. A few pairs, such as [0, 10], are ranges."""
    if (
        not pc.match_substring_regex(sample.spread, r"^[\[{]").true_count
        or sample.share(LIST) < 0.75
    ):
        return None
    counts = np.bincount(pc.list_value_length(split_lists(sample.spread)).fill_null(0))
    length = int(counts.argmax())
    if counts[length] < 0.75 * counts.sum() or (length == 2 and len(sample.distinct) <= FEW_VALUES):
        return None
    return Inferred("vector", f"lists of {length:,} numbers")


def _by_digits(sample: _Sample, file_format: FileFormat) -> Inferred | None:
    """Recognise clock times, dates, amounts with a unit, and numbers, in that order."""
    values = plain_numbers(sample.text, (), ".")
    if values is not None and np.mean(values % 1 > 0) > 0.1 and not _DATE_NAME.search(sample.words):
        return Inferred("number", "numbers")  # Skipping the patterns keeps wide tables fast.
    fits = is_number(sample.spread)
    is_numeric = _fitting_share(sample.spread, fits) >= 0.5
    # Clocks come first, since 18.00.00 has the shape of a date too.
    if fits.false_count and (unit := clock_unit(sample.spread)):
        return _DURATIONS if unit == DURATION else Inferred("number", "times of day", unit=unit)
    verdict = _dates(sample, file_format, is_numeric=is_numeric)
    if verdict is None and fits.false_count:
        verdict = _with_unit(sample)
    if verdict is None and is_numeric:
        verdict = _numbers(sample, fits)
    return verdict


def _dates(sample: _Sample, file_format: FileFormat, *, is_numeric: bool) -> Inferred | None:
    if not is_numeric:
        fits = is_date(sample.spread, file_format)
        if _fitting_share(sample.spread, fits) >= 0.5:
            return Inferred("time", "dates")
        if _nearly_all_fit(sample.spread, pc.or_(fits, is_period(sample.spread))):
            return Inferred("time", "months or quarters")
        return None
    # Among many eight-digit numbers that are not dates, most have an impossible month or day.
    is_evident = len(sample.distinct) > FEW_VALUES and not _ID_NAME.fullmatch(sample.words)
    if (is_evident or _TIME_NAME.fullmatch(sample.words)) and sample.share(COMPACT_DATE) > 0.9:
        return Inferred("time", "dates")
    if _DATE_NAME.search(sample.words) and holds_serial_dates(sample.spread):
        return Inferred("time", "dates, as a spreadsheet numbers them", unit=SERIAL)
    return None


def _with_unit(sample: _Sample) -> Inferred | None:
    if sample.share(r"(?i)^(PT)?[\d.]+\pZ?[ymwdhs]") > 0.5 and _nearly_all_fit(
        sample.spread, is_span(sample.spread)
    ):
        return _DURATIONS
    # Among few values, one that does not fit ("over 5 kg") is a category and not a typo.
    is_few = len(sample.distinct) <= FEW_VALUES
    unit = shared_unit(sample.distinct, 1.0) if is_few else shared_unit(sample.spread, 0.9)
    if unit and not _by_name(sample):
        return Inferred("number", f"numbers in {unit}", unit=unit)
    return None


def _numbers(sample: _Sample, fits: pa.Array) -> Inferred | None:
    """Judge a column of mostly numbers. Return None for codes, which are judged as text."""
    if _has_open_level(sample):
        return _category(len(sample.distinct))
    numbers, others = sample.spread.filter(fits), sample.spread.filter(pc.invert(fits))
    if pc.match_substring_regex(numbers, FRACTION).true_count:
        return Inferred("number", "numbers")
    if _are_codes(numbers, others) or _by_name(sample):
        return None
    whole = numbers.filter(pc.match_substring_regex(numbers, r"^\d{1,19}(\.0)?$"))
    is_clock = counts_time(sample.name, whole.cast(pa.float64()).to_numpy())
    if sample.share(r"^\+?\d+$") == 1 and not is_clock:
        shortest, longest = pc.min_max(pc.binary_length(sample.distinct)).as_py().values()
        is_padded = sample.share(r"^0\d|^\+\d{8}") > 0 and shortest == longest > 2
        could_be_codes = shortest >= min(longest, 4) or len(sample.distinct) <= FEW_VALUES
        if is_padded or (could_be_codes and _CODE_NAME.fullmatch(sample.words)):
            return None
        if shortest > _EXACT_DIGITS:
            return Inferred("identifier", "long codes of digits")
    if not is_clock and _counts_rows(sample):
        return Inferred("identifier", ROW_COUNTER)
    return Inferred("number", WHOLE_NUMBERS)


def _has_open_level(sample: _Sample) -> bool:
    """Say whether the column has levels such as 0, 1, 2 and `3+` or `many`.

    The odd level must repeat, or it is a typo. Among many different numbers, a word without
    digits is no level either: it marks a missing value.
    """
    if len(sample.distinct) > min(_MAX_NUMBERED_LEVELS, sample.rows / 2):
        return False
    others = sample.distinct.filter(pc.invert(is_number(sample.distinct)))
    is_few = len(sample.distinct) <= FEW_VALUES
    if is_few and pc.match_substring_regex(others, _JOINED_NUMBERS).true_count:
        return True
    levels = others.filter(pc.match_substring_regex(others, r"[\d\pL]" if is_few else r"\d"))
    return 0 < len(levels) < pc.is_in(sample.text, levels).true_count


def _are_codes(numbers: pa.Array, others: pa.Array) -> bool:
    """Say whether cells such as `B7` or `651-1` are too many and varied to be typos."""
    joined = others.filter(pc.match_substring_regex(others, _JOINED_NUMBERS))
    if len(joined) >= max(3, 0.05 * len(numbers)):
        return True
    codes = others.filter(pc.match_substring_regex(others, r"\pL.*\d|\d.*\pL")).unique()
    if len(codes) < 3:
        return False
    is_long = pc.mean(pc.binary_length(numbers)).as_py() >= 4
    return len(codes) >= (0.01 if is_long else 0.1) * len(numbers.unique())


def _fitting_share(cells: pa.Array, fits: pa.Array) -> float:
    """The share of cells that fit. It is 1 if the only misfits are one or two placeholders."""
    fitting, others = (len(cells.filter(mask).unique()) for mask in (fits, pc.invert(fits)))
    return 1.0 if fitting >= 10 and others <= 2 else fits.true_count / len(cells)


def _nearly_all_fit(cells: pa.Array, fits: pa.Array) -> bool:
    """Say whether all cells fit, except for one typo or up to two words for a missing value."""
    others = cells.filter(pc.invert(fits))
    with_digits = pc.match_substring_regex(others, r"\d").true_count
    return _fitting_share(cells, fits) == 1 and with_digits <= 1


def _by_name(sample: _Sample) -> Inferred | None:
    """Judge a column whose name suggests an id, such as `patient_id`; None for other names."""
    is_owner = bool(_OWNER_NAME.fullmatch(sample.words))
    if not is_owner and not _ID_NAME.fullmatch(sample.words):
        return None
    count = len(sample.distinct)
    if not sample.repeats:
        return Inferred("identifier", "an id, different in each row")
    # A `subject` may be a school subject and a `device` a kind of phone: ordinary categories.
    is_coded = sample.share(r"\d") > 0.5 or " " in sample.words or sample.words == "id"
    if sample.words in _COUNTED and count <= FEW_VALUES and not _grouped_like_subjects(sample):
        return None
    if count > FEW_VALUES or ((is_owner or sample.words == "id") and is_coded and count >= 5):
        return Inferred("identifier", f"an id that repeats: {count:,} in {sample.rows:,} rows")
    return _category(count)


def _grouped_like_subjects(sample: _Sample) -> bool:
    """Say whether each value's rows lie together, or the values have about as many rows each."""
    codes = sample.text.dictionary_encode().indices.to_numpy()
    sizes = np.bincount(codes)
    lie_together = np.count_nonzero(np.diff(codes)) < 2 * len(sizes)
    return bool(lie_together or sizes.max() < 2 * np.median(sizes))


def _counts_rows(sample: _Sample) -> bool:
    """Say whether a column of whole numbers is a row number or a saved data frame index."""
    if not sample.repeats and not sample.is_unnamed and _COUNTER_NAME.fullmatch(sample.words):
        return True
    if not sample.is_unnamed and len(sample.distinct) < 0.8 * sample.rows:
        return False
    if pc.match_substring_regex(sample.distinct, r"^\d{1,15}(\.0)?$").false_count:
        return False
    values = sample.text.cast(pa.float64()).to_numpy()
    if not sample.is_unnamed:
        return numbers_rows(values)
    # A data frame's index is thinned by sampling, and starts again where frames were joined.
    if np.mean(np.diff(values) == 1) > 0.75:
        return True
    if sample.repeats:
        return len(sample.distinct) > max(FEW_VALUES, sample.rows / 10) and fills_range(values)
    return values.min() < 0.1 * values.max() < 10 * sample.rows or numbers_rows(values)


def _words(sample: _Sample) -> Inferred | None:
    """Recognise prose, and titles or names of which new rows will often hold a new one."""
    count = len(sample.distinct)
    is_few = count <= FEW_VALUES and (sample.repeats or count < 10)
    if is_few or _ID_NAME.fullmatch(sample.words):
        return None
    # Judged by its different values, so that a common placeholder does not hide the rest.
    different = sample.distinct[:: -(-count // _SHAPE_SAMPLE)]
    shapes = replace(sample, spread=pc.replace_substring_regex(different, "[|;,]", " "))
    bare = pc.replace_substring_regex(shapes.spread, r"\S*\d\S*", "")  # `Order no 17` is `Order no`
    parts, words = (pc.utf8_split_whitespace(c).flatten() for c in (shapes.spread, bare))
    wordings = len(bare.unique())
    if (
        len(words.unique()) <= _STAMP_WORDS
        and pc.match_substring_regex(parts, r"\d").true_count > len(parts) / 3
    ):
        return None
    if shapes.share(_PROSE) > 0.5 and shapes.share(_TWO_WORDS) > 0.5 and wordings > 1:
        return Inferred("text", "free text")
    names_rows = sample.is_unnamed or _COUNTER_NAME.fullmatch(sample.words)
    if names_rows or (_OWNER_NAME.fullmatch(sample.words) and sample.words not in _TITLE_NAMES):
        return None
    is_varied = count > min(sample.rows / 2, MAX_CATEGORIES)
    if shapes.share(_TWO_WORDS) > 0.3 and wordings > min(FEW_VALUES, count / 2):
        once = np.count_nonzero(np.asarray(pc.value_counts(sample.text).field("counts")) == 1)
        is_text = is_varied or (count > _MANY_VALUES and once >= sample.rows / 100)
    else:  # A single word that never comes again is an id.
        is_text = is_varied and count < 0.9 * sample.rows and sample.share(_CODE) < 0.5
    return Inferred("text", f"names or titles: {count:,} different ones") if is_text else None


def _codes_or_levels(sample: _Sample) -> Inferred:
    count = len(sample.distinct)
    if not sample.repeats and (sample.rows >= 10 or sample.is_unnamed):
        return Inferred("identifier", "text that is different in each row")
    is_many = count > FEW_VALUES and (count > _MANY_VALUES or 10 * count >= sample.rows)
    if is_many and sample.share(r"^[A-Za-z]{1,10}[-_ ]?\d{2,}$|^[0-9a-f-]{16,}$|@") > 0.9:
        return Inferred("identifier", f"codes that repeat: {count:,} in {sample.rows:,} rows")
    if count > MAX_CATEGORIES:
        return Inferred("identifier", TOO_MANY_LEVELS)
    if count > FEW_VALUES and 2 * count > sample.rows:
        return Inferred("identifier", f"too varied for categories: {count:,} values")
    return _category(count)


def _category(count: int) -> Inferred:
    return Inferred("category", f"{count:,} different {'values' if count > 1 else 'value'}")
