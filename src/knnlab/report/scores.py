"""Plots of the test rows: predicted numbers against true ones, and the curves of two classes."""

from pathlib import Path

import numpy as np

from knnlab.report.canvas import COLOURS, canvas, shorten

_SIZE = (5.6, 5.2)
_AXES = {
    "roc": ("False positive rate", "True positive rate"),
    "precision_recall": ("Recall", "Precision"),
    "calibration": ("Mean probability in a bin of rows", "Share of the bin that is positive"),
}


def plot_curve(
    name: str, x: list[float], y: list[float], positive: str, path: Path, *, title: str
) -> None:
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
    """Draw the residuals as a histogram, which shows no single row."""
    with canvas(path, _SIZE, title="", texts=[], note=f"{len(true):,} of the test rows.") as figure:
        axes = figure.add_subplot(xlabel="True - predicted", ylabel="Rows")
        axes.hist(np.subtract(true, predicted), bins="sturges", color=COLOURS[0])
        axes.axvline(0, color="grey", linestyle=":")


def plot_numbers(
    true: list[float], predicted: list[float], label: str, folder: Path, *, title: str
) -> None:
    """Write predicted.png and residuals.png. Perfect predictions would lie on the dotted line."""
    name, note = shorten(label), f"{len(true):,} of the test rows."
    views = {
        "predicted": (true, predicted, f"True {name}", f"Predicted {name}"),
        "residuals": (
            predicted,
            np.subtract(true, predicted),
            f"Predicted {name}",
            "True - predicted",
        ),
    }
    for file, (x, y, across, up) in views.items():
        with canvas(folder / f"{file}.png", _SIZE, title=title, texts=[name], note=note) as figure:
            axes = figure.add_subplot(xlabel=across, ylabel=up)
            axes.plot(x, y, "o", color=COLOURS[0], markersize=4, markeredgewidth=0, alpha=0.5)
            slope = int(file == "predicted")
            axes.axline((min(x), min(x) * slope), slope=slope, color="grey", linestyle=":")
            axes.grid()
