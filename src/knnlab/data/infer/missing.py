"""Work out how a file marks missing values: numbers such as -999, and labels such as `NA`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import USUAL_MISSING, ColumnFormat, FileFormat
from knnlab.data.labels import FEW_CLASSES
from knnlab.data.parse.numbers import FRACTION, is_number
from knnlab.data.read.raw import as_text, spell, without_missing
from knnlab.progress import remark

_NINES = re.compile(r"-9|-?99+(\.9+)?")
_ROUND = re.compile(r"-[1-9]00+")
_ROUND_COLUMNS = 3  # in fewer columns, -100 may well be a loss


def with_stand_ins(file_format: FileFormat, columns: Mapping[str, np.ndarray]) -> FileFormat:
    """Add to the format the numbers that stand for a missing value in these number columns.

    A user's own `data.format.missing` is left as it is.
    """
    if file_format.missing != USUAL_MISSING:
        return file_format
    apart: dict[float, list[str]] = defaultdict(list)
    for name, values in columns.items():
        for value in _far_ends(values):
            apart[value].append(name)
    for value, names in apart.items():
        # A value that most rows have carries meaning: 999 days may stand for "never".
        shown = sum(1 < np.sum(columns[n] == value) < len(columns[n]) / 2 for n in names)
        text = spell(value)
        if shown < (1 if _NINES.fullmatch(text) else _ROUND_COLUMNS):
            continue
        if any((values == value).any() for name, values in columns.items() if name not in names):
            # Another column has it as an ordinary value.
            own = {name: ColumnFormat(missing=(text,)) for name in names}
            setting = "columns"
            file_format = file_format.model_copy(update={setting: own | file_format.columns})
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
