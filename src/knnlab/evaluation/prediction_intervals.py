"""The interval around each predicted number, fitted on the errors of validation rows.

A small decision tree divides the rows into segments whose errors differ in size. Each segment gets
the width that holds 90% of its own validation rows (Mondrian conformal prediction).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from knnlab.evaluation.predictions import NumberPredictions, Predictions
from knnlab.evaluation.uncertainty import standard_error, student
from knnlab.features.dataset import Dataset, Features
from knnlab.features.encoding import LARGEST, Category
from knnlab.settings import Section
from knnlab.splitting.splits import Split

COVERAGE = 0.9
MIN_ROWS = 19  # with fewer, the width that holds 90% of them is their single largest error
_Z = 3.5  # standard errors by which the two sides of a cut must differ
_MAX_DEPTH, _TRIED_CUTS = 8, 5
_MAX_CELLS, _FEWEST_KEPT = 500_000, 2_000  # of a large table, a sample of the rows is used
_STRETCHES = 20  # of ordered rows, each of which counts as one draw
_PILE = 0.02  # the share of labels at the lowest or highest value that makes that value a limit
_TREND = 0.5  # a rank correlation of the labels with time


class Column(Section):
    """A number that the size of a row's error may depend on."""

    source: Literal["feature", "prediction", "spread"] = "feature"
    name: str = ""  # of the feature
    level: str | None = None  # of a category: the number is 1 at this level and 0 at the others

    def values(self, made: NumberPredictions, features: Features) -> np.ndarray:
        if self.source != "feature":
            return getattr(made, self.source)
        if self.level is None:
            return features.numbers(self.name, made.positions)
        category = Category(self.name, (self.level,), fill=None, refuse_gaps=False)
        return category.recode(features.frame[self.name].iloc[made.positions]) == 0


class Cut(Section):
    """A node of the tree, whose leaves are factors. A missing value counts as above the cut."""

    column: Column
    at: float
    up_to: "float | Cut"
    above: "float | Cut"


