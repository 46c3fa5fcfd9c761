"""Colouring points by class: the largest classes get a colour and a name, the rest are grey."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from knnlab.report.canvas import COLOURS, GREY, add_legend, others, shorten
from knnlab.report.classes import NO_LABEL, count_classes, encode, largest_classes, positions_in
from knnlab.report.columns import Column, categories_column

LAYERS = 4


@dataclass(frozen=True)
class Colouring:
    """Rows sorted into groups: one for each of `named` classes, then one for all other rows."""

    title: str
    names: list[str]
    named: int
    groups: np.ndarray

    @property
    def texts(self) -> list[str]:
        return [self.title, *self.names]

    @property
    def colours(self) -> list[str]:
        return [*COLOURS[: self.named], GREY][: len(self.names)]

    def scatter(
        self, axes: Axes, x: np.ndarray, y: np.ndarray, groups: np.ndarray, panels: int = 1
    ) -> None:
        """Draw a point for each row, smaller the more there are and the more `panels` across."""
        size = float(np.clip(190 / np.sqrt(len(x) * panels), 2.4, 6))
        dots: dict[str, Any] = {
            "linestyle": "",
            "marker": "o",
            "markersize": size,
            "markeredgewidth": 0,
        }
        rest = groups == self.named
        axes.plot(x[rest], y[rest], color=GREY, **dots)
        # Lines of markers draw far faster than `scatter`; in layers, so no class hides another.
        layer = np.arange(len(x)) * LAYERS // len(x)
        for turn, group in np.ndindex(LAYERS, self.named):
            rows = (groups == group) & (layer == turn)
            axes.plot(x[rows], y[rows], color=COLOURS[group], alpha=0.8, **dots)

    def add_legend(self, figure: Figure) -> None:
        dots = [Line2D([], [], linestyle="", marker="o", color=colour) for colour in self.colours]
        add_legend(figure, dots, self.names, self.title)

    def as_column(self, groups: np.ndarray) -> Column:
        return categories_column(self.title, groups, self.names)


def colour_classes(labels: pd.Series, limit: int) -> Colouring:
    """Name the `limit` largest classes, in the order of the categories, so colours stay put."""
    codes, names = encode(labels)
    counts = count_classes(codes, len(names))
    named = np.sort(largest_classes(counts, limit))
    rest = []
    if pooled := np.count_nonzero(counts) - len(named):
        rest.append(others(int(pooled)))
    if (codes == NO_LABEL).any():
        rest.append("(no label)")
    legend = [shorten(name) for name in names[named]] + ([" ".join(rest)] if rest else [])
    title = shorten("class" if labels.name is None else labels.name)
    return Colouring(title, legend, len(named), positions_in(named, codes, len(names)))
