"""Plots of what a model learned: the columns' importances and weights, and the learned space."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from knnlab.evaluation.result import ResultInfo, shown
from knnlab.report.canvas import COLOURS, canvas, shorten
from knnlab.report.scatter import colour_classes

MAX_BARS = 20
MAX_WEIGHTS = 40
NAMED_CLASSES = 10


def plot_model(info: ResultInfo, title: str, folder: Path) -> None:
    """Write weights.png, importance.png and space.png, as far as the result has their values."""
    if info.learned_weights:
        plot_weights(info.learned_weights, folder / "weights.png", title=title)
    if info.importances:
        plot_importances(info.importances, info.objective, folder / "importance.png", title=title)
    if info.space:
        x, y, labels = info.space
        named = pd.Series(labels, name=info.source.layout.target)
        plot_space(x, y, named, folder / "space.png", title=title)


def plot_importances(
    importances: Mapping[str, float], objective: str, path: Path, *, title: str
) -> None:
    """Draw a bar for each of the first columns of `importances`, which are the most important."""
    first = list(importances.items())[:MAX_BARS]
    bars = [(name, loss, shown(loss, 3, like=first[0][1])) for name, loss in first]
    note = "On a sample of validation rows. Columns that repeat each other may all look small."
    if len(importances) > MAX_BARS:
        note += f" The first {MAX_BARS} of {len(importances)} measured."
    _plot_bars(bars, f"How much worse {objective} is with the column shuffled", path, title, note)


def plot_weights(weights: Mapping[str, float], path: Path, *, title: str) -> None:
    """Draw a bar for each feature, the heaviest on top."""
    heaviest = sorted(weights.items(), key=lambda item: -item[1])[:MAX_WEIGHTS]
    bars = [(name, w, f"{w:,.0f}" if w >= 100 else f"{w:.3g}") for name, w in heaviest]
    note = f"The {len(bars)} heaviest of {len(weights):,} features."
    _plot_bars(bars, "Weight", path, title, note if len(weights) > len(bars) else "")


def _plot_bars(
    bars: Sequence[tuple[str, float, str]], label: str, path: Path, title: str, note: str
) -> None:
    """Draw horizontal bars, each given as its name, its length and the text at its end."""
    full_names, lengths, texts = zip(*bars, strict=True)
    names = [shorten(name, 36) for name in full_names]
    size = (7.5, 2.0 + 0.24 * len(bars))
    with canvas(path, size, title=title, texts=[label, *names], note=note) as figure:
        axes = figure.add_subplot(xlabel=label, ylim=(len(bars) - 0.4, -0.6))
        axes.bar_label(axes.barh(range(len(bars)), lengths, color=COLOURS[0]), texts, padding=3)
        axes.set_yticks(range(len(bars)), names)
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
