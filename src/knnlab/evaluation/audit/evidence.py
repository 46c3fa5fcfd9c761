"""Tests of one structure against chance, which is the structure shuffled within each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from knnlab.evaluation.audit.candidates import Relation
from knnlab.evaluation.audit.sample import AuditSample, nearest_rows

# Standard errors that count as more than chance, with some hundred structures tried on a table.
SURE = 3.7
MIN_GAIN = 0.02  # of score; a smaller one is not worth a stricter split


class Bar(NamedTuple):
    """What it takes for a structure that neighbours share to count."""

    errors: float = SURE  # the least gain and excess of sharing, in standard errors
    lead: float = 0  # the least gain as a part of the quick kNN's lead over chance
    share: float = 0  # of nearest rows that must have the structure
    closeness: bool = True  # whether clearly closer rows will do in place of a gain


BARS = {
    "one label": Bar(errors=2),  # knowing a row's group is knowing its label
    "low": Bar(),  # an identifier or a date has no other use
    "usual": Bar(lead=0.1),  # a feature, or the file's order, may matter a little anywhere
    "drift": Bar(lead=0.1, share=0.5),  # most files change a little from top to bottom
    "high": Bar(lead=0.2, share=0.8, closeness=False),  # few levels are most likely a category
    "hidden": Bar(lead=0.2, closeness=False),  # a shuffled number is most likely a measurement
    "closeness": Bar(lead=np.inf),
}
_MIN_ENTITIES = 10
_TWIN = 0.98  # the correlation of ranks at which two columns say the same
_QUANTITY = 4  # along a quantity, up to so many times more neighbours have a value than the next
_CLEARLY_CLOSER = 0.7**2
_SHUFFLES = 8


@dataclass(frozen=True)
class Evidence:
    relation: Relation
    share: float  # of the rows, whose nearest row is related to them
    expected: float  # the same by chance
    together: float  # the quick kNN's score
    apart: float  # the same when related rows may not vote
    counts: bool


class Examiner:
    """Weighs relations on one sample."""

    def __init__(self, sample: AuditSample, random: np.random.Generator) -> None:
        self.sample = sample
        self._queries, self._rows = np.arange(sample.queries), np.arange(len(sample.rows))
        self._shuffles = np.array([sample.shuffled(random) for _ in range(_SHUFFLES)])
        self._random = random

    @cached_property
    def _distances(self) -> np.ndarray:
        return self.sample.distances(list(self.sample.points))

    @cached_property
    def _nearest(self) -> np.ndarray:
        return self._distances.argmin(axis=1)

    def lift(self, relation: Relation) -> float:
        """A quick, generous figure: how many times chance's share of neighbours are related."""
        share, expected = self._shares(relation, self._nearest)
        return share / expected if self._is_shared(relation, share, expected) else 0.0

    def weigh(self, relation: Relation, given: Sequence[Relation] = ()) -> Evidence | None:
        """What the relation adds to those `given`. None if neighbours share it only by chance."""
        columns = self._other_columns(relation)
        if not columns:
            return None
        whole = len(columns) == len(self.sample.points)
        distances = self._distances if whole else self.sample.distances(columns)
        for other in given:
            distances = self._without(other, distances)
        share, expected = self._shares(relation, distances.argmin(axis=1))
        bar = BARS[relation.bar]
        if share < bar.share or not self._is_shared(relation, share, expected):
            return None
        if relation.bar == "hidden":  # A row's twin is close in every column; a series goes on.
            fourth = nearest_rows(distances, 4)[:, 3]
            if self._shares(relation, fourth)[0] < share / 2:
                return None
        shuffled = replace(relation, keys=relation.keys[self._shuffles_for(relation)[0]])
        # Barring any rows from the vote costs something, so as many are barred at random.
        control = self.sample.hits(self._without(shuffled, distances))
        apart = self.sample.hits(self._without(relation, distances))
        weights = self.sample.weights[self._queries] / self.sample.weights[self._queries].sum()
        gains = weights * (control.astype(float) - apart)
        gain = gains.sum()
        together = weights @ self.sample.hits(distances)
        classes = np.bincount(self.sample.classes[self._queries], weights)
        lead = max(together - (classes**2).sum(), MIN_GAIN)
        counts = gain >= max(MIN_GAIN, bar.errors * self._error(gains, given), bar.lead * lead)
        if not counts and not given and bar.closeness and share > 3 * expected:
            counts = self._is_tight(relation, columns)
        return Evidence(relation, share, expected, together, together - gain, bool(counts))

    def _other_columns(self, relation: Relation) -> list[str]:
        """The features, less the relation's own column and any that only repeats it."""
        points = self.sample.points
        columns = [name for name in points if name != relation.structure.column]
        if relation.bar == "hidden":
            keys = np.nan_to_num(relation.keys, nan=np.nanmean(relation.keys))
            with np.errstate(invalid="ignore"):
                twins = [
                    n for n in columns if abs(np.corrcoef(keys, points[n][:, 0])[0, 1]) > _TWIN
                ]
        elif relation.structure.kind == "group":
            # Many groups with several attributes each, as cities have, are told apart by them.
            twins = self._fixed_by(relation, columns)
            if len(twins) > 1 and np.nanmax(relation.keys) >= _MIN_ENTITIES - 1:
                return columns
        else:
            return columns
        return [name for name in columns if name not in twins]

    def _fixed_by(self, relation: Relation, columns: list[str]) -> list[str]:
        (left, right), points = relation.pairs(), self.sample.points
        varied = (name for name in columns if np.ptp(points[name], axis=0).any())
        return [
            name
            for name in varied
            if np.mean(points[name][left] != points[name][right])
            < 0.02 * np.mean(points[name][1:] != points[name][:-1])
        ]

    def _shares(self, relation: Relation, nearest: np.ndarray) -> tuple[float, float]:
        """How often a query's nearest row is related to it, and how often chance explains."""
        shuffles = self._shuffles_for(relation)
        others = shuffles.take(nearest, axis=1)

        def shares(tested: Relation) -> tuple[float, float]:
            chance = tested.holds(shuffles[:, : len(nearest)], others)
            return _share(tested.holds(self._queries, nearest)), _share(chance)

        share, expected = shares(relation)
        if relation.graded:
            wider, by_chance = shares(replace(relation, width=3 * relation.width + 1))
            beside = (wider - share) / 2
            quantity = 0 if relation.width else _QUANTITY * (beside - (by_chance - expected) / 2)
            expected = max(expected, beside, quantity)
        return share, min(max(expected, 1 / len(nearest)), 1)

    def _shuffles_for(self, relation: Relation) -> np.ndarray:
        if relation.blocks is None:
            return self._shuffles
        shuffle = partial(self.sample.shuffled, self._random, relation.blocks)
        return np.array([shuffle() for _ in range(_SHUFFLES // 2)])

    def _is_shared(self, relation: Relation, share: float, expected: float) -> bool:
        # On the arcsine scale, and with half the rows: two rows are often each other's nearest.
        excess = np.arcsin(share**0.5) - np.arcsin(expected**0.5)
        is_slight = relation.bar == "one label" or (relation.width and not relation.graded)
        return bool(
            excess * (2 * self.sample.queries) ** 0.5 > BARS[relation.bar].errors
            and share > (1.3 if is_slight else 2) * expected
        )

    def _is_tight(self, relation: Relation, columns: list[str]) -> bool:
        """Whether a quarter of the rows have a related row clearly closer than any other."""
        if relation.structure.kind == "group":  # The group's own attributes are no evidence.
            columns = sorted(set(columns) - set(self._fixed_by(relation, columns)))
        if not columns:
            return False
        distances = self.sample.distances(columns)
        nearest, other = distances.min(axis=1), self._without(relation, distances).min(axis=1)
        share = np.mean(nearest + 1e-4 < _CLEARLY_CLOSER * other)
        return bool(share > max(0.25, 3 * self._shares(relation, distances.argmin(axis=1))[1]))

    def _without(self, relation: Relation, distances: np.ndarray) -> np.ndarray:
        return np.where(relation.holds(self._queries[:, None], self._rows), np.inf, distances)

    def _error(self, gains: np.ndarray, given: Sequence[Relation]) -> float:
        """Of the sum of the rows' gains. Rows that are known to be related count as one draw."""
        error = (gains**2).sum()
        for relation in given:
            draws = np.nan_to_num(relation.keys[self._queries] // (2 * relation.width + 1), nan=-1)
            error = max(error, (np.bincount(draws.astype(int) + 1, gains)[1:] ** 2).sum())
        return float(error**0.5)


def _share(holds: np.ndarray) -> float:
    return np.count_nonzero(holds) / holds.size


def label_runs(classes: np.ndarray, lags: Sequence[int], baseline: Sequence[int] = ()) -> bool:
    """Whether rows at these distances in an order share their class more often than chance.

    With `baseline`, chance is how often rows at those distances do.
    """
    classes = classes[:500_000]
    chance = float(((np.bincount(classes) / len(classes)) ** 2).sum())

    def agreement(distances: Sequence[int]) -> float:
        return float(np.mean([np.mean(classes[lag:] == classes[:-lag]) for lag in distances]))

    excess = agreement(lags) - (agreement(baseline) if baseline else chance)
    error = (chance * (1 - chance) * (1 + bool(baseline)) / (len(classes) * len(lags))) ** 0.5
    return excess > max(SURE * error, MIN_GAIN * min(chance, 1 - chance))
