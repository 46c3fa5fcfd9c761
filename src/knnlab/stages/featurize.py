"""Stage 2: make each row's features from that row alone."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.data.columnar import as_columns, as_frame, read_columns, read_metadata, write_columns
from knnlab.errors import UserError, suggest
from knnlab.evaluation.groups import find_groups
from knnlab.features.custom import check_row_by_row
from knnlab.features.dataset import Dataset, Features, Source, Table
from knnlab.features.derive import derive

_LABEL, _DAYS, _GROUP = "__label__", "__days__", "__unit__"


def featurize(table: Table, config: Config, project: Project, key: str) -> Dataset:
    frame, layout = table.frame, table.source.layout
    inputs = frame[list(layout.columns)]
    subjects = frame[layout.group] if layout.group else None
    with ThreadPoolExecutor(1) as pool:  # each of the two keeps only one core busy
        groups = pool.submit(find_groups, inputs.copy(deep=False), subjects)
        features = derive(inputs, layout, config.features, project)
    for step in config.features.custom:
        check_row_by_row(step, inputs, project)
    return Dataset(features, frame[layout.target], groups.result(), table.source, key)


def plot_data(table: Table, data: Dataset, config: Config, title: str, folder: Path) -> None:
    from knnlab.report.data_plots import plot_map, plot_pairs

    folder.mkdir(parents=True, exist_ok=True)
    plot_pairs(data.features.frame, data.labels, folder / "pairs.png", title=title)
    if config.data.map:
        numbers = list(table.frame.select_dtypes("number").columns)
        for name in set(config.data.map) - set(numbers):
            raise UserError(f"data.map: {name!r} is no number column. {suggest(name, numbers)}")
        x, y = (table.frame[name] for name in config.data.map)
        plot_map(x, y, data.labels, folder / "map.png", title=title)


def write_dataset(data: Dataset, path: Path) -> None:
    beside = {_LABEL: data.labels, _DAYS: data.features.days, _GROUP: data.groups}
    columns = as_columns(data.features.frame) | {n: c for n, c in beside.items() if c is not None}
    write_columns(columns, {"key": data.key, "source": data.source.model_dump(mode="json")}, path)


def read_dataset(path: Path) -> Dataset:
    metadata, columns = read_metadata(path), read_columns(path)
    source = Source(**metadata["source"])
    labels, days, groups = (columns.pop(name, None) for name in (_LABEL, _DAYS, _GROUP))
    frame = as_frame(columns)
    series = pd.Series(labels, index=frame.index, name=source.layout.target, copy=False)
    return Dataset(Features(frame, days), series, groups, source, metadata["key"])
