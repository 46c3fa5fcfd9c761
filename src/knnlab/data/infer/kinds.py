"""Judge from a column's name and a sample of its cells what it holds."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.infer.subjects import MIN_SUBJECTS
from knnlab.data.limits import MAX_CATEGORIES
from knnlab.data.parse.dates import COMPACT_DATE, is_date
from knnlab.data.parse.numbers import FRACTION, is_number
from knnlab.data.read.header import UNNAMED
from knnlab.data.read.raw import without_gaps

FEW_VALUES = 20
WHOLE_NUMBERS, ROW_COUNTER = "whole numbers", "a row counter"
UNIQUE_ID = "an id, different in each row"
_SHAPE_SAMPLE = 2_000
_OWNERS = (
    "subject|subj|patient|customer|cust|user|participant|person|client|account|member|student|"
    "employee|respondent|speaker|author|writer|household|family|session|device|donor|animal|"
    "mouse|rat|case|sample|specimen|volunteer|individual|proband|pupil"
)
_ID_WORDS = "id|uuid|guid|identifier"
_OWNER_NAME = re.compile(
    rf"(.* )?({_OWNERS}) ?({_ID_WORDS}|no|nr|num|number|code|key|name|ref)|{_OWNERS}"
    r"|(.* )?(mrn|ssn)|pid|ptid|usubjid|(medical record|nhs|hospital) (no|nr|number)"
    r"|(full ?|last ?|sur)?name|姓名"
    rf"|id ({_OWNERS})|(患者|病人|用户|客户|受试者) ?(id|编号|号)?"
)
_ID_NAME = re.compile(rf"(.* )?({_ID_WORDS})|id .*|.*(编号|序号)")
_COUNTER_NAME = re.compile(r"(row ?)?(index|idx|no|nr|num|number|id)|row|serial( .*)?|")
_CODE_NAME = re.compile(r"(.* )?(zip|zipcode|postcode|plz|code)")
_TIME_NAME = re.compile(
    r"(.* )?(date|day|time|timestamp|datetime|ts|epoch|created|updated|dob)( .*)?|.*日期"
)


class Judgement(NamedTuple):
    kind: ColumnKind
    reason: str
    is_group: bool = False


def name_words(name: str) -> str:
    """Return a name as lower-case words.

    >>> name_words("PatientID"), name_words("date_of_birth")
    ('patient id', 'date of birth')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def names_an_owner(name: str) -> bool:
    """Say whether the name is that of someone or something that several rows can belong to."""
    return bool(_OWNER_NAME.fullmatch(name_words(name)))


