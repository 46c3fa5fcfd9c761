"""Find rows that are copies of each other, and not just equal by chance; link related rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# Equal rows are copies if, by chance alone, a row would have fewer equals than this on average.
CHANCE_TWINS = 0.2
# Up to this average, they are copies if their counts show copying. Beyond it, they never are.
SATURATED = 0.8
_SAMPLE_ROWS = 200_000


def first_with_same(codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the first row with its code. A negative code matches no other row."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), first[inverse])


def linked(rows: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Number the rows so that those joined by any chain of (left, right) pairs share a number."""
    from scipy.sparse import coo_array, csgraph  # Slow to load, and most commands link nothing.

    graph = coo_array((np.ones(len(left), bool), (left, right)), (rows, rows))
    return csgraph.connected_components(graph, directed=False)[1]


def merge_groupings(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """Join the rows that share a code in any grouping; return the first row of each row's set.

    >>> merge_groupings([np.array([7, 7, 8, 9]), np.array([1, 2, 2, 3])]).tolist()
    [0, 0, 0, 3]
    """
    rows = np.arange(len(groupings[0]))
    firsts = np.concatenate([first_with_same(codes) for codes in groupings])
    return first_with_same(linked(len(rows), np.tile(rows, len(groupings)), firsts))


def first_copies(records: pd.DataFrame) -> np.ndarray | None:
    """Return the position of each row's first copy; None if rows are equal only by chance."""
    hashes = pd.util.hash_pandas_object(records, index=False).to_numpy()
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return None
    involved = np.flatnonzero(pd.Series(hashes, copy=False).isin(np.unique(repeated)))
    first = np.arange(len(records))
    first[involved] = involved[first_with_same(hashes[involved])]
    distinct = np.flatnonzero(first == np.arange(len(first)))
    chance = _chance_twins(records, distinct)
    return first if chance < CHANCE_TWINS or (chance < SATURATED and _were_copied(first)) else None


def _were_copied(first: np.ndarray) -> bool:
    """Whether far more records occur exactly k times than k - 1 and k + 1 times allow.

    Rows drawn one by one, however their columns correlate, give a mixture of Poisson counts, for
    which k f(k)^2 <= (k + 1) f(k - 1) f(k + 1). The margins below absorb noise.
    """
    records = np.append(np.bincount(np.bincount(first)), 0).astype(float)
    k = np.arange(2, len(records) - 1)
    allowed = (k + 1) * (records[k - 1] + 10) * (records[k + 1] + 10)
    return bool((k * records[k] ** 2 > 3 * allowed).any())


def _chance_twins(records: pd.DataFrame, distinct: np.ndarray) -> float:
    """How many equals a record would have if its columns were drawn independently."""
    sample = records.iloc[distinct[:: max(1, len(distinct) // _SAMPLE_ROWS)]]
    agreement = [
        (column.value_counts(normalize=True, dropna=False) ** 2).sum()
        for _, column in sample.items()
    ]
    return float(len(distinct) * np.prod(agreement))
