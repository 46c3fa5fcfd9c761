"""The parts of a scatter plot: colours for the classes, and axes for numbers and categories."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_numeric_dtype

from knnlab.report.canvas import COLOURS, GREY, is_on_page, others, shorten
from knnlab.report.class_counts import count_classes, encode, largest_classes, positions_in

LAYERS = 4
MAX_CATEGORIES = 8
JITTER = 0.22


@dataclass(frozen=True)
class Colouring:
    """Rows sorted into groups: one for each of `named` classes, then one for all other rows."""

    title: str
    names: list[str]  # of the groups, for the legend
    named: int
    groups: np.ndarray  # each row's group

    @property
    def texts(self) -> list[str]:
        return [self.title, *self.names]

    def scatter(
        self, axes: Axes, x: np.ndarray, y: np.ndarray, groups: np.ndarray, panels: int = 1
    ) -> None:
        """Draw a point for each row, smaller with more rows or more `panels` side by side."""
        size = float(np.clip(190 / np.sqrt(len(x) * panels), 2.4, 6))
        dots = partial(axes.plot, linestyle="", marker="o", markersize=size, markeredgewidth=0)
        rest = groups == self.named
        dots(x[rest], y[rest], color=GREY)
        # The classes take turns, a part of their rows at a time, so that none hides another.
        layer = np.arange(len(x)) * LAYERS // len(x)
        for turn, group in np.ndindex(LAYERS, self.named):
            rows = (groups == group) & (layer == turn)
            dots(x[rows], y[rows], color=COLOURS[group], alpha=0.8)

    def add_legend(self, figure: Figure) -> None:
        colours = [*COLOURS[: self.named], GREY][: len(self.names)]
        dots = [Line2D([], [], linestyle="", marker="o", color=colour) for colour in colours]
        # The names are passed apart from the dots, or matplotlib would hide one like `_name`.
        legend = partial(figure.legend, dots, self.names, title=self.title, alignment="left")
        if not is_on_page():
            legend(loc="outside right center")
            return
        columns = max(1, 44 // (6 + max(map(len, self.names))))  # as many as fit across a phone
        figure.set_figheight(figure.get_figheight() + 0.2 * (1 + len(dots) / columns))
        legend(loc="outside upper left", ncols=columns, columnspacing=0.8, handletextpad=0)


def colour_classes(labels: pd.Series, limit: int) -> Colouring:
    """Name the `limit` largest classes, in category order so that each keeps its colour."""
    codes, names = encode(labels)
    counts = count_classes(codes, len(names))
    named = np.sort(largest_classes(counts, limit))
    legend = [shorten(name) for name in names[named]]
    if pooled := np.count_nonzero(counts) - len(named):
        legend.append(others(int(pooled)))
    groups = positions_in(named, codes, len(names))
    return Colouring(shorten(labels.name), legend, len(named), groups)


@dataclass(frozen=True)
class Column:
    """A column's positions along an axis, NaN where it has no value."""

    name: str
    values: np.ndarray
    categories: list[str] = field(default_factory=list)  # the names of positions 0, 1, …

    @property
    def texts(self) -> list[str]:
        return [self.name, *self.categories]

    def label_axis(self, axis: XAxis | YAxis, *, labelled: bool) -> None:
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
    if is_numeric_dtype(values):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        return Column(name, np.where(np.isfinite(numbers), numbers, np.nan))
    largest = colour_classes(values.dropna(), MAX_CATEGORIES)
    positions = np.full(len(values), np.nan)
    positions[values.notna()] = largest.groups
    return categories_column(name, positions, largest.names, seed=position + 1)


def _separation(values: np.ndarray, codes: np.ndarray) -> float:
    """Return the share of the variance that lies between classes, less what chance would give."""
    known = np.isfinite(values)
    values, classes = values[known], pd.factorize(codes[known])[0]
    if not len(values) or values.min() == values.max():
        return -np.inf
    centred = values - values.mean()
    sizes = np.bincount(classes)
    between = np.sum(np.bincount(classes, centred) ** 2 / sizes) / np.sum(centred**2)
    return float(between - (len(sizes) - 1) / (len(values) - 1))
