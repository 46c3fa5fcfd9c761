"""Answers rows that arrive as Python values: a JSON request, or a caller's DataFrame."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

import numpy as np
import pandas as pd

from knnlab.data.table import parse_frame
from knnlab.errors import UserError
from knnlab.evaluation.metrics import TOP
from knnlab.features.encoding import Category
from knnlab.model.predictor import Predictor


def answer(predictor: Predictor, rows: pd.DataFrame) -> pd.DataFrame:
    """The columns of `knnlab predict`, with `--top 3` for classes, under the rows' own index."""
    cells, layout = rows.reset_index(drop=True), predictor.layout
    for name, column in cells.select_dtypes(object, exclude="str").items():
        if not column.map(pd.api.types.is_scalar).all():
            raise UserError(
                f"Column {name!r} holds a list or an object. Send one value for each cell, with "
                "the rows under dataframe_records."
            )
    for feature in predictor.card.encoder.columns:
        if isinstance(feature, Category) and feature.name in cells:
            cells[feature.name] = _as_levels(cells[feature.name], feature.levels)
    made = predictor.predict(parse_frame(cells, layout.inputs, layout.format), TOP)
    columns = {
        # As objects, so that a missing candidate is None, and null in JSON.
        name: pd.Series(column.to_pylist(), dtype=object if name.startswith("top") else float)
        for name, column in predictor.columns(made, TOP).items()
    }
    return pd.DataFrame(columns).set_axis(rows.index)


def _as_levels(column: pd.Series, levels: tuple[str | None, ...]) -> pd.Series:
    """Give numbers and truth values the training file's spelling: 1.5 may have been `1.50`."""
    spellings: dict[object, list[str]] = {}
    for level in filter(None, levels):
        spellings.setdefault(_meaning(level), []).append(level)

    def respell(value: object) -> object:
        if not isinstance(value, int | float | np.number | np.bool_):
            return value
        matches = spellings.get(_meaning(str(value)), [])
        return matches[0] if len(matches) == 1 and not pd.isna(value) else value

    return pd.Series([respell(value) for value in column], dtype=object)


def _meaning(text: str) -> object:
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    return text.casefold()
