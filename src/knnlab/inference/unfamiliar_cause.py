"""Says in a sentence why a row is unfamiliar."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from knnlab.features.encoding import Category
from knnlab.features.times import PER_DAY
from knnlab.inference.wording import amount
from knnlab.model.card import Card
from knnlab.model.familiarity import Cells, Familiarity, Range, Vectors, Words, coordinates
from knnlab.model.rows import Rows

_SIMILAR_ROWS, _MAX_LETTERS = 3, 40
_ALIKE = "the training rows that are otherwise most like this one"
# The calendar features, by their names' endings. Their numbers would mean little to a reader.
_CALENDAR = {
    "month": "month",
    "day": "day of the month",
    "weekday": "weekday",
    "hour": "time of day",
    "day_of_year": "time of year",
}


class Cause(NamedTuple):
    column: str  # of the user's file, or a feature that a custom step makes
    sentence: str


def causes(familiarity: Familiarity, card: Card, rows: Rows) -> dict[int, Cause]:
    """For each unfamiliar row's position, the column at fault, its value and the training rows'."""
    cells, frame = familiarity.cells(rows), rows.features.take(rows.positions)
    return {
        row: _cause(familiarity, card, [values[[row]] for values in cells], frame.iloc[row])
        for row in np.flatnonzero(familiarity.unfamiliar(rows)).tolist()
    }


def _cause(familiarity: Familiarity, card: Card, cells: Cells, row: pd.Series) -> Cause:
    far = familiarity.beyond_limits(cells)[:, 0]
    if not far.any():
        return _odd_combination(familiarity, card, cells, row)
    column = familiarity.columns[int(far.argmax())]
    name, part = _source(card, column.name)
    if pd.isna(row[column.name]):
        return Cause(name, f"{name!r} is empty, but nearly all training rows have a value there.")
    if isinstance(column, Vectors):
        return Cause(name, f"The vector in {name!r} is unlike the training rows' vectors.")
    if part in _CALENDAR:
        return Cause(name, f"Hardly any training row has the {_CALENDAR[part]} of this {name!r}.")
    if isinstance(column, Words):
        contrast = "which shares unusually few words with the training texts"
    elif isinstance(column, Range):
        low, high = (_shown(card, column.name, end) for end in (column.low, column.high))
        usual = low if low == high else f"between {low} and {high}"
        contrast = f"but in nearly all training rows it is {usual}"
    else:
        contrast = "but no training row has that value"
    return Cause(name, f"{name!r} is {_shown(card, column.name, row[column.name])}, {contrast}.")


def _odd_combination(familiarity: Familiarity, card: Card, cells: Cells, row: pd.Series) -> Cause:
    """Name the column in which a row is most unlike the rows that match it best in the others."""
    sides = zip(familiarity.columns, cells, familiarity.sample, strict=False)
    offsets = [coordinates([c], [own]) - coordinates([c], [known]) for c, own, known in sides]
    gaps = np.array([(offset**2).sum(axis=1) for offset in offsets])
    similar = np.argsort(gaps.sum(axis=0) - gaps, axis=1, kind="stable")[:, :_SIMILAR_ROWS]
    place = int(np.take_along_axis(gaps, similar, axis=1).min(axis=1).argmax())
    feature = familiarity.columns[place].name
    name, part = _source(card, feature)
    if part in _CALENDAR:
        return Cause(name, f"The {_CALENDAR[part]} of {name!r} is not as in {_ALIKE}.")
    others = np.sort(familiarity.sample[place][similar[place]]).tolist()
    if isinstance(column := next(c for c in card.encoder.columns if c.name == feature), Category):
        others = [(*column.levels, None)[other] for other in others]
    value = _shown(card, feature, row[feature])
    values = " or ".join(dict.fromkeys(_shown(card, feature, other) for other in others))
    return Cause(name, f"{name!r} is {value}, but in {_ALIKE} it is {values}.")


def _source(card: Card, feature: str) -> tuple[str, str]:
    """The column that a built-in feature is made of, and how. Any other stands for itself."""
    columns = card.source.layout.columns
    if feature not in columns:
        for name in columns:
            if feature == f"log10_{name}" and name in card.features.log10:
                return name, "log10"
            if columns[name] != "category" and feature.startswith(f"{name}_"):
                part = feature[len(name) + 1 :].removesuffix("_sin").removesuffix("_cos")
                if part in ("elapsed", *_CALENDAR):
                    return name, part
    return feature, ""


def _shown(card: Card, feature: str, value: str | float | None) -> str:
    """A feature's value as the user's file has it: a date, and no logarithm."""
    if value is None or pd.isna(value):
        return "empty"
    if isinstance(value, str):
        return repr(value if len(value) <= _MAX_LETTERS else f"{value[:_MAX_LETTERS]}…")
    layout, (name, part), number = card.source.layout, _source(card, feature), float(value)
    if part == "log10":
        number = 10**number
    elif part == "elapsed" and layout.columns[name] == "time":
        moment = np.datetime64(round(number * 86_400), "s")
        return str(moment).removesuffix("T00:00:00").replace("T", " ")
    elif part == "elapsed" and layout.time_unit:
        number *= PER_DAY[layout.time_unit]
    return amount(number)
