"""Judges the labels of new rows by a model's predictions of them, and by its validation rows.

After drift a model's error is higher, but the labels still correlate with its predictions and have
about their size. Wrong labels do neither. `check` and `promote` tell the two cases apart here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from knnlab.evaluation.answers import NONE
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import objective_named
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.result import VALIDATION_FILE, shown
from knnlab.evaluation.uncertainty import interval
from knnlab.features.dataset import Dataset
from knnlab.model.examples import reading
from knnlab.model.training_profile import standard_ranks
from knnlab.model.unit_changes import Jump, is_signed, log_size, stretches

_RANGE_FILE = "label_range.npy"
MAX_ROWS = 10_000  # the most rows that are judged, and the most validation rows that a model keeps
_CORRELATION = "the rank correlation"
MIN_ROWS = 10  # with fewer rows, only an absurd label or a far smaller or larger unit shows
_FAR_UNIT = 50
_MIN_SKILL = 2 / 3  # the share that must be left of the validation score's lead over chance
_MAX_ERROR = 1.5  # times the validation error
# A label is absurd if it is this many times as far from the median as the next one. The factor is
# 4 for labels with light tails, and rises to 10 for heavy tails.
_GAPS = 4, 10
_MIN_GAP = 3  # for a label that doubles the rmse


@dataclass(frozen=True)
class Validation:
    """A model's predictions of rows that it was not fitted on, in the order of its file."""

    rows: LabelledPredictions
    label_range: np.ndarray = field(default_factory=NONE)  # of all labelled rows, if numbers

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset) -> Self:
        labels = data.labels.iloc[: data.source.rows]
        ends = np.array([labels.min(), labels.max()]) if data.is_numeric else NONE()
        return cls(_sample(predictions.labelled(data)), ends)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(_sample(LabelledPredictions.from_bytes(content)))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None for a model of formats 1 to 3, whose validation rows only its run holds."""
        if not (folder / VALIDATION_FILE).exists():
            return None
        with reading(folder):
            rows = LabelledPredictions.from_bytes((folder / VALIDATION_FILE).read_bytes())
            return cls(rows, np.load(folder / _RANGE_FILE))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.rows.write(folder / VALIDATION_FILE)
        np.save(folder / _RANGE_FILE, self.label_range)

    def label_fault(
        self,
        rows: LabelledPredictions,
        classes: int,
        refit: Callable[[], LabelledPredictions | None] = lambda: None,
    ) -> str | None:
        """Say why the labels of these rows look shuffled, flipped or in another unit, if they do.

        The model knows the first `classes` classes, and rows of any other are not judged.
        `refit` gives out-of-fold predictions of these rows by a model that also learns from them.
        """
        rows = _sample(rows.take(rows.true < classes) if classes else rows)
        if len(rows.true) < MIN_ROWS:
            return self._other_unit(rows) if rows.is_numeric else None
        fault = self._lost_skill(rows, refit)
        return fault or (self._other_unit(rows) if rows.is_numeric else self._mostly_wrong(rows))

    def absurd_label(self, labels: pd.Series, fitted_rows: int | None = None) -> str | None:
        """Name a label that lies far beyond the model's, and beyond the bulk of its own file.

        `labels` holds numbers, and is indexed by the rows' places in their file. If a model
        will be fitted on them, as some of `fitted_rows`, a label that doubles its rmse counts too.
        """
        known = np.append(self.rows.true, self.label_range)
        centre = np.median(known)
        reach = np.abs(known - centre)
        distances = (labels - centre).abs().sort_values()
        nearer = np.maximum(distances.shift(fill_value=0), reach.max())
        if not reach.any():
            return None
        gap = np.clip((reach.max() / np.quantile(reach[reach > 0], 0.9)) ** 2, *_GAPS)
        if fitted_rows:
            doubling = np.sqrt(3 * fitted_rows) * self.rows.score("rmse")
            gap = np.clip(1 + doubling / reach.max(), _MIN_GAP, gap)
        far = distances[(distances > gap * nearer).cummax()].index
        if far.empty:
            return None
        others = np.append(known, labels.drop(far))
        more = f" {len(far) - 1:,} more lie as far out." if len(far) > 1 else ""
        return (
            f"The label of data row {far[-1] + 1:,} is {labels[far[-1]]:,.10g}, and the others run "
            f"from {others.min():,.10g} to {others.max():,.10g}.{more}"
        )

    def shortfall(self, rows: LabelledPredictions) -> str | None:
        """Say how far the error on these rows exceeds the validation error, if by far.

        Two scores must agree, because a few large labels sway rmse, and another mix of classes
        sways accuracy.
        """
        rows = _sample(_shuffled(rows))
        names = ("rmse", "mae") if rows.is_numeric else ("accuracy", "balanced_accuracy")
        if len(rows.true) < MIN_ROWS:
            return None
        for name in names:
            best = objective_named(name).best
            now, before = (abs(each.score(name) - best) for each in (rows, self.rows))
            if now <= _MAX_ERROR * before or not _is_clearly_worse(rows, self.rows, name):
                return None
        scores = _against(rows.score(names[0]), self.rows.score(names[0]))
        return f"The model does far worse than in validation: {names[0]} is {scores}."

    def _mostly_wrong(self, rows: LabelledPredictions) -> str | None:
        """Find swapped classes even where the model knows no more than which class is common."""
        now, before = (_measured(each, "accuracy") for each in (rows, self.rows))
        if before.low <= 0.5 or now.high >= before.score / 3:
            return None
        figures = _against(now.score, before.score)
        return f"The labels run against the predictions, as if flipped: accuracy is {figures}."

    def _other_unit(self, rows: LabelledPredictions) -> str | None:
        signed = is_signed(self.rows.true)

        def excess(part: LabelledPredictions) -> float:
            return log_size(part.true, signed) - log_size(part.prediction, signed)

        parts = stretches(len(self.rows.true), len(rows.true))
        jump = Jump.of([excess(self.rows.take(part)) for part in parts], excess(rows))
        if not jump.is_clear or (len(rows.true) < MIN_ROWS and not jump.exceeds(_FAR_UNIT)):
            return None
        return f"The labels are {jump} the model expects, as if their unit had changed."

    def _lost_skill(
        self, rows: LabelledPredictions, refit: Callable[[], LabelledPredictions | None]
    ) -> str | None:
        """Say so if the labels follow the predictions far less than they did in validation.

        The score used is not changed by a shift of the labels, or by a new mix of two classes.
        """
        old, name, error = self.rows, "mcc", "accuracy"
        if rows.is_numeric:
            name, error = _CORRELATION, "mae"
        elif old.positive >= 0 and not (old.why_not("roc_auc") or rows.why_not("roc_auc")):
            name = error = "roc_auc"
        is_sorted = _is_sorted(rows.true) and not _is_sorted(old.true)
        now, before = _measured(_shuffled(rows) if is_sorted else rows, name), _measured(old, name)
        chance = 0.5 if name == "roc_auc" else 0.0
        needed = chance + _MIN_SKILL * (before.score - chance)
        # In a series the interval is wide, but shuffling shows as larger steps between labels.
        is_series = come_in_runs(old.true) and come_in_runs(rows.prediction)
        is_rough = not come_in_runs(rows.true) and _step(rows) > _MAX_ERROR * _step(old)
        if is_series and is_rough and now.low <= chance:
            return "The labels came in runs, and now jump from row to row, as if shuffled."
        if before.low <= chance or now.high >= min(needed, before.low):
            return None
        # Labels that hardly vary, as in a short stretch of a series, correlate with nothing.
        if _spread(rows) < _spread(old) / 2 and not _is_clearly_worse(rows, old, error):
            return None
        figures = f"{name} is {_against(now.score, before.score)}"
        if is_sorted:
            return f"The labels hardly follow the predictions, as if sorted alone: {figures}."
        if now.high < chance and now.score < chance - (before.score - chance) / 3:
            return f"The labels run against the predictions, as if flipped: {figures}."
        # Shuffled labels cannot be learned, and a drifting series keeps its runs.
        # Swapped classes can be learned too, but they score below chance.
        if rows.is_numeric and come_in_runs(rows.true) and come_in_runs(old.true):
            return None
        learned = None if name == "mcc" and now.score < chance else refit()
        if learned and _measured(learned, name).low > max(now.high, chance):
            return None
        return f"The labels hardly follow the predictions, as if shuffled or swapped: {figures}."


class _Measured(NamedTuple):
    score: float
    low: float
    high: float


def _measured(rows: LabelledPredictions, name: str) -> _Measured:
    """A score and its interval, which allows for groups and for runs of errors."""
    order = np.arange(len(rows.true))
    if name == _CORRELATION:
        ranks = standard_ranks(pd.DataFrame({"true": rows.true, "prediction": rows.prediction}))
        products = ranks.prod(axis=1)
        parts = products - products.mean() * ((ranks**2).mean(axis=1) - (ranks**2).mean())
    elif name == "mcc":  # MCC's usual interval is too wide here if any class is rare.
        parts = rows.contributions(name)
    else:
        return _Measured(rows.score(name), *rows.interval(name, order))
    groups = rows.groups if len(rows.groups) else None
    return _Measured(parts.mean(), *interval(parts, groups, order=order, ends=(-1, 1)))


def _is_clearly_worse(rows: LabelledPredictions, other: LabelledPredictions, name: str) -> bool:
    """Whether the intervals of the two scores lie apart."""
    (_, low, high), (_, other_low, other_high) = _measured(rows, name), _measured(other, name)
    return high < other_low if objective_named(name).direction > 0 else low > other_high


def _spread(rows: LabelledPredictions) -> float:
    """How much the labels vary: the mean distance from their median, or Gini's impurity."""
    if rows.is_numeric:
        return float(np.abs(rows.true - np.median(rows.true)).mean())
    return float(1 - ((rows.counts[0] / len(rows.true)) ** 2).sum())


