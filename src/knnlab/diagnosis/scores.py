"""How wrong the model is on a part of the validation rows, and on each value of one column."""

from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pandas as pd

from knnlab.data.read.header import name_key
from knnlab.diagnosis.bins import Bins
from knnlab.diagnosis.rows import ValidationRows
from knnlab.errors import UserError, suggest
from knnlab.evaluation.answers import NONE
from knnlab.evaluation.objectives import is_own

_MIN_INTERVAL_ROWS = 5
_TENTHS = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Part:
    """Some rows, and their `error`: the share of wrong answers, or the mean absolute error."""

    name: str
    rows: int
    error: float
    low: float  # the ends of the error's interval; NaN if the rows are too few for one
    high: float
    bias: float  # for a number, the mean of prediction minus label
    mean_label: float  # for a number, to judge the error's size by
    score: float  # by the objective, if one was given and it can score these rows


def part_of(rows: ValidationRows, name: str, places: np.ndarray, objective: str = "") -> Part:
    """Score the rows at these `places`."""
    answers = rows.answers.take(places)
    low = high = bias = mean_label = score = nan
    if len(places) >= _MIN_INTERVAL_ROWS:
        if objective and not is_own(objective) and not answers.why_not(objective):
            score = answers.score(objective)
        is_one_group = len(answers.groups) > 0 and np.ptp(answers.groups) == 0
        if is_one_group:  # One subject's rows tell about that subject. Copies of a row tell little.
            answers = replace(answers, groups=NONE())
        if rows.has_subjects or not is_one_group:
            order = None if rows.order is None else rows.order[places]
            if answers.is_numeric:
                low, high = answers.interval("mae", order, answers.take(places[:0]))
            else:
                high, low = (1 - end for end in answers.interval("accuracy", order))
    if answers.is_numeric:
        bias, mean_label = -rows.residual[places].mean(), answers.true.mean()
    return Part(name, len(places), rows.loss[places].mean(), low, high, bias, mean_label, score)


@dataclass(frozen=True)
class Breakdown:
    """One column's ranges in their order, or its values with the worst first."""

    column: str
    parts: list[Part]
    values: int  # how many there are, including any that `parts` leaves out


def by_column(rows: ValidationRows, asked: str, objective: str, most: int | None) -> Breakdown:
    """Score each range or value of a column. Of over `most`, keep those that add most error."""
    names = [*rows.kinds, rows.target]
    name = asked if asked in names else {name_key(n): n for n in names}.get(name_key(asked))
    if name is None:
        raise UserError(f"--by: there is no column {asked!r}. {suggest(asked, names)}")
    if name in rows.names("text", "vector"):
        raise UserError(
            f"--by: {name!r} is a {rows.kinds[name]} column, whose values are too many to compare. "
            "Name a number, category, time or identifier."
        )
    labels = pd.Series(rows.as_labels(rows.answers.true))
    column = labels if name == rows.target else rows.cells[name]
    is_ordered = column.dtype.kind in "fM"
    bins = Bins.of_ranges(column, _TENTHS) if is_ordered else Bins.of_values(column)
    sizes = np.bincount(bins.codes)
    places = np.split(np.argsort(bins.codes, kind="stable"), sizes.cumsum())
    excess = np.bincount(bins.codes, rows.loss - rows.loss.mean())
    present = np.flatnonzero(sizes)
    kept = np.sort(present[np.argsort(-excess[present], kind="stable")[:most]])
    parts = [part_of(rows, bins.describe(code, code), places[code], objective) for code in kept]
    if not is_ordered:
        parts.sort(key=lambda part: (-part.error, -part.rows))
    return Breakdown(name, parts, len(present))
