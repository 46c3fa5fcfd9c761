"""Finds a model's training rows after rows were appended, reordered, edited or dropped."""

import numpy as np
import pandas as pd

from knnlab.neighbors.regressor import KNNRegressor

_IN_PLACE = 0.9  # if this share of the old rows are where they were, the file has kept its order
_EDIT = 0.5  # an edited row is at most this share as far from its original as from any other


def is_known(old: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Mask the `rows` that are among the `old` ones, or are edits of old ones that have gone.

    Both have the same columns, and are indexed by their place in the file. Each old row accounts
    for one equal row: where a table has few distinct rows, new ones repeat old ones.
    """
    before, now = (pd.util.hash_pandas_object(each, index=False) for each in (old, rows))
    shared = now.index.intersection(before.index)
    in_place = (now.loc[shared] == before.loc[shared]).reindex(now.index, fill_value=False)
    # Among equal rows, those in their old place count as the known ones. In a reordered file the
    # choice is random, since the order may follow the label.
    priority = np.random.default_rng(0).random(len(rows))
    if in_place.sum() >= _IN_PLACE * len(old):
        priority -= in_place.to_numpy()
    order = np.argsort(priority)
    ordered = now.iloc[order]
    known = np.empty(len(rows), bool)
    known[order] = ordered.groupby(ordered).cumcount() < ordered.map(before.value_counts())
    distinct, unmatched = ~before.duplicated().to_numpy(), ~now.isin(before).to_numpy()
    gone = ~before.isin(now).to_numpy()[distinct]
    if gone.any() and unmatched.any() and len(gone) > 1:
        known[unmatched] = _are_edits(old[distinct], gone, rows[unmatched])
    return known


def _are_edits(old: pd.DataFrame, gone: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Mask the rows that lie far nearer to an old row that has gone than to any other."""
    ranks = pd.concat([old, rows]).rank(pct=True).fillna(0.5).to_numpy()
    index = KNNRegressor(n_neighbors=2).fit(ranks[: len(old)], np.zeros(len(old)))
    distances, nearest = index.kneighbors(ranks[len(old) :])
    return gone[nearest[:, 0]] & (distances[:, 0] <= _EDIT * distances[:, 1])
