"""Stage 3: choose the test rows and the validation folds."""

from pathlib import Path

import numpy as np

from knnlab.config.schema import SplitConfig
from knnlab.data.columnar import read_columns, read_metadata, write_columns
from knnlab.evaluation.leaks import refuse_renamed_label
from knnlab.evaluation.splits import Split, make_split
from knnlab.features.dataset import Dataset


def split(data: Dataset, config: SplitConfig, key: str) -> Split:
    made = make_split(data, config, key)
    refuse_renamed_label(data.features.frame, data.labels, made.train)
    return made


def write_split(made: Split, path: Path) -> None:
    """One line per row in use: the training rows, then the test rows."""
    padding = (0, len(made.test))
    columns = {
        "position": np.concatenate([made.train, made.test]),
        "test": np.pad(np.zeros(len(made.train), bool), padding, constant_values=True),
        "fold": np.pad(made.fold, padding, constant_values=-1),
        "validates": np.pad(made.validates, padding),
    }
    write_columns(columns, {"key": made.key, "forward": made.forward}, path)


def read_split(path: Path) -> Split:
    columns = read_columns(path)
    size = np.count_nonzero(~columns["test"])
    train, test = np.split(columns["position"], [size])
    fold, validates = columns["fold"][:size], columns["validates"][:size]
    return Split(train, test, fold, validates, **read_metadata(path))
