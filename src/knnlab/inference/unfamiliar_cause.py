"""Says in a sentence why a row is unfamiliar."""

import numpy as np
import pandas as pd

from knnlab.features.encoding import Category
from knnlab.features.times import PER_DAY
from knnlab.model.card import Card
from knnlab.model.familiarity import Cells, Familiarity, Range
from knnlab.model.rows import Rows

_SIMILAR_ROWS, _MAX_LETTERS = 3, 40


def causes(familiarity: Familiarity, card: Card, rows: Rows) -> list[str | None]:
    """For each row, the column that makes it unfamiliar, its value and the training rows'."""
    cells, frame = familiarity.cells(rows), rows.features.take(rows.positions)
    return [
        _cause(familiarity, card, [values[[row]] for values in cells], frame.iloc[row])
        if is_unfamiliar
        else None
        for row, is_unfamiliar in enumerate(familiarity.unfamiliar(rows))
    ]


def _cause(familiarity: Familiarity, card: Card, cells: Cells, row: pd.Series) -> str:
    columns = familiarity.columns
    column = next((c for c, v in zip(columns, cells, strict=True) if c.exceeds_limit(v)[0]), None)
    if column is None:
        place, others = _odd_one_out(familiarity, cells)
        column = columns[place]
        if not isinstance(column, Range):
            others = next(
                [(*c.levels, None)[other] for other in others]
                for c in card.encoder.columns
                if c.name == column.name and isinstance(c, Category)
            )
        values = " or ".join(dict.fromkeys(_shown(card, column.name, v)[1] for v in others))
        contrast = f"but in the training rows that are otherwise most like this one it is {values}"
    elif pd.isna(row[column.name]):
        contrast = "but nearly all training rows have a value there"
    elif isinstance(column, Range):
        low, high = (_shown(card, column.name, end)[1] for end in (column.low, column.high))
        usual = low if low == high else f"between {low} and {high}"
        contrast = f"but in nearly all training rows it is {usual}"
    else:
        contrast = "but no training row has that value"
    name, value = _shown(card, column.name, row[column.name])
    return f"{name!r} is {value}, {contrast}."


def _odd_one_out(familiarity: Familiarity, cells: Cells) -> tuple[int, list]:
    """The column in which a row is most unlike the rows that match it best in all the others.

    Returns that column's position, and those rows' values in it.
    """
    sides = zip(familiarity.columns, cells, familiarity.sample, strict=False)
    gaps = np.array([((c.coordinates(a) - c.coordinates(b)) ** 2).sum(axis=0) for c, a, b in sides])
    similar = np.argsort(gaps.sum(axis=0) - gaps, axis=1, kind="stable")[:, :_SIMILAR_ROWS]
    place = int(np.take_along_axis(gaps, similar, axis=1).min(axis=1).argmax())
    return place, np.sort(familiarity.sample[place][similar[place]]).tolist()


def _shown(card: Card, feature: str, value: str | float | None) -> tuple[str, str]:
    """A feature's name and value as the user's file has them: a date, and no logarithm."""
    layout, name = card.source.layout, feature
    if feature not in layout.columns:
        originals = {f"{n}_elapsed": n for n in layout.columns}
        name = (originals | {f"log10_{n}": n for n in card.features.log10}).get(feature, feature)
    if value is None or pd.isna(value):
        return name, "empty"
    if isinstance(value, str):
        return name, repr(value if len(value) <= _MAX_LETTERS else f"{value[:_MAX_LETTERS]}…")
    number = float(value)
    if name != feature and name in card.features.log10:
        number = 10**number
    elif name != feature and layout.columns[name] == "time":
        moment = np.datetime64(round(number * 86_400), "s")
        return name, str(moment).removesuffix("T00:00:00").replace("T", " ")
    elif name != feature and layout.time_unit:
        number *= PER_DAY[layout.time_unit]
    return name, f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.6g}"
