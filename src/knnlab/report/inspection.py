"""Pictures of a model's inside: the columns that it relies on, and the space that it learned."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from knnlab.evaluation.result import shown
from knnlab.report.canvas import COLOURS, canvas, shorten
from knnlab.report.colouring import colour_classes

MAX_BARS = 20
NAMED_CLASSES = 10


def plot_importances(
    importances: Mapping[str, float], objective: str, path: Path, *, title: str
) -> None:
    """Draw a bar for each of the first columns, which are the most important."""
    names = [shorten(name, 36) for name in importances][:MAX_BARS]
    values = list(importances.values())[:MAX_BARS]
    note = "On a sample of validation rows. Columns that repeat each other may all look small."
    if len(importances) > MAX_BARS:
        note += f" The first {MAX_BARS} of {len(importances)} measured."
    label = f"How much worse {objective} is with the column shuffled"
    size = (7.5, 2.0 + 0.24 * len(names))
    with canvas(path, size, title=title, texts=[label, *names], note=note) as figure:
        axes = figure.add_subplot(xlabel=label, ylim=(len(names) - 0.4, -0.6))
        bars = axes.barh(range(len(names)), values, color=COLOURS[0])
        axes.bar_label(bars, [shown(value, 3, like=values[0]) for value in values], padding=3)
        axes.set_yticks(range(len(names)), names)
        axes.margins(x=0.12)


def plot_space(
    x: Sequence[float], y: Sequence[float], labels: pd.Series, path: Path, *, title: str
) -> None:
    """Scatter rows on the learned space's two widest axes, coloured by class or by number."""
    note = f"{len(labels):,} test rows, where the model fitted on the training rows places them."
    colouring = None if labels.dtype.kind == "f" else colour_classes(labels, NAMED_CLASSES)
    texts = colouring.texts if colouring else [shorten(labels.name)]
    with canvas(path, (7.5, 5.6), title=title, texts=texts, note=note) as figure:
        axes = figure.add_subplot(xlabel="The learned space's widest axis", ylabel="Its second")
        if colouring:
            colouring.scatter(axes, np.array(x), np.array(y), colouring.groups)
            colouring.add_legend(figure)
        else:
            low, high = labels.quantile([0.02, 0.98])  # so that a few rows do not take the scale
            dots = axes.scatter(x, y, s=14, c=labels, vmin=low, vmax=high, linewidths=0)
            figure.colorbar(dots, label=texts[0], extend="both")
