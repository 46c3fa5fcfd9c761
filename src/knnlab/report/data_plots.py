"""Pictures of the data: features pair by pair, and a map."""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from knnlab.config.schema import Config
from knnlab.data.labels import as_classes
from knnlab.errors import UserError, suggest
from knnlab.features.blocks import first_numbers, text_columns
from knnlab.features.dataset import Dataset, Table
from knnlab.report.canvas import canvas, fitted, is_on_page, shorten
from knnlab.report.class_counts import encode
from knnlab.report.scatter import (
    Colouring,
    Column,
    categories_column,
    choose_columns,
    colour_classes,
)

PAIR_ROWS = 4000
PAIR_COLUMNS, PAGE_PAIR_COLUMNS = 5, 3
PAIR_CLASSES = 10
ROWS_PER_NAMED_CLASS = 25

DENSITY_ROWS = 500_000
CLOSE_UP_ROWS = 4000
CLOSE_UP_CLASSES = 16


def plot_data(table: Table, data: Dataset, config: Config, title: str, folder: Path) -> None:
    """Write pairs.png and, if data.map names two columns, map.png."""
    labels = as_classes(data.labels)
    plot_pairs(_drawable(data.features.frame), labels, folder / "pairs.png", title=title)
    if config.data.map:
        numbers = list(table.frame.select_dtypes("number").columns)
        for name in config.data.map:
            if name not in numbers:
                raise UserError(f"data.map: {name!r} is no number column. {suggest(name, numbers)}")
        x, y = (table.frame[name] for name in config.data.map)
        plot_map(x, y, labels, folder / "map.png", title=title)


def _drawable(features: pd.DataFrame) -> pd.DataFrame:
    """Let a text's length, and a vector's first numbers, stand for them."""
    lengths = {f"length of {name}": features[name].str.len() for name in text_columns(features)}
    return first_numbers(features, PAIR_COLUMNS).assign(**lengths)


def plot_pairs(features: pd.DataFrame, labels: pd.Series, path: Path, *, title: str) -> None:
    """Scatter each pair of columns, coloured by class; a single column, against the class.

    On a web page each pair gets a file of its own, whose name is `path`'s with a number.
    """
    colouring = colour_classes(labels, PAIR_CLASSES)
    rows = _rows_showing_every_class(colouring)
    groups = colouring.groups[rows]
    most = PAGE_PAIR_COLUMNS if is_on_page() else PAIR_COLUMNS
    columns = choose_columns(features.iloc[rows], encode(labels)[0][rows], most)
    note = _pairs_note(features, len(rows), columns)
    if len(columns) == 1:
        columns.append(categories_column(colouring.title, groups, colouring.names))
    if not is_on_page():
        _draw_pairs(columns, colouring, groups, path, title, note)
        return
    for number, pair in enumerate(combinations(columns, 2), 1):
        _draw_pairs(pair, colouring, groups, path.with_stem(f"{path.stem}{number}"), title, note)


def _draw_pairs(
    columns: Sequence[Column],
    colouring: Colouring,
    groups: np.ndarray,
    path: Path,
    title: str,
    note: str,
) -> None:
    texts = [*colouring.texts, *(text for column in columns for text in column.texts)]
    side = len(columns) - 1
    inches = max(5.0, 1.4 + 1.9 * side)
    with canvas(path, (inches + 2, inches), title=title, texts=texts, note=note) as figure:
        grid = figure.add_gridspec(side, side)
        for column, row in combinations_with_replacement(range(side), 2):
            across, up = columns[column], columns[row + 1]
            axes = figure.add_subplot(grid[row, column])
            colouring.scatter(axes, across.values, up.values, groups, panels=side)
            across.label_axis(axes.xaxis, labelled=row == side - 1)
            up.label_axis(axes.yaxis, labelled=column == 0)
        figure.align_labels()
        colouring.add_legend(figure)


