"""Plots of a result: its predictions of the test rows, and what the model learned."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, PercentFormatter

from knnlab.evaluation.result import ResultInfo, shown
from knnlab.report.canvas import COLOURS, canvas, is_on_page, others, shorten
from knnlab.report.class_counts import ConfusionTable
from knnlab.report.scatter import colour_classes

_SIZE = (5.6, 5.2)
_AXES = {
    "roc": ("False positive rate", "True positive rate"),
    "precision_recall": ("Recall", "Precision"),
    "calibration": ("Mean probability in a bin of rows", "Share of the bin that is positive"),
}
MAX_BARS = 20
MAX_WEIGHTS = 40
NAMED_CLASSES = 10
MAX_NARROW_CLASSES = 8  # a larger confusion matrix does not fit across a phone
_TAIL_ROWS = 5


def plot_scores(info: ResultInfo, title: str, folder: Path) -> None:
    """Write those plots of the test rows that fit the result's task."""
    if info.confusion:
        draw_confusion(ConfusionTable(**info.confusion), folder / "confusion.png", title=title)
    for name, (x, y) in info.curves.items():
        if info.positive_class is None:
            plot_numbers(x, y, info.source.layout.target, folder, title=title)
        else:
            plot_curve(name, x, y, info.positive_class, folder / f"{name}.png", title=title)


def draw_confusion(table: ConfusionTable, path: Path, *, title: str) -> None:
    """Draw the confusion matrix. Each cell is shaded by its share of the true class's rows."""
    counts, rows, columns = _confusion_cells(table)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = max(4.6, 2.4 + 0.33 * len(columns))
    note, wide = _confusion_note(table), len(columns) > MAX_NARROW_CLASSES
    with canvas(path, (side + 1.4, side), title=title, texts=rows, note=note, wide=wide) as figure:
        axes = figure.add_subplot(xlabel="Predicted", ylabel="True")
        image = axes.imshow(
            shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
        )
        slanted = max(map(len, columns)) * len(columns) > (24 if is_on_page() else 40)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(range(len(columns)), columns, minor=False, **slant)
        axes.set_yticks(range(len(rows)), rows)
        axes.spines[:].set_visible(True)
        _write_counts(axes, counts, shares)
        if not is_on_page():  # where a caption says what the shades mean
            label = "Share of the true class"
            figure.colorbar(image, label=label, format=PercentFormatter(1), aspect=35)


def _confusion_cells(table: ConfusionTable) -> tuple[np.ndarray, list[str], list[str]]:
    """Return the counts to draw, with the names of their rows and columns."""
    counts = np.array(table.counts)
    rows = [shorten(label, 20) for label in table.labels]
    columns = list(rows)
    if table.pooled_classes:
        # Only right answers stay on the diagonal, or the pooled classes would look perfect.
        wrong = counts[:, -1].copy()
        wrong[-1] -= table.pooled_correct
        counts[:, -1] -= wrong
        counts = np.column_stack([counts, wrong])
        rows.append(others(table.pooled_classes))
        columns += ["(others, right)", "(others, wrong)"]
    if any(table.unpredicted):
        counts = np.column_stack([counts, table.unpredicted])
        columns.append("(no prediction)")
    return counts, rows, columns


def _write_counts(axes: Axes, counts: np.ndarray, shares: np.ndarray) -> None:
    crowded = len(counts) > 6
    compact = EngFormatter(sep="")
    for row, column in np.argwhere(counts):
        count = int(counts[row, column])
        text = compact(float(f"{count:.2g}")) if crowded and count > 9999 else f"{count:,}"
        colour = "white" if shares[row, column] > 0.55 else "black"
        label = axes.text(column, row, text, ha="center", va="center", color=colour)
        label.set(fontsize=8 if crowded else 11, in_layout=False)


def _confusion_note(table: ConfusionTable) -> str:
    rows = int(np.sum(table.counts)) + sum(table.unpredicted)
    correct = sum(table.counts[i][i] for i in range(len(table.labels))) + table.pooled_correct
    note = f"{correct:,} of {rows:,} rows right."
    if table.pooled_classes:
        classes = len(table.labels) + table.pooled_classes
        note += (
            f" Shown: {len(table.labels)} of {classes:,} classes, the largest and those they are"
            " most mistaken for. The rest are pooled."
        )
    return note


def plot_curve(
    name: str, x: list[float], y: list[float], positive: str, path: Path, *, title: str
) -> None:
    """Draw a two-class model's curve. `name` is roc, precision_recall or calibration."""
    note = f"Test rows; the positive class is {shorten(positive)}."
    with canvas(path, _SIZE, title=title, texts=[], note=note) as figure:
        axes = figure.add_subplot(xlabel=_AXES[name][0], ylabel=_AXES[name][1])
        if name == "precision_recall":
            axes.axhline(y[-1], color="grey", linestyle=":")
            axes.step([0, *x], [y[0], *y], color=COLOURS[0])
        else:
            axes.axline((0, 0), slope=1, color="grey", linestyle=":")
            axes.plot(x, y, color=COLOURS[0], marker="o" if name == "calibration" else "")
        top = min(1.0, 1.2 * max(*x, *y)) if name == "calibration" else 1.0
        axes.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
        axes.grid()


def plot_errors(true: list[float], predicted: list[float], path: Path) -> None:
    """Draw the residuals as a histogram. Its ends are pooled, since they would show single rows."""
    residuals = np.sort(np.subtract(true, predicted))
    tail = min(_TAIL_ROWS, len(residuals) // 2)
    note = f"{len(true):,} of the test rows. The outermost bars hold all errors beyond them."
    with canvas(path, _SIZE, title="", texts=[], note=note) as figure:
        axes = figure.add_subplot(xlabel="True - predicted", ylabel="Rows")
        pooled = residuals.clip(residuals[tail - 1], residuals[-tail])
        axes.hist(pooled, bins="sturges", color=COLOURS[0])
        axes.axvline(0, color="grey", linestyle=":")


def plot_numbers(
    true: list[float], predicted: list[float], label: str, folder: Path, *, title: str
) -> None:
    """Write predicted.png and residuals.png. Perfect predictions would lie on the dotted line."""
    name, note = shorten(label), f"{len(true):,} of the test rows."
    residuals = np.subtract(true, predicted).tolist()
    views = {
        "predicted": (true, predicted, f"True {name}", f"Predicted {name}"),
        "residuals": (predicted, residuals, f"Predicted {name}", "True - predicted"),
    }
    for file, (x, y, across, up) in views.items():
        with canvas(folder / f"{file}.png", _SIZE, title=title, texts=[name], note=note) as figure:
            axes = figure.add_subplot(xlabel=across, ylabel=up)
            axes.plot(x, y, "o", color=COLOURS[0], markersize=4, markeredgewidth=0, alpha=0.5)
            slope = int(file == "predicted")
            axes.axline((min(x), min(x) * slope), slope=slope, color="grey", linestyle=":")
            axes.grid()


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
