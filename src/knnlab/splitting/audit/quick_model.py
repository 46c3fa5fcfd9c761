"""Measures whether a structure matters: how much worse a small kNN gets when it is kept whole."""

from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from knnlab.data.labels import label_codes
from knnlab.data.vectors import as_matrix, usual_length
from knnlab.features.blocks import TEXT, without_blocks
from knnlab.features.encoding import directions
from knnlab.splitting.groups import find_groups
from knnlab.splitting.near_copies import ranks, squared_distances
from knnlab.text.terms import distinct_texts, own_tfidf

MAX_ROWS, _MAX_QUERIES, _MAX_COLUMNS, _MANY_KEYS = 2_500, 600, 64, 8
ROWS_PER_UNIT = 50  # in the sample of a long table, where there are enough units
_VOTES = 1 / np.arange(1, 7) / (1 / np.arange(1, 7)).sum()
_LAGS = (1, 2, 3)
_SOLVED = 0.01  # of a constant's error; added to the error, so that a solved table shows no gap
# Whether a structure's own columns are features, and whether the model may also learn a correction
# for each of their values, as trees can and a kNN cannot.
OwnColumns = Literal["ignored", "used", "corrected"]


class Gap(NamedTuple):
    """The rise in squared error when no row is predicted from the rows related to it."""

    rise: float  # as a share of the error
    standard_errors: float

    def exceeds(self, bar: "Gap") -> bool:
        return self.rise >= bar.rise and self.standard_errors >= bar.standard_errors


class QuickModel:
    """A kNN on a sample of the table. It is not compiled, which keeps `knnlab new` quick."""

    def __init__(self, features: pd.DataFrame, labels: pd.Series) -> None:
        self._features, self._labels = features, labels

    def gap(
        self,
        keys: np.ndarray,
        columns: Collection[str] = (),
        given: np.ndarray | None = None,
        units: np.ndarray | None = None,
        own: OwnColumns = "used",
    ) -> Gap:
        """Compare keeping the rows of each key together with doing so for as many random rows.

        The keys come from `columns`. Rows that share a key of `given` stay together in both.
        A long table is sampled by `units`, or else by the keys.
        """
        if len(keys) <= MAX_ROWS:
            sample = self._whole
        else:
            rows = sample_units(keys if units is None else units)
            sample = _Sample(self._features, self._labels, rows)
        return sample.gap(keys, columns, given, own)

    @cached_property
    def _whole(self) -> "_Sample":
        return _Sample(self._features, self._labels, np.arange(len(self._labels)))


def sample_units(units: np.ndarray, size: int = MAX_ROWS) -> np.ndarray:
    """Sample rows from randomly chosen units. Random rows would hold few of any one subject."""
    random, sizes = np.random.default_rng(0), np.bincount(units)
    order = random.permutation(len(sizes))
    taken = np.minimum(sizes[order], ROWS_PER_UNIT)
    chosen = np.zeros(len(sizes), bool)
    chosen[order[taken.cumsum() - taken < size]] = True
    rows = np.flatnonzero(chosen[units])
    return random.choice(rows, min(size, len(rows)), replace=False)