def plot_map(x: pd.Series, y: pd.Series, labels: pd.Series, path: Path, *, title: str) -> None:
    """Draw the density of rows over the whole area, and a close-up coloured by class."""
    east, north = x.to_numpy(), y.to_numpy()
    sample = _sample_rows(len(east), DENSITY_ROWS)
    sample = sample[np.isfinite(east[sample]) & np.isfinite(north[sample])]
    rows = _close_up_rows(east, north, sample)
    colouring = colour_classes(labels.iloc[rows], CLOSE_UP_CLASSES)
    names = {"xlabel": shorten(x.name), "ylabel": shorten(y.name)}
    note = f"The close-up shows {len(rows):,} of {len(east):,} rows."
    if len(east) > DENSITY_ROWS:
        note += f" The density is estimated from a sample of {len(sample):,}."
    texts = [*colouring.texts, *names.values()]
    size, panels = ((fitted(12.5), 6.4), (2, 1)) if is_on_page() else ((12.5, 5.4), (1, 2))
    with canvas(path, size, title=title, texts=texts, note=note) as figure:
        whole, close = figure.subplots(*panels, subplot_kw=names)
        _draw_density(whole, east[sample], north[sample], max(len(east) / DENSITY_ROWS, 1))
        corner = east[rows].min(), north[rows].min()
        box = Rectangle(corner, np.ptp(east[rows]), np.ptp(north[rows]), fill=False, ec="r", lw=1.5)
        whole.add_patch(box)
        whole.set_title("The whole area")
        colouring.scatter(close, east[rows], north[rows], colouring.groups)
        close.set_title("Close-up of the red box")
        close.margins(0.01)
        colouring.add_legend(figure)


def _sample_rows(rows: int, limit: int) -> np.ndarray:
    """Return up to `limit` distinct row positions in random order, the same on every call."""
    return np.random.default_rng(0).choice(rows, min(rows, limit), replace=False)


def _rows_showing_every_class(colouring: Colouring) -> np.ndarray:
    """Sample rows, and add some of each class in the legend that the sample has too few of."""
    rows = _sample_rows(len(colouring.groups), PAIR_ROWS)
    sampled = np.bincount(colouring.groups[rows], minlength=colouring.named)[: colouring.named]
    for group in np.flatnonzero(sampled < ROWS_PER_NAMED_CLASS):
        members = np.flatnonzero(colouring.groups == group)
        rows = np.append(rows, members[_sample_rows(len(members), ROWS_PER_NAMED_CLASS)])
    return pd.unique(rows)


def _pairs_note(features: pd.DataFrame, sampled: int, columns: list[Column]) -> str:
    rows, width = features.shape
    notes = [f"A sample of {sampled:,} of {rows:,} rows." if sampled < rows else f"{rows:,} rows."]
    if len(columns) < width:
        notes.append(f"The {len(columns)} of {width:,} columns that differ most between classes.")
    if any(np.isnan(column.values).any() for column in columns):
        notes.append("A row is left out of the panels where it lacks a value.")
    return " ".join(notes)


def _close_up_rows(east: np.ndarray, north: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return the rows in a central square that holds about CLOSE_UP_ROWS of them."""
    x, y = east[sample], north[sample]
    centre = np.argmin(np.hypot(x - np.median(x), y - np.median(y)))
    distance = np.maximum(np.abs(x - x[centre]), np.abs(y - y[centre]))
    reach = np.quantile(distance, min(CLOSE_UP_ROWS / len(east), 1))
    band = np.flatnonzero((east >= x[centre] - reach) & (east <= x[centre] + reach))
    rows = band[np.abs(north[band] - y[centre]) <= reach]
    return rows[_sample_rows(len(rows), 2 * CLOSE_UP_ROWS)]


def _draw_density(axes: Axes, x: np.ndarray, y: np.ndarray, rows_per_point: float) -> None:
    bins = int(np.clip(np.sqrt(len(x) / 12), 8, 120))
    counts, x_edges, y_edges = np.histogram2d(x, y, bins)
    extent = (x_edges[0], x_edges[-1], y_edges[0], y_edges[-1])
    image = axes.imshow(
        counts.T * rows_per_point,
        extent=extent,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        cmap="Blues",
        vmin=0,
    )
    axes.figure.colorbar(image, label="Rows per cell", aspect=35, pad=0.02)
