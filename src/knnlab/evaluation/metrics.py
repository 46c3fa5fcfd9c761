"""The scores and intervals of predictions, in time linear in the rows and the classes."""

from typing import Self

import numpy as np
import pandas as pd

from knnlab.errors import UserError
from knnlab.evaluation.answers import Answers
from knnlab.evaluation.objectives import OBJECTIVES, fits, objective_named
from knnlab.evaluation.probabilities import MANY_CLASSES
from knnlab.evaluation.uncertainty import interval, standard_error

TOP = 3


class LabelledPredictions(Answers):
    """`Answers` that can be scored by the name of any objective."""

    def why_not(self, name: str) -> str | None:
        """Say why this objective cannot score these rows, or return None if it can."""
        objective = objective_named(name)
        if not fits(name, "regression" if self.is_numeric else "classification"):
            return f"needs task={objective.task}"
        if objective.two_classes and self.positive < 0:
            return "needs a label with two classes"
        if objective.reads in ("share", "probability") and self.probabilities is None:
            return "needs probabilities, which this older model lacks"
        if objective.reads == "share" and not self._has_two_sides():
            return "needs two classes among the scored rows, and one is missing"
        return objective.refuses(self.true)

    def _has_two_sides(self) -> bool:
        return bool(np.ptp(self.true if self.positive < 0 else self.is_positive.view(np.int8)))

    def score(self, name: str) -> float:
        if reason := self.why_not(name):
            raise UserError(f"objective={name} {reason}. Choose another objective.")
        return objective_named(name).score(self)

    def scores(self) -> dict[str, float]:
        """Score these rows by every built-in objective that suits them, and is quick."""
        names = [name for name in OBJECTIVES if not self.why_not(name)]
        if self.positive < 0 and len(self.classes) > MANY_CLASSES:
            names = [name for name in names if OBJECTIVES[name].reads != "share"]
        scores = {name: self.score(name) for name in names}
        return scores if self.is_numeric else scores | {"error_rate": float((~self.right).mean())}

    def contributions(self, name: str) -> np.ndarray:
        """A value per row whose mean is the score and whose spread is its sampling error."""
        return objective_named(name).contributions(self)

    def draws(self, name: str) -> np.ndarray | None:
        """Number the sets of rows that count as one independent draw; None if each row is one."""
        if count := objective_named(name).blocks:
            return self.blocks(count)
        return self.groups if len(self.groups) else None

    def error(self, name: str) -> float:
        return standard_error(self.contributions(name), self.draws(name))

    def interval(
        self, name: str, order: np.ndarray | None = None, validation: Self | None = None
    ) -> tuple[float, float]:
        """Return the score's 95% interval.

        `validation` rows help to tell how much the errors vary, and never move the score.
        """
        objective = objective_named(name)
        weights = 1 / self.counts[0][self.true] if objective.per_class else None
        ends = objective.worst * objective.unit(self), objective.best * objective.unit(self)
        pool = None
        if validation is not None and not validation.why_not(name):
            both = self.followed_by(validation)
            pool = both.contributions(name), both.draws(name)
        return interval(self.contributions(name), self.draws(name), weights, order, ends, pool)

    def per_class(self, classes: pd.Index) -> pd.DataFrame:
        """Precision and recall of each class that occurs; NaN where one has no rows to go by."""
        if self.is_numeric:
            return pd.DataFrame(columns=["label", "rows", "precision", "recall"])
        actual, predicted, both = self.counts
        seen = np.flatnonzero(actual + predicted)
        table = pd.DataFrame({"label": classes[seen], "rows": actual[seen]})
        with np.errstate(invalid="ignore"):
            return table.assign(precision=(both / predicted)[seen], recall=(both / actual)[seen])
