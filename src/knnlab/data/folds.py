"""Inner folds of the training rows, for early stopping and for out-of-fold predictions."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from knnlab.data.repeats import merge_groupings

FOLDS = 5


def assign_folds(
    records: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    time: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each row's fold, of 2 to FOLDS, for two rows or more.

    Rows with one value of `records` are copies, and share a fold, as does each group. With `time`,
    the folds are consecutive periods, and rows that stay together go where the latest of them
    belongs. Without it, the folds are stratified by label.
    """
    sets = _inseparable_sets(records, groups)
    by_set = pd.Series(labels if time is None else time).groupby(sets).max().to_numpy()
    if time is None:
        order = rng.permutation(len(by_set))
        order = order[np.argsort(by_set[order], kind="stable")]
        return (np.argsort(order) % FOLDS)[sets]
    # Simultaneous rows stay together too, unless all are.
    moments = np.unique(by_set, return_inverse=True)[1][sets] if np.ptp(by_set) else sets
    sizes = np.bincount(moments)
    middles = sizes.cumsum() - sizes / 2
    return np.unique(middles * FOLDS // len(sets), return_inverse=True)[1][moments]


def time_ranks(time: ArrayLike) -> np.ndarray:
    """Return each row's rank in time. A row without a time counts as the earliest."""
    return pd.Series(time).rank(method="dense", na_option="top").to_numpy()


def _inseparable_sets(records: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Number the sets of rows that must share a fold. There are always two or more."""
    records = pd.factorize(records)[0]
    n = len(records)
    if groups is not None and (groups := pd.factorize(groups, use_na_sentinel=False)[0]).any():
        linked = pd.factorize(merge_groupings([records, groups]))[0]
        # A few common records can chain most groups together. Then only the groups stay whole.
        return linked if np.bincount(linked).max() <= n / 2 else groups
    return records if records.any() else np.arange(n)
