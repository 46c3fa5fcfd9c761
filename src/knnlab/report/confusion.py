"""The confusion matrix as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, PercentFormatter

from knnlab.report.canvas import canvas, others, shorten
from knnlab.report.confusion_table import ConfusionTable


def draw_confusion(table: ConfusionTable, path: Path, *, title: str) -> None:
    """Draw a table: each cell shows its rows, shaded by their share of the true class."""
    counts, rows, columns = _cells(table)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = max(4.6, 2.4 + 0.33 * len(columns))
    with canvas(path, (side + 1.4, side), title=title, texts=rows, note=_note(table)) as figure:
        axes = figure.add_subplot(xlabel="Predicted", ylabel="True")
        image = axes.imshow(
            shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
        )
        slanted = max(map(len, columns)) * len(columns) > 40
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(range(len(columns)), columns, minor=False, **slant)
        axes.set_yticks(range(len(rows)), rows)
        axes.spines[:].set_visible(True)
        _write_counts(axes, counts, shares)
        figure.colorbar(
            image, label="Share of the true class", format=PercentFormatter(1), aspect=35
        )


def _cells(table: ConfusionTable) -> tuple[np.ndarray, list[str], list[str]]:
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
        label.set(fontsize=7 if crowded else 11, in_layout=False)


def _note(table: ConfusionTable) -> str:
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