def counts_time(name: str, cells: pa.Array) -> bool:
    """Tell a clock's whole numbers, such as Unix time, from a duration's."""
    words = name_words(name)
    if not _TIME_NAME.fullmatch(words):
        return False
    whole = cells.filter(pc.match_substring_regex(cells, r"^\d{1,19}(\.0)?$"))
    if len(whole) < 0.9 * len(cells):
        return False
    low, high = pc.min_max(whole.cast(pa.float64())).as_py().values()
    is_unix_time = any(low > 3e8 * unit and high < 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return low < high and (is_unix_time or (words in ("time", "timestamp") and high - low > 1e5))


@dataclass(frozen=True)
class _Sample:
    words: str
    rows: int
    """The number of filled cells."""
    distinct: pa.Array
    spread: pa.Array
    """Filled cells from all over the sample, few enough to match against many patterns."""

    def share(self, pattern: str) -> float:
        return pc.match_substring_regex(self.spread, pattern).true_count / len(self.spread)

    @property
    def repeats(self) -> bool:
        """A few rows entered twice do not make groups."""
        return len(self.distinct) < 0.98 * self.rows


def judge_column(name: str, cells: pa.Array, file_format: FileFormat) -> Judgement:
    text = without_gaps(cells, file_format.missing).drop_null()
    if not len(text):
        return Judgement("identifier", f"no values in the first {len(cells):,} rows")
    if name == f"{UNNAMED}0" or name.startswith(("__index_level_", f"{UNNAMED}0.")):
        return Judgement("identifier", "an unnamed index column")
    step = -(-len(text) // _SHAPE_SAMPLE)
    sample = _Sample(name_words(name), len(text), text.unique(), text[::step])
    numeric = _fitting_share(sample.spread, is_number(sample.spread))
    if _TIME_NAME.fullmatch(sample.words) and sample.share(COMPACT_DATE) > 0.9:
        return Judgement("time", "dates")
    if numeric < 0.5 and _fitting_share(sample.spread, is_date(sample.spread, file_format)) >= 0.5:
        return Judgement("time", "dates")
    if numeric >= 0.5 and sample.share(FRACTION) > 0:
        return Judgement("number", "numbers")
    verdict = _by_name(sample) or (_whole_numbers(sample) if numeric >= 0.5 else _text(sample))
    # In a category, NA and None are values.
    return _category(len(cells.drop_null().unique())) if verdict.kind == "category" else verdict


def _fitting_share(cells: pa.Array, fits: pa.Array) -> float:
    """Beside many different values that fit, one or two that do not are gaps, however common."""
    fitting, others = (len(cells.filter(mask).unique()) for mask in (fits, pc.invert(fits)))
    return 1.0 if fitting >= 10 and others <= 2 else fits.true_count / len(cells)


def could_name_subjects(name: str, cells: pa.Array, judged: Judgement) -> bool:
    """Say whether an identifier's values repeat, and are no dates, measurements or row numbers."""
    if judged.kind == "time" or judged.reason in ("numbers", "free text", ROW_COUNTER):
        return False
    if name.startswith((UNNAMED, "__index_level_")) or _COUNTER_NAME.fullmatch(name_words(name)):
        return False
    filled = cells.drop_null()
    return MIN_SUBJECTS <= len(filled.unique()) < 0.98 * len(filled)


def _by_name(sample: _Sample) -> Judgement | None:
    is_owner = bool(_OWNER_NAME.fullmatch(sample.words))
    if not is_owner and not _ID_NAME.fullmatch(sample.words):
        return None
    count = len(sample.distinct)
    if not sample.repeats:
        return Judgement("identifier", UNIQUE_ID)
    # A `subject` may be a school's and a `device` a phone; such words are ordinary categories.
    is_coded = sample.share(r"\d") > 0.5 or " " in sample.words or sample.words == "id"
    if count > FEW_VALUES or ((is_owner or sample.words == "id") and is_coded and count >= 5):
        return Judgement(
            "identifier", f"an id that repeats: {count:,} in {sample.rows:,} rows", True
        )
    return _category(count)


def _whole_numbers(sample: _Sample) -> Judgement:
    if sample.share(r"^\d+$") == 1:
        lengths = pc.min_max(pc.binary_length(sample.distinct)).as_py()
        is_padded = sample.share(r"^0\d") > 0 and lengths["min"] == lengths["max"] > 2
        is_long = lengths["min"] == lengths["max"] >= 10 and sample.rows >= FEW_VALUES
        if is_padded or _CODE_NAME.fullmatch(sample.words):
            return _text(sample)
        if (is_long or lengths["min"] > 15) and not _TIME_NAME.fullmatch(sample.words):
            is_group = sample.repeats and len(sample.distinct) > FEW_VALUES
            return Judgement("identifier", "long codes of digits", is_group)
    if not sample.repeats and _counts_rows(sample):
        return Judgement("identifier", ROW_COUNTER)
    return Judgement("number", WHOLE_NUMBERS)


def _counts_rows(sample: _Sample) -> bool:
    """Measurements that all differ are spread thinly; a counter fills its range."""
    if _COUNTER_NAME.fullmatch(sample.words):
        return True
    if not pc.all(pc.match_substring_regex(sample.distinct, r"^\d{1,15}(\.0)?$")).as_py():
        return False
    values = sample.distinct.cast(pa.float64()).to_numpy()
    span = values.max() - values.min() + 1
    if len(values) >= 50:
        return bool(span <= 1.5 * len(values))
    return bool(len(values) >= 5 and span == len(values) and values.min() <= 1)


def _text(sample: _Sample) -> Judgement:
    count = len(sample.distinct)
    if count > FEW_VALUES and sample.share(r"(\S+\s+){5}") > 0.5:
        return Judgement("identifier", "free text")
    if not sample.repeats and sample.rows >= 10:
        return Judgement("identifier", "text that is different in each row")
    is_serial = sample.share(r"^[A-Za-z]{1,10}[-_ ]?\d{2,}$|^[0-9a-f-]{16,}$|@") > 0.9
    if count > FEW_VALUES and is_serial and (count > 100 or 10 * count >= sample.rows):
        return Judgement(
            "identifier", f"codes that repeat: {count:,} in {sample.rows:,} rows", True
        )
    if count > MAX_CATEGORIES or (count > FEW_VALUES and 2 * count > sample.rows):
        return Judgement("identifier", f"too varied for categories: {count:,} values")
    return _category(count)


def _category(count: int) -> Judgement:
    return Judgement("category", f"{count:,} different value{'s' * (count > 1)}")
