"""Tests of one structure against chance, which is the structure shuffled within each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knnlab.evaluation.audit.candidates import Relation
from knnlab.evaluation.audit.sample import AuditSample

# Standard errors that count as more than chance, with some hundred structures tried on a table.
SURE = 3.7
MIN_GAIN = 0.02  # of score; a smaller one is not worth a stricter split
# The share of the quick kNN's lead over chance that a structure must explain, and the share of
# nearest rows that must have it. An identifier or a date has no other use; a feature or the file's
# order may matter a little anywhere; and a feature of few levels is most likely just a category.
BARS = {"low": (0, 0), "usual": (0.1, 0), "high": (0.2, 0.8), "closeness": (np.inf, 0)}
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
        self._shuffles = [sample.shuffled(random) for _ in range(_SHUFFLES)]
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
        columns = [name for name in self.sample.points if name != relation.structure.column]
        if not columns:
            return None
        whole = len(columns) == len(self.sample.points)
        distances = self._distances if whole else self.sample.distances(columns)
        for other in given:
            distances = self._without(other, distances)
        share, expected = self._shares(relation, distances.argmin(axis=1))
        if not self._is_shared(relation, share, expected):
            return None
        shuffled = replace(relation, keys=relation.keys[self._shuffles_for(relation)[0]])
        # Barring any rows from the vote costs something, so as many are barred at random.
        control = self.sample.hits(self._without(shuffled, distances))
        apart = self.sample.hits(self._without(relation, distances))
        weights = self.sample.weights[self._queries] / self.sample.weights[self._queries].sum()
        gains = weights * (control.astype(float) - apart)
        gain, (lead_needed, share_needed) = gains.sum(), BARS[relation.bar]
        together = weights @ self.sample.hits(distances)
        classes = np.bincount(self.sample.classes[self._queries], weights)
        lead = max(together - (classes**2).sum(), MIN_GAIN)
        counts = gain >= max(MIN_GAIN, SURE * self._error(gains, given), lead_needed * lead)
        if not counts and not given and relation.bar != "high" and share > 3 * expected:
            counts = self._is_tight(relation, columns)
        counts = bool(counts and share >= share_needed)
        return Evidence(relation, share, expected, together, together - gain, counts)

    def _shares(self, relation: Relation, nearest: np.ndarray) -> tuple[float, float]:
        """How often a query's nearest row is related to it, and how often chance explains."""
        shuffles = self._shuffles_for(relation)

        def shares(tested: Relation) -> tuple[float, float]:
            chance = [tested.holds(s[self._queries], s[nearest]).mean() for s in shuffles]
            return float(tested.holds(self._queries, nearest).mean()), float(np.mean(chance))

        share, expected = shares(relation)
        if relation.graded:
            wider, by_chance = shares(replace(relation, width=3 * relation.width + 1))
            beside = (wider - share) / 2
            quantity = 0 if relation.width else _QUANTITY * (beside - (by_chance - expected) / 2)
            expected = max(expected, beside, quantity)
        return share, min(max(expected, 1 / len(nearest)), 1)

    def _shuffles_for(self, relation: Relation) -> list[np.ndarray]:
        if relation.blocks is None:
            return self._shuffles
        return [self.sample.shuffled(self._random, relation.blocks) for _ in range(_SHUFFLES // 2)]

    def _is_shared(self, relation: Relation, share: float, expected: float) -> bool:
        # On the arcsine scale, and with half the rows: two rows are often each other's nearest.
        excess = np.arcsin(share**0.5) - np.arcsin(expected**0.5)
        is_broad = relation.width and not relation.graded
        return bool(
            excess * (2 * self.sample.queries) ** 0.5 > SURE
            and share > (1.3 if is_broad else 2) * expected
        )

    def _is_tight(self, relation: Relation, columns: list[str]) -> bool:
        """Whether a quarter of the rows have a related row clearly closer than any other."""
        if not relation.width:
            # A column that the group fixes, such as a second name for it, is no evidence.
            order = np.argsort(relation.keys)
            same = relation.holds(order[1:], order[:-1])
            left, right, points = order[1:][same], order[:-1][same], self.sample.points
            columns = [n for n in columns if (points[n][left] != points[n][right]).mean() > 0.02]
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
