"""Orders the training rows, so that their order in the file does not count."""

import numpy as np
import pandas as pd

from knnlab.features.encoding import Encoder
from knnlab.neighbors.ties import fair_order

_FIRST_COLUMNS = 32  # of a wide table: they mostly tell all rows apart
_LONG_ROWS, _SAMPLE_ROWS = 200_000, 100_000
_FINE_VALUES = 1_000  # a column with more values seldom leaves two different rows equally near
_MAX_TWINS = 0.1  # ties are rare if the average row has fewer equals than this


def training_order(
    features: pd.DataFrame, positions: np.ndarray, labels: np.ndarray, encoder: Encoder
) -> np.ndarray | slice:
    """Return an index into `positions` and their `labels` that puts them in `fair_order`.

    A long table in which ties are rare stays as it is, since shuffling it takes long.
    """
    used = [column.name for column in encoder.columns if column.weight] or list(features)
    first = features[used[:_FIRST_COLUMNS]]
    if len(positions) > _LONG_ROWS and _ties_are_rare(first, positions):
        return slice(None)
    records = pd.util.hash_pandas_object(first.iloc[positions], index=False)
    if len(used) > _FIRST_COLUMNS and not records.is_unique:
        records = pd.util.hash_pandas_object(features[used].iloc[positions], index=False)
    return fair_order(records.to_numpy(), labels)


def come_in_runs(labels: np.ndarray) -> bool:
    """Whether successive labels are more alike than chance allows, as in a sorted file."""
    ranks = pd.Series(labels).rank().to_numpy() - (len(labels) + 1) / 2
    return bool(ranks[1:] @ ranks[:-1] > 3 * (ranks @ ranks) / np.sqrt(len(labels)))


def _ties_are_rare(features: pd.DataFrame, positions: np.ndarray) -> bool:
    """Whether the finely measured numbers alone tell nearly all of these rows apart."""
    drawn = np.random.default_rng(0).choice(positions, _SAMPLE_ROWS, replace=False, shuffle=False)
    numbers = features.iloc[drawn].select_dtypes("number")
    fine = numbers.loc[:, numbers.nunique() > _FINE_VALUES]
    # A sample of one row in n shows one in n of each row's equals.
    twins = 2 * fine.duplicated().mean() * len(positions) / _SAMPLE_ROWS
    return not fine.empty and twins < _MAX_TWINS
