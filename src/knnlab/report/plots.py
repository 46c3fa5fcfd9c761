"""The folders of plots for a dataset and for a result."""

from pathlib import Path

import pandas as pd

from knnlab.config.schema import Config
from knnlab.data.labels import as_classes
from knnlab.errors import UserError, suggest
from knnlab.evaluation.result import ResultInfo
from knnlab.features.dataset import Dataset, Table
from knnlab.report.confusion_table import ConfusionTable
from knnlab.report.data_plots import plot_map, plot_pairs
from knnlab.report.model_plots import plot_importances, plot_space, plot_weights
from knnlab.report.score_plots import draw_confusion, plot_curve, plot_numbers


def plot_data(table: Table, data: Dataset, config: Config, title: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    labels = as_classes(data.labels)
    plot_pairs(data.features.frame, labels, folder / "pairs.png", title=title)
    if config.data.map:
        numbers = list(table.frame.select_dtypes("number").columns)
        for name in set(config.data.map) - set(numbers):
            raise UserError(f"data.map: {name!r} is no number column. {suggest(name, numbers)}")
        x, y = (table.frame[name] for name in config.data.map)
        plot_map(x, y, labels, folder / "map.png", title=title)


def plot_result(info: ResultInfo, title: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if info.confusion:
        draw_confusion(ConfusionTable(**info.confusion), folder / "confusion.png", title=title)
    for name, (x, y) in info.curves.items():
        if info.positive_class is None:
            plot_numbers(x, y, info.source.layout.target, folder, title=title)
        else:
            plot_curve(name, x, y, info.positive_class, folder / f"{name}.png", title=title)
    if info.learned_weights:
        plot_weights(info.learned_weights, folder / "weights.png", title=title)
    if info.importances:
        plot_importances(info.importances, info.objective, folder / "importance.png", title=title)
    if info.space:
        x, y, labels = info.space
        named = pd.Series(labels, name=info.source.layout.target)
        plot_space(x, y, named, folder / "space.png", title=title)
