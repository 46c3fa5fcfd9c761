"""Finds the rows that must stay on one side of every split: a subject's, and repeated records."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from knnlab.evaluation.near_copies import copy_sets, linked, measurements
from knnlab.features.source import Layout, names_of

# Equal rows count as repeats only if chance alone would give fewer than this share a twin.
CHANCE_TWINS = 0.2
# Up to this share, they also count if their numbers show copying. Past it, the table is saturated.
SATURATED = 0.8
_SAMPLE_ROWS = 200_000
_MAX_HOLDERS = 3
_FIRST_COLUMNS = 32  # of a wide table: they mostly show that no row repeats
_ROWS_HASHED_AT_ONCE = 2**17  # stay in the processor's cache


def subject_codes(frame: pd.DataFrame, names: Sequence[str], pattern: str | None) -> np.ndarray:
    """Number the subjects that these columns name together; -1 where the last column is empty.

    With a `pattern`, only the part of the last column in its parentheses counts.
    """
    last = frame[names[-1]]
    if pattern:
        text = last.astype("str").str.removesuffix(".0")
        last = text.str.extract(pattern)[0].fillna(text)
    codes = pd.factorize(last)[0]
    known = codes >= 0
    for name in names[:-1]:
        outer = pd.factorize(frame[name], use_na_sentinel=False)[0]
        codes[known] = pd.factorize((outer * len(frame) + codes)[known])[0]
    return codes


def naming_columns(frame: pd.DataFrame, layout: Layout) -> list[str]:
    """The features that name a row's subject, and so would be new in every row that is scored.

    They are the group's columns, less any that only describe the subject because the others tell
    it, and the categories whose levels each belong to one subject.
    """
    frame, names = frame.iloc[:: max(1, len(frame) // _SAMPLE_ROWS)], names_of(layout.group)
    codes = subject_codes(frame, names, layout.group_pattern)
    naming = [*names_of(layout.crossed)]
    for name in names:
        others = [other for other in names if other != name]
        if not others or not is_nested(subject_codes(frame, others, None), codes):
            naming.append(name)
    for name in (name for name, kind in layout.columns.items() if kind == "category"):
        if is_nested(pd.factorize(frame[name])[0], codes):
            naming.append(name)
    return naming


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether nine rows in ten have an `inner` code that occurs with one `outer` code only."""
    holders = pd.Series(outer).groupby(inner).transform("nunique")
    return bool((holders == 1).mean() >= 0.9)


def find_groups(
    records: pd.DataFrame, subjects: np.ndarray | None, copy_radius: float | None = None
) -> np.ndarray | None:
    """For each row, the position of the first row of its group; None if all rows stand alone."""
    links = [_first_repeat(records)]
    if copy_radius:
        links.append(first_with_same(copy_sets(measurements(records), copy_radius)))
    found = [link for link in links if link is not None]
    if subjects is not None:
        own = first_with_same(subjects)
        found = [own, *(_unless_common(link, own) for link in found)]
    if len(found) < 2:
        return found[0] if found else None
    rows = np.tile(np.arange(len(records)), len(found))
    return first_with_same(linked(len(records), rows, np.concatenate(found)))


def _unless_common(records: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Unlink the records that many subjects have: such an answer is common, not copied."""
    rows = len(records)
    holders = np.bincount(pd.unique(records * rows + subjects) // rows, minlength=rows)
    return np.where(holders[records] > _MAX_HOLDERS, np.arange(rows), records)


def first_with_same(codes: np.ndarray) -> np.ndarray:
    """A negative code is a missing value, which is like no other."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), first[inverse])


def _hashes(records: pd.DataFrame) -> np.ndarray:
    hashes = np.empty(len(records), np.uint64)
    for start in range(0, len(records), _ROWS_HASHED_AT_ONCE):
        rows = slice(start, start + _ROWS_HASHED_AT_ONCE)
        hashes[rows] = pd.util.hash_pandas_object(records.iloc[rows], index=False)
    return hashes


def _first_repeat(records: pd.DataFrame) -> np.ndarray | None:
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
