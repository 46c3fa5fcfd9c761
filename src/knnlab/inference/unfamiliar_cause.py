"""Says in a sentence why a row is unfamiliar."""

import numpy as np
import pandas as pd

from knnlab.features.encoding import Category
from knnlab.features.times import PER_DAY
from knnlab.model.card import Card
from knnlab.model.familiarity import Cells, Familiarity, Range, Vectors, Words, coordinates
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
    far = familiarity.beyond_limits(cells)[:, 0]
    if not far.any():
        return _odd_combination(familiarity, card, cells, row)
    column = familiarity.columns[int(far.argmax())]
    if isinstance(column, Vectors) and not pd.isna(row[column.name]):
        return f"The vector in {column.name!r} is unlike the training rows' vectors."
    if pd.isna(row[column.name]):
        contrast = "but nearly all training rows have a value there"
    elif isinstance(column, Words):
        contrast = "which shares unusually few words with the training texts"
    elif isinstance(column, Range):
        low, high = (_shown(card, column.name, end)[1] for end in (column.low, column.high))
        usual = low if low == high else f"between {low} and {high}"
        contrast = f"but in nearly all training rows it is {usual}"
    else:
        contrast = "but no training row has that value"
    name, value = _shown(card, column.name, row[column.name])
    return f"{name!r} is {value}, {contrast}."


def _odd_combination(familiarity: Familiarity, card: Card, cells: Cells, row: pd.Series) -> str:
    """Name the column in which a row is most unlike the rows that match it best in the others."""
    sides = zip(familiarity.columns, cells, familiarity.sample, strict=False)
    offsets = [coordinates([c], [own]) - coordinates([c], [known]) for c, own, known in sides]
    gaps = np.array([(offset**2).sum(axis=1) for offset in offsets])
    similar = np.argsort(gaps.sum(axis=0) - gaps, axis=1, kind="stable")[:, :_SIMILAR_ROWS]
    place = int(np.take_along_axis(gaps, similar, axis=1).min(axis=1).argmax())
    feature = familiarity.columns[place].name
    others = np.sort(familiarity.sample[place][similar[place]]).tolist()
    if isinstance(column := next(c for c in card.encoder.columns if c.name == feature), Category):
        others = [(*column.levels, None)[other] for other in others]
    name, value = _shown(card, feature, row[feature])
    values = " or ".join(dict.fromkeys(_shown(card, feature, other)[1] for other in others))
    return (
        f"{name!r} is {value}, but in the training rows that are otherwise most like this one it "
        f"is {values}."
    )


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
