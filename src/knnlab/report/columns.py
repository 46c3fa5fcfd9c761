"""Columns of any type as positions along an axis, and the choice of those worth plotting."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.axis import XAxis, YAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from knnlab.report.canvas import others, shorten
from knnlab.report.classes import NO_LABEL, count_classes, encode, largest_classes, positions_in

MAX_CATEGORIES = 8
JITTER = 0.22


@dataclass(frozen=True)
class Column:
    """A column's positions along an axis, NaN where it has no value."""

    name: str
    values: np.ndarray
    categories: list[str] = field(default_factory=list)  # the names of positions 0, 1, …
    is_time: bool = False

    @property
    def texts(self) -> list[str]:
        return [self.name, *self.categories]

    def describe(self, axis: XAxis | YAxis, *, labelled: bool) -> None:
        """Give `axis` this column's range and, if it is an outer one, its ticks and name."""
        known = self.values[np.isfinite(self.values)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
        if self.categories:
            low, high = -0.4, len(self.categories) - 0.6
        margin = 0.05 * (high - low) or max(0.5, 0.05 * abs(low))
        axis.axes.set(**{f"{axis.axis_name}lim": (low - margin, high + margin)})
        if not labelled:
            axis.set_ticks([])
            return
        axis.set_label_text(self.name)
        if self.categories:
            axis.set_ticks(range(len(self.categories)), self.categories)
            if axis.axis_name == "x" and sum(map(len, self.categories)) > 14:
                axis.set_tick_params(labelrotation=90)
        elif self.is_time:
            locator = AutoDateLocator(minticks=2, maxticks=5)
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))


def choose_columns(features: pd.DataFrame, codes: np.ndarray, limit: int) -> list[Column]:
    """Return the `limit` columns that differ most between the classes, in the table's order."""
    columns = [_to_column(values, seed) for seed, (_, values) in enumerate(features.items())]
    scores = np.array([_separation(column.values, codes) for column in columns])
    return [columns[i] for i in np.sort(np.argsort(-scores, kind="stable")[:limit])]


def categories_column(name: str, positions: np.ndarray, names: list[str], seed: int = 0) -> Column:
    """Spread each category's rows over a band, so that they do not hide one another."""
    jitter = np.random.default_rng(seed).uniform(-JITTER, JITTER, len(positions))
    return Column(name, positions + jitter, [shorten(category, 16) for category in names])


def _to_column(values: pd.Series, position: int) -> Column:
    name = shorten(values.name, 26)
    if is_datetime64_any_dtype(values):
        return Column(name, date2num(values.dt.tz_localize(None).to_numpy()), is_time=True)
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        return Column(name, np.where(np.isfinite(numbers), numbers, np.nan))
    codes, names = encode(values)
    counts = count_classes(codes, len(names))
    shown = np.sort(largest_classes(counts, MAX_CATEGORIES))
    pooled = np.count_nonzero(counts) - len(shown)
    ticks = [*names[shown], *([others(int(pooled))] if pooled else [])]
    positions = np.where(codes == NO_LABEL, np.nan, positions_in(shown, codes, len(names)))
    return categories_column(name, positions, ticks, seed=position + 1)


def _separation(values: np.ndarray, codes: np.ndarray) -> float:
    """Return the share of the variance that lies between classes, less what chance would give."""
    known = np.isfinite(values) & (codes != NO_LABEL)
    values, classes = values[known], pd.factorize(codes[known])[0]
    if not len(values) or values.min() == values.max():
        return -np.inf
    centred = values - values.mean()
    sizes = np.bincount(classes)
    between = np.sum(np.bincount(classes, centred) ** 2 / sizes) / np.sum(centred**2)
    return float(between - (len(sizes) - 1) / (len(values) - 1))
