"""Gives the categories of new rows the spelling that they had in the training file.

Tools respell a value without changing it: Excel writes `TRUE`, pandas `True` and a database `1`,
and pandas turns `1.50` into 1.5 and `NA` into a missing value.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import numpy as np
import pandas as pd

from knnlab.features.encoding import Category
from knnlab.model.card import Card

_TRUTHS = {"false": 0, "true": 1}


def with_trained_spelling(frame: pd.DataFrame, card: Card) -> pd.DataFrame:
    """Respell the input columns that are categories, and the label if the rows have one."""
    layout = card.source.layout
    respelt = {
        name: _respelt(frame[name], levels, gaps) for name, levels, gaps in _categories(frame, card)
    }
    if card.classes and layout.target in frame and _are_numbers_or_truths(card.classes):
        respelt[layout.target] = _respelt(frame[layout.target], card.classes, ())
    frame = frame.copy(deep=False)
    for name, cells in respelt.items():
        if cells is not None:
            frame[name] = cells
    return frame


def unclear_gaps(frame: pd.DataFrame, card: Card) -> Iterator[str]:
    """Name the columns in which a missing value may be any of several levels, as NA or None."""
    for name, levels, missing in _categories(frame, card):
        same = [level for level in levels if _meaning(level, missing) is None]
        if len(same) > 1 and frame[name].hasnans and not frame[name].dropna().isin(same).any():
            yield (
                f"In {frame[name].isna().sum():,} of the rows, {name!r} is missing, which may "
                f"stand for any of the categories {[level or '' for level in same]}, so the answer "
                "may be wrong. Keep them apart with pandas.read_csv(..., keep_default_na=False)."
            )


def _categories(
    frame: pd.DataFrame, card: Card
) -> Iterator[tuple[str, Collection[str | None], Collection[str]]]:
    """Yield each category column's name, its levels, and the spellings that mean "missing"."""
    layout = card.source.layout
    # Under the other policies a missing value is filled or refused, so it is no category.
    missing = layout.format.missing if card.features.missing_categories == "own" else ()
    known = {c.name: c.levels for c in card.encoder.columns if isinstance(c, Category)}
    for name, levels in (known | card.step_levels).items():
        if layout.columns.get(name) == "category" and name in frame:
            yield name, levels, {text.lower() for text in missing}


def _respelt(
    column: pd.Series, levels: Collection[str | None], missing: Collection[str]
) -> pd.Categorical | None:
    """Replace each unknown value by the one level that means the same. None if all are known."""
    values = [*column.cat.categories, *([None] if column.hasnans else [])]
    unknown = set(values).difference(levels)
    if not unknown:
        return None
    spellings: dict[object, list[str | None]] = {}
    for level in levels:
        spellings.setdefault(_meaning(level, missing), []).append(level)
    if None in levels or None not in spellings:
        spellings[None] = [None]
    is_flag = all(meaning in (0, 1) for meaning in spellings if isinstance(meaning, Decimal))
    for word, number in _TRUTHS.items():
        # Any level that spells this truth value will do. Codes such as 01 and 001 stay distinct.
        same = spellings.get(word, [])[-1:] or (spellings.get(number, []) if is_flag else [])
        spellings[word] = same
        spellings.setdefault(number, same)
    matches = {value: spellings.get(_meaning(value, missing), []) for value in unknown}
    clear = {value: found[0] for value, found in matches.items() if len(found) == 1}
    new = [clear.get(value, value) for value in values]
    return pd.Categorical(pd.array(new, "str")).take(np.asarray(column.cat.codes))


def _meaning(text: str | None, missing: Collection[str]) -> Decimal | str | None:
    """What a spelling stands for: missing (None), a number, "true", "false" or the text itself."""
    if text is None or text.lower() in missing:
        return None
    with suppress(InvalidOperation):
        if "_" not in text and (number := Decimal(text)).is_finite():
            return number
    return text.lower() if text.lower() in _TRUTHS else text


def _are_numbers_or_truths(labels: Collection[str]) -> bool:
    meanings = (_meaning(label, ()) for label in labels)
    return all(isinstance(meaning, Decimal) or meaning in _TRUTHS for meaning in meanings)