class Conformal(Section):
    """A prediction's interval reaches `factor` x (its neighbours' spread + `floor`) each way."""

    floor: float
    factor: float | Cut
    lowest: float | None = None  # limits that the labels never cross, and so neither does a bound
    highest: float | None = None

    @classmethod
    def fit(cls, held_out: NumberPredictions, data: Dataset, split: Split) -> Self:
        days, labels = data.features.days, data.targets[split.train]
        order = np.arange(len(data.labels)) if days is None else np.nan_to_num(days)
        lowest, highest = _limits(labels, order[split.train] if split.forward else None)
        columns = list(_columns(data.features, held_out.positions))
        rows = np.random.default_rng(0).permutation(len(held_out.positions))
        held_out = held_out.take(rows[: max(_MAX_CELLS // len(columns), _FEWEST_KEPT)])
        draws = data.groups_at(held_out.positions)
        if split.forward:  # Errors come in runs, so rows close in time are not independent.
            draws = np.ceil(_ranks(order[held_out.positions]) * _STRETCHES).astype(np.int64)
        # A few neighbours may agree by chance, which must not shrink the interval to nothing.
        floor = float(held_out.spread.mean()) / 2 or 1.0
        errors = data.targets[held_out.positions] - np.clip(held_out.prediction, lowest, highest)
        values = np.array([column.values(held_out, data.features) for column in columns], float)
        misses = _Misses(np.abs(errors) / (held_out.spread + floor), columns, values, draws)
        return cls(floor=floor, factor=misses.tree(_MAX_DEPTH), lowest=lowest, highest=highest)

    def apply(self, made: Any, features: Features) -> Predictions:
        centre = np.clip(made.prediction, self.lowest, self.highest)
        reach = _factors(self.factor, made, features) * (made.spread + self.floor)
        low, high = np.clip([centre - reach, centre + reach], self.lowest, self.highest)
        return replace(made, low=low, high=high)

    def admitting(self, labels: np.ndarray) -> Self:
        """The same intervals, with any limit that these labels cross replaced by their own."""
        lowest, highest = _limits(labels, None)
        update = {}
        if self.lowest is not None and labels.min() < self.lowest:
            update["lowest"] = lowest
        if self.highest is not None and labels.max() > self.highest:
            update["highest"] = highest
        return self.model_copy(update=update)


def _factors(node: float | Cut, made: NumberPredictions, features: Features) -> np.ndarray:
    if not isinstance(node, Cut):
        return np.full(len(made.positions), node)
    factors = np.empty(len(made.positions))
    if len(factors):
        is_up_to = node.column.values(made, features) <= node.at
        for child, rows in ((node.up_to, is_up_to), (node.above, ~is_up_to)):
            factors[rows] = _factors(child, made.take(rows), features)
    return factors


def _columns(features: Features, positions: np.ndarray) -> Iterator[Column]:
    yield Column(source="prediction")
    yield Column(source="spread")
    for name, cells in features.frame.items():
        if cells.dtype.kind == "f":
            yield Column(name=name)
        elif cells.dtype == "category":
            sizes = cells.iloc[positions].value_counts(sort=False)
            yield from (Column(name=name, level=level) for level in sizes.index[sizes >= MIN_ROWS])


@dataclass(frozen=True)
class _Misses:
    """The validation rows of one node of the tree."""

    sizes: np.ndarray  # the factor that each row's interval needs to hold its label
    columns: list[Column]
    values: np.ndarray  # (columns, rows)
    draws: np.ndarray | None  # numbers the sets of rows whose errors hang together

    def tree(self, depth: int) -> float | Cut:
        rows = len(self.sizes)
        if depth and rows >= 2 * MIN_ROWS and (cut := self._clear_cut()):
            place, at = cut
            is_up_to = self.values[place] <= at
            up_to, above = (self._take(side).tree(depth - 1) for side in (is_up_to, ~is_up_to))
            return Cut(column=self.columns[place], at=at, up_to=up_to, above=above)
        rank = min(math.ceil(COVERAGE * (rows + 1)), rows)
        return float(np.sort(self.sizes)[rank - 1])

    def _take(self, rows: np.ndarray) -> Self:
        draws = None if self.draws is None else self.draws[rows]
        return replace(self, sizes=self.sizes[rows], values=self.values[:, rows], draws=draws)

    def _clear_cut(self) -> tuple[int, float] | None:
        """The column and value that best divide large misses from small ones, beyond chance."""
        # Ranks keep one wild error from deciding, and their cube stresses the large errors.
        target = _ranks(self.sizes) ** 3
        target, rows = target - target.mean(), len(target)
        order = self.values.argsort(axis=1)
        ordered, left = np.take_along_axis(self.values, order, axis=1), np.arange(1, rows)
        gains = target[order].cumsum(axis=1)[:, :-1] ** 2 / (left * (rows - left))
        gains *= (ordered[:, :-1] != ordered[:, 1:]) & ~np.isnan(ordered[:, :-1])
        gains *= np.minimum(left, rows - left) >= MIN_ROWS
        z = _Z if self.draws is None else student(max(len(np.unique(self.draws)) - 1, 1), _Z)
        for place in np.argsort(-gains.max(axis=1), kind="stable")[:_TRIED_CUTS]:
            last = gains[place].argmax()
            at = np.nan_to_num(ordered[place, last : last + 2].mean(), nan=LARGEST)
            side = self.values[place] <= at
            effect = target * (side - side.mean())
            by_chance = target.std() * side.std() / math.sqrt(rows)
            error = max(by_chance, standard_error(effect, self.draws))
            if gains[place, last] and abs(effect.mean()) > z * error + 1e-12:
                return int(place), float(at)
        return None


def _limits(labels: np.ndarray, order: np.ndarray | None) -> tuple[float | None, float | None]:
    """Find limits that the labels never cross: an extreme that many rows share, or 0, 1 or 100."""
    least, most = float(labels.min()), float(labels.max())
    lowest = 0.0 if least >= 0 else None
    highest = 0.0 if most <= 0 and least < 0 else None
    # Labels that rise or fall with time will pass their extremes. Ranks have a variance of 1/12.
    if order is not None and abs(12 * np.cov(_ranks(order), _ranks(labels))[0, 1]) > _TREND:
        return lowest, highest
    if least >= 0:
        highest = next((whole for whole in (1.0, 100.0) if whole / 2 < most <= whole), None)
    pile = max(_PILE * len(labels), MIN_ROWS)
    return (
        least if np.count_nonzero(labels == least) >= pile else lowest,
        most if np.count_nonzero(labels == most) >= pile else highest,
    )


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank(pct=True).to_numpy()
