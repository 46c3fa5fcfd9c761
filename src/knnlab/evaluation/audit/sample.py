"""The rows that the audit looks at, as points that a quick kNN can search."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

MAX_ROWS, MAX_QUERIES, MAX_COLUMNS = 5_000, 1_000, 128
_NEAREST = 6  # rows fetched from a big table for each query
_MAX_PAIRS = 4e8  # of a query and a row of the big table
_CATEGORY_WIDTH = 8
_VOTERS = 5


@dataclass(frozen=True)
class AuditSample:
    """Distinct records in random order. The first `queries` are predicted from all the others."""

    rows: np.ndarray  # positions in the table
    queries: int
    classes: np.ndarray
    points: dict[str, np.ndarray]  # each feature's coordinates, (rows, width)

    @classmethod
    def of(cls, features: pd.DataFrame, classes: np.ndarray, random: np.random.Generator) -> Self:
        features = features.iloc[:, :: -(-features.shape[1] // MAX_COLUMNS)]
        rows = random.choice(len(features), min(len(features), MAX_ROWS), replace=False)
        queries = MAX_QUERIES
        if len(features) > MAX_ROWS and len(fine := _fine_columns(features.iloc[rows])) >= 3:
            queries = int(np.clip(_MAX_PAIRS / len(features), 200, MAX_QUERIES))
            near = random.permutation(_rows_near(features[fine], rows[:queries]))
            rows = pd.unique(np.concatenate([rows[:queries], near, rows[: MAX_ROWS // 2]]))
        # Exact repeats stay together under every split, so they are no evidence.
        rows = rows[~pd.util.hash_pandas_object(features.iloc[rows], index=False).duplicated()]
        points = {str(n): _coordinates(column, random) for n, column in features.iloc[rows].items()}
        return cls(rows, min(queries, len(rows)), pd.factorize(classes[rows])[0], points)

    @property
    def weights(self) -> np.ndarray:
        """Each row's weight, such that all but the rarest classes count alike."""
        sizes = np.bincount(self.classes)
        return 1 / np.maximum(sizes, sizes.max() / 20)[self.classes]

    def distances(self, columns: list[str]) -> np.ndarray:
        """Squared distances (queries, rows) over `columns`; infinite from a row to itself."""
        points = np.hstack([self.points[name] for name in columns])
        distances = squared_distances(points[: self.queries], points)
        np.fill_diagonal(distances, np.inf)
        return distances

    def hits(self, distances: np.ndarray) -> np.ndarray:
        """Whether each query's nearest rows, weighted by closeness, vote for its class."""
        near = nearest_rows(distances, _VOTERS)
        closeness = np.maximum(np.take_along_axis(distances, near, axis=1), 1e-5) ** -0.5
        voted = self.classes[near]
        votes = closeness * np.sqrt(self.weights)[near]
        totals = np.einsum("qij,qj->qi", voted[:, :, None] == voted[:, None], votes)
        return voted[np.arange(len(near)), totals.argmax(axis=1)] == self.classes[: self.queries]

    def shuffled(self, random: np.random.Generator, blocks: np.ndarray | None = None) -> np.ndarray:
        """A permutation that swaps rows only with others of their class and block."""
        strata = self.classes if blocks is None else blocks * len(self.rows) + self.classes
        swapped = np.empty(len(self.rows), int)
        swapped[np.argsort(strata, kind="stable")] = np.lexsort(
            (random.random(len(strata)), strata)
        )
        return swapped


def nearest_rows(distances: np.ndarray, count: int) -> np.ndarray:
    """Each query's nearest rows in order. For a few, repeated minima beat a partial sort."""
    queries, taken = np.arange(len(distances)), []
    for _ in range(count):
        rows = distances.argmin(axis=1)
        taken.append((rows, distances[queries, rows]))
        distances[queries, rows] = np.inf
    for rows, values in reversed(taken):
        distances[queries, rows] = values
    return np.column_stack([rows for rows, _ in taken])


def smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """Each query's nearest rows in any order, sought in the sets of rows with the least minima."""
    queries, rows = distances.shape
    size = max(1, math.isqrt(rows // (count + 1)))
    sets = rows // size
    least = distances[:, : size * sets].reshape(queries, size, sets).min(axis=1)
    best = np.argpartition(least, count, axis=1)[:, :count]
    rest = np.tile(np.arange(size * sets, rows), (queries, 1))
    near = np.hstack([*(best + member * sets for member in range(size)), rest])
    found = np.argpartition(np.take_along_axis(distances, near, axis=1), count - 1, axis=1)
    return np.take_along_axis(near, found[:, :count], axis=1)


def squared_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = (-2 * queries) @ points.T
    distances += (points**2).sum(axis=1)
    distances += (queries**2).sum(axis=1)[:, None]
    return distances


def ranks(column: pd.Series) -> np.ndarray:
    """Ranks between -0.5 and 0.5, which no unit or outlier distorts. A missing value is 0."""
    return (column.rank(pct=True) - 0.5).fillna(0).to_numpy(np.float32)


def _coordinates(column: pd.Series, random: np.random.Generator) -> np.ndarray:
    """A number's rank with unit variance; a category's levels about 1 apart."""
    if column.dtype.kind == "f":
        return ranks(column)[:, None] * np.float32(12**0.5)
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    places = np.eye(len(levels)) if len(levels) <= _CATEGORY_WIDTH else None
    if places is None:
        places = random.normal(size=(len(levels), _CATEGORY_WIDTH))
        places /= np.linalg.norm(places, axis=1, keepdims=True)
    return (places * 0.5**0.5).astype(np.float32)[codes]


def _fine_columns(sample: pd.DataFrame) -> list[str]:
    """Measurements whose values seldom tie. Fetching by others would make ties look common."""
    numbers = sample.select_dtypes("float")
    return [name for name in numbers if numbers[name].value_counts(normalize=True).max() < 0.02][
        :16
    ]


def _rows_near(numbers: pd.DataFrame, centres: np.ndarray) -> np.ndarray:
    """The nearest rows of each centre. A random sample would hold few rows of any one subject."""
    typical = numbers.iloc[centres]
    middle, spread = typical.median(), typical.quantile(0.85) - typical.quantile(0.15)

    def points(part: pd.DataFrame) -> np.ndarray:
        return np.arcsinh(((part - middle) / spread).fillna(0).to_numpy(np.float32))

    queries, found = points(typical), []
    # The nearest row of each interleaved part: far quicker than sorting, and nearly the same.
    for first in range(_NEAREST):
        part = points(numbers.iloc[first::_NEAREST])
        part = np.column_stack([part, (part**2).sum(axis=1)])
        for block in np.array_split(np.arange(len(centres)), -(-len(part) * len(centres) // 2**22)):
            scores = np.pad(-2 * queries[block], ((0, 0), (0, 1)), constant_values=1) @ part.T
            own = np.flatnonzero(centres[block] % _NEAREST == first)
            scores[own, centres[block][own] // _NEAREST] = np.inf
            found.append(scores.argmin(axis=1) * _NEAREST + first)
    return np.concatenate(found)
