"""A summary of each training column, kept in the model to compare later files with."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd

from knnlab.data.vectors import VECTOR
from knnlab.features.blocks import TEXT
from knnlab.settings import Section
from knnlab.text.terms import distinct_texts

_MAX_ROWS = 100_000
_MAX_RELATED, _RELATED_ROWS = 100, 10_000
_TEXT_ROWS, _TEXT_START, _RUNS = 4_000, 200, 2_000
_QUANTILES = np.linspace(0, 1, 21)
_ROUNDING = 1e-6  # a value that went through float32 is still the same value


class NumberProfile(Section):
    """A number column. Zeros are counted separately, as they would hide a change of unit."""

    low: float
    high: float
    zeros: float  # the share of the values that are 0
    quantiles: tuple[float, ...]  # of the non-zero values
    shares: tuple[float, ...]  # of the non-zero values, as `shares_below` gives them
    median: float  # of the non-zero values
    rising: bool  # whether the values never fall down the file, like a year or a counter

    @classmethod
    def of(cls, column: np.ndarray, sample: np.ndarray) -> Self:
        values = sample[~np.isnan(sample)]
        others = np.sort(values[values != 0])
        places = (_QUANTILES * (len(others) - 1)).astype(int)
        quantiles = np.unique(others[places]) if len(others) else others
        return cls(
            low=np.fmin.reduce(column),
            high=np.fmax.reduce(column),
            zeros=1 - len(others) / len(values),
            quantiles=quantiles.tolist(),
            shares=shares_below(others, quantiles).round(6).tolist(),
            median=np.median(others) if len(others) else 0.0,
            rising=bool(values[0] < values[-1] and (values[1:] >= values[:-1]).all()),
        )


def shares_below(ordered: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """The share of the sorted values below each quantile, then the share up to each.

    >>> shares_below(np.array([1, 2, 2, 5]), np.array([1, 2])).tolist()
    [0.0, 0.25, 0.25, 0.75]
    """
    slack = _ROUNDING * np.abs(quantiles)
    cuts = np.concatenate([quantiles - slack, quantiles + slack])
    return np.searchsorted(ordered, cuts) / max(len(ordered), 1)


class CategoryProfile(Section):
    shares: dict[str, float]
    unseen: float  # the share of new rows that is expected to hold none of these

    @classmethod
    def of(cls, column: pd.Series, sample: pd.Series, groups: np.ndarray) -> Self:
        shares = column.value_counts(normalize=True)
        # Good and Turing's estimate: the rows whose category no other group has.
        holders = pd.Series(groups).groupby(sample.array, observed=True).agg(["nunique", "size"])
        alone = holders["size"][holders["nunique"] == 1].sum()
        return cls(shares=shares[shares > 0].to_dict(), unseen=alone / sample.count())


class TextProfile(Section):
    """A text column, by the commonest runs of three characters in half of its texts."""

    runs: tuple[str, ...]
    texts: int  # in the other half
    floor: float  # the least `coverage` of nearly all of those
    below: float  # the share of those that have less

    @classmethod
    def of(cls, sample: pd.Series) -> Self:
        texts = distinct_texts(sample.dropna().iloc[:: len(sample) // _TEXT_ROWS + 1])[1]
        counts = Counter(run for text in texts[::2] for run in _runs(text))
        runs = tuple(run for run, _ in counts.most_common(_RUNS))
        shares = coverage(texts[1::2] if len(texts) > 1 else texts, runs)
        floor = float(np.quantile(shares, 0.05))
        return cls(runs=runs, texts=len(shares), floor=floor, below=np.mean(shares < floor))


def coverage(texts: Iterable[str], runs: Iterable[str]) -> np.ndarray:
    """The share of each text's runs of three characters that are among `runs`."""
    known = set(runs)
    return np.array([np.mean([run in known for run in _runs(text)]) for text in texts])