def _step(rows: LabelledPredictions) -> float:
    """The mean distance between successive labels, or how often the class changes."""
    steps = np.abs(np.diff(rows.true))
    return float(np.mean(steps if rows.is_numeric else steps > 0))


def correlation(rows: LabelledPredictions) -> float:
    """Pearson's or Matthews's correlation of labels and predictions; NaN for equal labels."""
    if not np.ptp(rows.true):
        return np.nan
    if rows.is_numeric and np.ptp(rows.prediction):
        return float(np.corrcoef(rows.true, rows.prediction)[0, 1])
    return 0.0 if rows.is_numeric else rows.score("mcc")


def _is_sorted(labels: np.ndarray) -> bool:
    return len(np.setdiff1d(np.sign(np.diff(labels)), 0)) == 1


def come_in_runs(labels: np.ndarray) -> bool:
    """Whether successive labels are more alike than chance allows, as in a sorted file."""
    ranks = pd.Series(labels).rank().to_numpy() - (len(labels) + 1) / 2
    return bool(ranks[1:] @ ranks[:-1] > 3 * (ranks @ ranks) / np.sqrt(len(labels)))


def _shuffled(rows: LabelledPredictions) -> LabelledPredictions:
    """Shuffle the rows: in a block, wrong labels would widen an interval and so hide in it."""
    return rows.take(np.random.default_rng(0).permutation(len(rows.true)))


def _sample(rows: LabelledPredictions) -> LabelledPredictions:
    return rows.take(some(np.arange(len(rows.true))))


def some(positions: np.ndarray) -> np.ndarray:
    """A fixed random sample of at most MAX_ROWS of the positions, in their order."""
    count = min(len(positions), MAX_ROWS)
    return positions[np.sort(np.random.default_rng(0).choice(len(positions), count, False))]


def _against(now: float, before: float) -> str:
    return f"{shown(now)}, against {shown(before)} in validation"
