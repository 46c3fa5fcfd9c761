"""Tells rows that were copied from rows that are equal because the columns are few and coarse."""

import numpy as np
import pandas as pd

# Equal rows count as repeats only if chance alone would give fewer than this share a twin.
CHANCE_TWINS = 0.2
# Up to this share, they also count if their numbers show copying. Past it, the table is saturated.
SATURATED = 0.8
_SAMPLE_ROWS = 200_000
_FIRST_COLUMNS = 32  # of a wide table: they mostly show that no row repeats
_ROWS_HASHED_AT_ONCE = 2**17  # stay in the processor's cache


def first_with_same(codes: np.ndarray) -> np.ndarray:
    """Return where each code first occurs. A negative code is missing, and like no other."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), first[inverse])


def _hashes(records: pd.DataFrame) -> np.ndarray:
    hashes = np.empty(len(records), np.uint64)
    for start in range(0, len(records), _ROWS_HASHED_AT_ONCE):
        rows = slice(start, start + _ROWS_HASHED_AT_ONCE)
        hashes[rows] = pd.util.hash_pandas_object(records.iloc[rows], index=False)
    return hashes


def first_copies(records: pd.DataFrame) -> np.ndarray | None:
    """Return the position of each row's first copy; None if rows are equal only by chance."""
    if (
        records.shape[1] > 2 * _FIRST_COLUMNS
        and not records.iloc[:, :_FIRST_COLUMNS].duplicated().any()
    ):
        return None
    hashes = _hashes(records)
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
