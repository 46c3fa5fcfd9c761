"""Features made row by row. Nothing here learns, and nothing here sees a label."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from knnlab.data.columnar import frame_of
from knnlab.data.parse.convert import column_formats
from knnlab.data.parse.units import TIME_OF_DAY
from knnlab.data.read.header import name_key
from knnlab.errors import UserError, suggest
from knnlab.features.custom import run_step
from knnlab.features.dataset import Features, Layout
from knnlab.features.times import TimeColumn, at_time_of_day, on_circle
from knnlab.project import Project
from knnlab.settings import FeaturesConfig


def derive(
    frame: pd.DataFrame, layout: Layout, config: FeaturesConfig, project: Project | None
) -> Features:
    """Make the features of the rows in `frame`, which holds at least the layout's inputs."""
    inputs = frame[list(layout.columns)]
    joined, clocks = _join_times_of_day(inputs, layout)
    moments = {
        name: TimeColumn(joined[name], layout.time_unit)
        for name, kind in layout.columns.items()
        if kind == "time" or name == layout.time
    }
    _check(config, layout, has_time=bool(moments))
    made = list(_built_in(joined, moments, clocks, config))
    for step in config.custom:
        made += run_step(step, frame[list(layout.inputs)], project).items()
    for name, count in Counter(name for name, _ in made).items():
        if count > 1:
            raise UserError(f"Two features are called {name!r}. Rename the column or the step's.")
    kept = _select(dict(made), config, layout)
    days = moments[layout.time].days if layout.time in moments else None
    return Features(frame_of(kept, frame.index), days)


def _join_times_of_day(inputs: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, list[str]]:
    """Merge each time of day into its date column. Also name the times of day that have none."""
    dates = {name_key(name): name for name, kind in layout.columns.items() if kind == "time"}
    alone = []
    for name, column in column_formats(layout.format, layout.columns).items():
        if column.unit != TIME_OF_DAY or layout.columns[name] != "number":
            continue
        if column.date and (date := dates.get(name_key(column.date))) and name != layout.time:
            hours, inputs = inputs[name], inputs.drop(columns=name)
            inputs[date] = at_time_of_day(inputs[date], hours)
        else:
            alone.append(name)
    return inputs, alone


def _check(config: FeaturesConfig, layout: Layout, *, has_time: bool) -> None:
    if layout.target in (*config.log10, *(config.columns or ())):
        raise UserError(
            f"{layout.target!r} is the label, so it cannot be a feature: the score would be a "
            "leak. Remove it from features.columns and features.log10."
        )
    if not has_time and (config.cyclic or set(config.calendar) - {"elapsed"}):
        raise UserError(
            f"features={config.name} needs a time column, and this table has none. Name one with "
            "data.time, or use features=plain."
        )
    numbers = [n for n, kind in layout.columns.items() if kind == "number" and n != layout.time]
    for name in config.log10:
        if name not in numbers and name not in layout.withheld:
            raise UserError(
                f"features.log10: {name!r} is no number column. {suggest(name, numbers)}"
            )


def _built_in(
    inputs: pd.DataFrame, moments: dict[str, TimeColumn], clocks: list[str], config: FeaturesConfig
) -> Iterator[tuple[str, Any]]:
    """Yield each feature's name and values."""
    for name in inputs.columns:
        if name in moments:
            yield from moments[name].features(config)
        elif name in clocks:
            yield from on_circle(name, "hour", inputs[name].to_numpy())
        elif name in config.log10:
            yield f"log10_{name}", _log10(inputs[name])
        else:
            yield name, inputs[name]


def _log10(column: pd.Series) -> pd.Series:
    refused = column[column <= 0]
    if len(refused):
        raise UserError(
            f"Column {column.name!r} holds {refused.iloc[0]:g} in data row {refused.index[0] + 1}, "
            "which has no logarithm. Correct it, or remove the column from features.log10."
        )
    return np.log10(column)


def _select(made: dict[str, Any], config: FeaturesConfig, layout: Layout) -> dict[str, Any]:
    asked = [name for name in config.columns or () if name not in layout.withheld]
    for name in asked:
        if name not in made:
            raise UserError(
                f"features.columns: there is no feature {name!r}. {suggest(name, made)}"
            )
    kept = made if config.columns is None else {name: made[name] for name in asked}
    if not kept:
        raise UserError(
            "No feature is left. In data.columns, mark at least one column as number, category, "
            "time, text or vector, and keep it in features.columns."
        )
    return kept