def lengths(cells: pd.Series) -> np.ndarray:
    """Each text's characters, or each vector's Euclidean length. No cell may be missing."""
    if cells.dtype == TEXT:
        return cells.str.len().to_numpy(np.float64)
    norms = [
        np.linalg.norm(np.frombuffer(cell, "<f4"))
        for cell in cells.iloc[:: len(cells) // _TEXT_ROWS + 1]
    ]
    return np.array([float(f"{norm:.2g}") for norm in norms])  # so that rounding makes no change


def _runs(text: str) -> list[str]:
    text = f" {text[:_TEXT_START]} ".ljust(3)
    return [text[start : start + 3] for start in range(len(text) - 2)]


class TrainingColumn(Section):
    missing: float
    numbers: NumberProfile | None = None
    categories: CategoryProfile | None = None
    texts: TextProfile | None = None
    lengths: NumberProfile | None = None  # of a text or a vector
    # How alike the rows of one group are, from 0 to 1: in their values, and in being missing.
    correlation: float
    missing_correlation: float


class TrainingProfile(Section):
    rows: int  # the number of rows sampled for the profile
    group_size: float | None  # None if the rows had groups that the model did not store
    columns: dict[str, TrainingColumn]
    related: dict[str, tuple[float, ...]]  # the rank correlations among number columns

    @classmethod
    def of(cls, frame: pd.DataFrame, groups: np.ndarray | None, *, known: bool = True) -> Self:
        """Profile the input columns. `known=False` means that the rows' groups are unknown."""
        count = min(len(frame), _MAX_ROWS)
        rows = np.sort(np.random.default_rng(0).choice(len(frame), count, replace=False))
        groups = rows if groups is None else groups[rows]
        order = np.argsort(groups, kind="stable")
        pairs = np.array([order[:-1], order[1:]])[:, np.diff(groups[order]) == 0]
        columns = {}
        for name, cells in frame.items():
            column = cells.to_numpy(np.float64) if cells.dtype.kind == "f" else cells
            sample = column.take(rows)
            missing = np.asarray(pd.isna(sample))
            is_category = isinstance(column.dtype, pd.CategoricalDtype) and not missing.all()
            is_number = cells.dtype.kind == "f" and not missing.all()
            has_lengths = cells.dtype in (TEXT, VECTOR) and not missing.all()
            sizes = lengths(sample.dropna()) if has_lengths else None
            columns[name] = TrainingColumn(
                missing=missing.mean(),
                numbers=NumberProfile.of(column, sample) if is_number else None,
                categories=CategoryProfile.of(column, sample, groups) if is_category else None,
                texts=TextProfile.of(sample) if cells.dtype == TEXT and not missing.all() else None,
                lengths=None if sizes is None else NumberProfile.of(sizes, sizes),
                correlation=_correlation(sample, pairs) if known else 1.0,
                missing_correlation=_correlation(missing, pairs) if known else float(missing.any()),
            )
        names = [name for name, column in columns.items() if column.numbers][:_MAX_RELATED]
        ranks = standard_ranks(frame[names].iloc[rows[:: count // _RELATED_ROWS + 1]])
        related = dict(zip(names, (ranks.T @ ranks / len(ranks)).round(3).tolist(), strict=True))
        size = group_size(groups) if known else None
        return cls(rows=count, group_size=size, columns=columns, related=related)


def standard_ranks(numbers: pd.DataFrame) -> np.ndarray:
    """Each column's ranks, with mean 0 and variance 1. Missing values and constants are 0."""
    ranks = numbers.rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy(np.float64)
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def group_size(groups: np.ndarray) -> float:
    """The size of the average row's group. A row with a negative code is alone in its group."""
    sizes = np.unique(groups[groups >= 0], return_counts=True)[1]
    return float(((sizes**2).sum() + (groups < 0).sum()) / len(groups))


def _correlation(values: np.ndarray | pd.Series, pairs: np.ndarray) -> float:
    """How much more alike, from 0 to 1, these pairs of rows are than two random rows."""
    if not pairs.size:
        return 0.0
    column = pd.Series(values)
    pairs = pairs[:, column.notna().to_numpy()[pairs].all(axis=0)]
    if not pairs.size or column.nunique() < 2:
        return 0.0
    if column.dtype.kind not in "fbM":
        first, second = pd.factorize(column)[0][pairs]
        apart, usual = (first != second).mean(), 1 - (column.value_counts(True) ** 2).sum()
    else:
        ranks = column.rank().to_numpy()
        apart, usual = (np.diff(ranks[pairs], axis=0) ** 2).mean(), 2 * np.nanvar(ranks)
    return float(max(1 - apart / usual, 0.0))
