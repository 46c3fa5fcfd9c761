"""Scores of ranked predictions, in time linear in the rows and the classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from knnlab.config.schema import Objective
from knnlab.neighbors.scoring import PER_CLASS, row_scores

TOP = 3
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
LOWER_IS_BETTER: frozenset[str] = frozenset()


def direction(objective: str) -> int:
    """1 or -1: the factor that makes a better score of this objective the higher one."""
    return -1 if objective in LOWER_IS_BETTER else 1


@dataclass(frozen=True)
class LabelledPredictions:
    """Class codes: the truth (rows,) and the best guesses (rows, TOP), -1 where there is none."""

    true: np.ndarray
    top: np.ndarray

    @cached_property
    def right(self) -> np.ndarray:
        return self.top[:, 0] == self.true

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class: its rows, the rows predicted as it, and the rows that are both."""
        size = int(max(self.true.max(), self.top[:, 0].max())) + 1
        actual, predicted, both = (
            np.bincount(codes, minlength=size)
            for codes in (self.true, self.top[:, 0], self.true[self.right])
        )
        return actual, predicted, both

    def score(self, objective: Objective) -> float:
        actual, predicted, both = self.counts
        if objective == "balanced_accuracy":
            return _ordered_mean(both[actual > 0] / actual[actual > 0])
        if objective == "f1_macro":
            seen = actual + predicted > 0
            return _ordered_mean(2 * both[seen] / (actual + predicted)[seen])
        return float(self.contributions(objective).mean())

    def contributions(self, objective: Objective) -> np.ndarray:
        """A value per row whose mean is the score and whose spread is its sampling error.

        For the scores that average over classes, this is the delta method.
        """
        if objective not in PER_CLASS:
            return row_scores(self.true, self.top, objective)
        actual, predicted, both = self.counts
        if objective == "balanced_accuracy":
            change = (self.right - both[self.true] / actual[self.true]) / actual[self.true]
            classes = np.count_nonzero(actual)
        else:
            mentions = np.maximum(actual + predicted, 1)
            cost = 2 * both / mentions**2
            change = 2 * self.right / mentions[self.true] - cost[self.true] - cost[self.top[:, 0]]
            classes = np.count_nonzero(actual + predicted)
        return self.score(objective) + change * len(self.true) / classes

    def weights(self, objective: Objective) -> np.ndarray | None:
        """Each row's part in a score that averages over classes."""
        return 1 / self.counts[0][self.true] if objective in PER_CLASS else None

    def scores(self) -> dict[str, float]:
        scores = {str(objective): self.score(objective) for objective in OBJECTIVES}
        return scores | {"error_rate": float((~self.right).mean())}

    def per_class(self, classes: pd.Index) -> pd.DataFrame:
        """Precision and recall of each class that occurs; NaN where one has no rows to go by."""
        actual, predicted, both = self.counts
        seen = np.flatnonzero(actual + predicted)
        table = pd.DataFrame({"label": classes[seen], "rows": actual[seen]})
        with np.errstate(invalid="ignore"):
            return table.assign(precision=(both / predicted)[seen], recall=(both / actual)[seen])


def _ordered_mean(values: np.ndarray) -> float:
    # Sorted, so that not even the last digit depends on how the classes are named.
    return float(np.sort(values).mean())


def two_class_scores(is_positive: np.ndarray, positive_share: np.ndarray) -> dict[str, float]:
    """ROC AUC and average precision; nothing if the rows hold only one of the classes."""
    if is_positive.all() or not is_positive.any():
        return {}
    from sklearn.metrics import average_precision_score, roc_auc_score

    # Rounding undoes the last-digit raise that marks the winner of a tied vote.
    shares = positive_share.round(12)
    return {
        "roc_auc": float(roc_auc_score(is_positive, shares)),
        "average_precision": float(average_precision_score(is_positive, shares)),
    }