class _Sample:
    def __init__(self, features: pd.DataFrame, labels: pd.Series, rows: np.ndarray) -> None:
        rows = np.random.default_rng(0).permutation(rows)  # so that the file's order breaks no tie
        if (repeats := find_groups(features.iloc[rows], None)) is not None:
            # Every split keeps repeated records together, so they must not look like a structure.
            rows = rows[~pd.DataFrame({0: repeats, 1: labels.array[rows]}).duplicated().to_numpy()]
        self._rows, self._queries = rows, min(len(rows), _MAX_QUERIES)
        self._classes, self._target = label_codes(labels.iloc[rows]), comparable(labels.iloc[rows])
        self._constant = max(unlike(self._target[1:], self._target[:-1]).mean() / 2, 1e-9)
        sample = features.iloc[rows]
        plain = without_blocks(sample)
        columns = {
            str(name): comparable(cells) if name in plain else _unlikeness(cells, self._queries)
            for name, cells in sample.items()
        }
        relevance = {name: self._relevance(column) for name, column in columns.items()}
        best = sorted(columns, key=lambda name: -relevance[name])[:_MAX_COLUMNS]
        self._columns, noise = {name: columns[name] for name in best}, len(rows) ** -0.5
        self._weighted = self._distances({n: max(relevance[n] - noise, 0) + 1e-3 for n in best})

    def gap(
        self, keys: np.ndarray, columns: Collection[str], given: np.ndarray | None, own: OwnColumns
    ) -> Gap:
        keys, random = keys[self._rows], np.random.default_rng(0)
        # Shuffled within each class, so that holding out much of a class is no gap.
        shuffled = np.empty_like(keys)
        by_class = np.argsort(self._classes, kind="stable")
        shuffled[by_class] = keys[np.lexsort((random.random(len(keys)), self._classes))]
        barred = False if given is None else self._related(given[self._rows])
        related, control = self._related(keys) | barred, self._related(shuffled) | barred
        # Under equal weights noise hides a structure, and under learned ones a strong column does.
        equal = self._distances({name: 1 for name in self._columns if name not in columns})
        gaps, draws = [], np.arange(self._queries)
        if given is not None and given.max() >= _MANY_KEYS:  # One subject's errors are one draw.
            draws = pd.factorize(given[self._rows[: self._queries]])[0]
        for distances in [equal] if own == "ignored" else [equal, self._weighted]:
            voters = self._voters(distances, control)
            together = self._errors(voters)
            excess = self._errors(self._voters(distances, related)) - together
            error = np.linalg.norm(np.bincount(draws, excess - excess.mean())) / len(excess) + 1e-9
            rise = excess.mean() / (together.mean() + _SOLVED * self._constant)
            gaps.append(Gap(float(rise), float(excess.mean() / error)))
        if own == "corrected":
            gaps.append(self._shared_residuals(keys[: self._queries], voters))
        return max(gaps, key=lambda gap: gap.standard_errors)

    def _related(self, keys: np.ndarray) -> np.ndarray:
        keys = pd.factorize(keys)[0].astype(np.int16)
        return keys[: self._queries, None] == keys

    def _relevance(self, column: np.ndarray) -> float:
        """Roughly the share of the label's variance that the column explains by itself."""
        if column.ndim == 2:
            left = unlike(self._target[column.argmin(axis=1)], self._target[: self._queries]).mean()
        else:
            target = self._target[np.argsort(column, kind="stable")]
            left = np.mean([unlike(target[lag:], target[:-lag]).mean() for lag in _LAGS])
        return float(1 - left / (2 * self._constant))

    def _distances(self, weights: dict[str, float]) -> np.ndarray:
        weighted = [(self._columns[name], np.float32(weight)) for name, weight in weights.items()]
        ranked = [(c, w) for c, w in weighted if c.dtype.kind == "f" and c.ndim == 1]
        numbers = [c * (12 * w) ** 0.5 for c, w in ranked]  # variance w
        points = np.array(numbers, np.float32).reshape(len(numbers), len(self._rows)).T
        distances = squared_distances(points[: self._queries], points)
        for column, weight in weighted:
            if column.ndim == 2:
                distances += column * weight
            elif column.dtype.kind != "f":
                distances += ~self._related(column) * weight
        np.fill_diagonal(distances, np.inf)
        return distances

    def _voters(self, distances: np.ndarray, barred: np.ndarray) -> np.ndarray:
        """The labels of each query's nearest rows that are not barred."""
        distances, nearest = np.where(barred, np.inf, distances), []
        for _ in _VOTES:  # For so few rows, repeated minima beat a partial sort.
            nearest.append(distances.argmin(axis=1))
            distances[np.arange(self._queries), nearest[-1]] = np.inf
        return self._target[np.column_stack(nearest)]

    def _errors(self, voters: np.ndarray) -> np.ndarray:
        """Each query's squared error: of its rank, or of its classes' probabilities."""
        to_label = unlike(voters, self._target[: self._queries, None]) @ _VOTES
        among_voters = unlike(voters[:, :, None], voters[:, None]) @ _VOTES @ _VOTES
        return to_label - among_voters / 2

    def _shared_residuals(self, keys: np.ndarray, voters: np.ndarray) -> Gap:
        """The gap that follows from how alike the residuals of one key's rows are."""
        target = self._target[: self._queries]
        if target.dtype.kind != "f":
            commonest = np.bincount(target).argmax()
            target, voters = target == commonest, voters == commonest
        order = np.argsort(keys, kind="stable")
        residuals, same = (target - voters @ _VOTES)[order], np.diff(keys[order]) == 0
        error = (residuals**2).mean() + _SOLVED * self._constant
        shared = (residuals[1:] * residuals[:-1])[same].sum() / max(same.sum(), 1) / error
        return Gap(float(shared / max(1 - shared, _SOLVED)), float(shared * same.sum() ** 0.5))


def _unlikeness(cells: pd.Series, queries: int) -> np.ndarray:
    """Compare the first rows of a text or a vector with all, by cosine, in (queries, rows).

    The typical query's nearest row gets 0, and a random row 2, as for a standardised number.
    """
    if cells.dtype == TEXT:
        places, texts = distinct_texts(cells)
        terms = own_tfidf(texts)[1][places]
        cosines = (terms[:queries] @ terms.T).toarray()
    else:
        points = np.nan_to_num(directions(as_matrix(cells, usual_length(cells))))
        cosines = points[:queries] @ points.T
    np.fill_diagonal(cosines, usual := np.median(cosines))
    nearest = np.median(cosines.max(axis=1))
    return (2 - 2 * (cosines - usual) / (nearest - usual + 1e-6)).astype(np.float32)


def comparable(column: pd.Series) -> np.ndarray:
    """A number's or a date's ranks, or a category's codes, for `unlike`."""
    return ranks(column) if column.dtype.kind in "fM" else pd.factorize(column)[0]


def unlike(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The squared difference of ranks, or 1 where codes differ."""
    return (left - right) ** 2 if left.dtype.kind == "f" else (left != right) * 1.0
