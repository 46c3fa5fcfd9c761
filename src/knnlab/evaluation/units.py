"""Finds the rows that must stay on one side of every split: a subject's, and repeated records."""

import numpy as np
import pandas as pd

# Equal rows count as repeats only if chance alone would give fewer than this share a twin.
CHANCE_TWINS = 0.2
_SAMPLE_ROWS = 200_000


def find_units(records: pd.DataFrame, subjects: pd.Series | None) -> np.ndarray | None:
    """For each row, the position of the first row of its unit; None if all rows stand alone."""
    links = [_first_repeat(records)]
    if subjects is not None:
        links.append(_first_with_same(pd.factorize(subjects)[0]))
    found = [link for link in links if link is not None]
    if len(found) < 2:
        return found[0] if found else None
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = np.tile(np.arange(len(records)), 2)
    graph = coo_array((np.ones(len(rows)), (rows, np.concatenate(found))), (len(records),) * 2)
    return _first_with_same(connected_components(graph, directed=False)[1])


def _first_with_same(codes: np.ndarray) -> np.ndarray:
    """A negative code is a gap, which is like no other."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), first[inverse])


def _first_repeat(records: pd.DataFrame) -> np.ndarray | None:
    hashes = pd.util.hash_pandas_object(records, index=False)
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return None
    involved = np.flatnonzero(hashes.isin(np.unique(repeated)))
    first = np.arange(len(records))
    first[involved] = involved[_first_with_same(hashes.to_numpy()[involved])]
    distinct = np.flatnonzero(first == np.arange(len(first)))
    return first if _chance_twins(records, distinct) < CHANCE_TWINS else None


def _chance_twins(records: pd.DataFrame, distinct: np.ndarray) -> float:
    """How many equals a record would have if its columns were drawn independently."""
    sample = records.iloc[distinct[:: max(1, len(distinct) // _SAMPLE_ROWS)]]
    agreement = [
        (column.value_counts(normalize=True, dropna=False) ** 2).sum()
        for _, column in sample.items()
    ]
    return float(len(distinct) * np.prod(agreement))
