"""Predictions beside their labels, and their scores, in time linear in the rows and the classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from knnlab.errors import UserError
from knnlab.evaluation.objectives import OBJECTIVES, fits, objective_named
from knnlab.evaluation.uncertainty import interval, standard_error

if TYPE_CHECKING:
    import pandas as pd

TOP = 3
_BY_ROW = ("true", "top", "groups", "share", "probability")
NONE = partial(np.empty, 0)  # an array that these predictions do not have


@dataclass(frozen=True)
class LabelledPredictions:
    """`true`, shape (rows,), and `top`, shape (rows, n): class codes, best first, or -1.

    Under regression they hold numbers, and n is 1.
    """

    true: np.ndarray
    top: np.ndarray
    groups: np.ndarray = field(default_factory=NONE)  # the same numbers in every split of the data
    classes: Sequence[str] = ()
    positive: int = -1  # with two classes, the code of the one that the next two are of
    share: np.ndarray = field(default_factory=NONE)
    probability: np.ndarray = field(default_factory=NONE)
    costs: tuple[float, float] = (1.0, 1.0)  # of a false negative and of a false positive

    @property
    def is_numeric(self) -> bool:
        return self.true.dtype.kind == "f"

    @property
    def prediction(self) -> np.ndarray:
        return self.top[:, 0]

    @cached_property
    def right(self) -> np.ndarray:
        return self.prediction == self.true

    @cached_property
    def is_positive(self) -> np.ndarray:
        return self.true == self.positive

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class: its rows, the rows predicted as it, and the rows that are both."""
        size = int(max(self.true.max(), self.prediction.max())) + 1
        actual, predicted, both = (
            np.bincount(codes, minlength=size)
            for codes in (self.true, self.prediction, self.true[self.right])
        )
        return actual, predicted, both

    @cached_property
    def errors(self) -> np.ndarray:
        """Masks of the false negatives and of the false positives, shape (2, rows)."""
        flagged = self.prediction == self.positive
        return np.array([self.is_positive & ~flagged, flagged & ~self.is_positive])

    @cached_property
    def by_share(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's rank among the distinct shares, highest first; each rank's rows by class."""
        rank = np.unique(-self.share, return_inverse=True)[1]
        return rank, np.bincount(rank, self.is_positive), np.bincount(rank, ~self.is_positive)

    def take(self, rows: np.ndarray) -> Self:
        taken: dict[str, Any] = {n: a[rows] for n in _BY_ROW if len(a := getattr(self, n))}
        return replace(self, **taken)

    def with_positive(self, code: int) -> Self:
        """The same predictions, with the shares, probabilities and costs of the class `code`."""
        if code == self.positive or min(code, self.positive) < 0:
            return self
        share, probability, costs = 1 - self.share, 1 - self.probability, self.costs[::-1]
        return replace(self, positive=code, share=share, probability=probability, costs=costs)

    def followed_by(self, *others: Self) -> Self:
        others = tuple(other.with_positive(self.positive) for other in others)
        parts = {name: [getattr(part, name) for part in (self, *others)] for name in _BY_ROW}
        whole: dict[str, Any] = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        return replace(self, **whole)

    def why_not(self, name: str) -> str | None:
        """Why these rows have no such score, if they have none."""
        objective = objective_named(name)
        if not fits(name, "regression" if self.is_numeric else "classification"):
            return f"needs task={objective.task}"
        if objective.two_classes and self.positive < 0:
            return "needs a label with two classes"
        if objective.reads == "share" and not 0 < self.is_positive.sum() < len(self.true):
            return "needs both classes among the scored rows, and one is missing"
        return None

    def score(self, name: str) -> float:
        if reason := self.why_not(name):
            raise UserError(f"objective={name} {reason}. Choose another objective.")
        return objective_named(name).score(self)

    def scores(self) -> dict[str, float]:
        """Every objective of the table that these rows have."""
        scores = {name: self.score(name) for name in OBJECTIVES if not self.why_not(name)}
        return scores if self.is_numeric else scores | {"error_rate": float((~self.right).mean())}

    def contributions(self, name: str) -> np.ndarray:
        """A value per row whose mean is the score and whose spread is its sampling error."""
        return objective_named(name).contributions(self)

    def blocks(self, count: int) -> np.ndarray:
        """Deal whole groups into blocks, alike in every split and whatever the rows' order."""
        import pandas as pd

        groups = self.groups if len(self.groups) else np.arange(len(self.true))
        return (pd.util.hash_array(groups.astype(np.int64)) % count).astype(np.int64)

    def draws(self, name: str) -> np.ndarray | None:
        """Numbers the sets of rows that count as one draw; None if each row does."""
        if count := objective_named(name).blocks:
            return self.blocks(count)
        return self.groups if len(self.groups) else None

    def error(self, name: str) -> float:
        return standard_error(self.contributions(name), self.draws(name))

    def interval(
        self, name: str, order: np.ndarray | None = None, validation: Self | None = None
    ) -> tuple[float, float]:
        """`validation` rows help to tell how much the errors vary, and never move the score."""
        objective = objective_named(name)
        weights = 1 / self.counts[0][self.true] if objective.per_class else None
        ends = objective.worst * objective.unit(self), objective.best * objective.unit(self)
        pool = None
        if validation is not None:
            both = self.followed_by(validation)
            pool = both.contributions(name), both.draws(name)
        return interval(self.contributions(name), self.draws(name), weights, order, ends, pool)

    def per_class(self, classes: "pd.Index") -> "pd.DataFrame":
        """Precision and recall of each class that occurs; NaN where one has no rows to go by."""
        import pandas as pd

        if self.is_numeric:
            return pd.DataFrame(columns=["label", "rows", "precision", "recall"])
        actual, predicted, both = self.counts
        seen = np.flatnonzero(actual + predicted)
        table = pd.DataFrame({"label": classes[seen], "rows": actual[seen]})
        with np.errstate(invalid="ignore"):
            return table.assign(precision=(both / predicted)[seen], recall=(both / actual)[seen])

    def write(self, path: Path) -> None:
        """Save what a paired comparison of two runs needs."""
        narrow = np.float64 if self.is_numeric else np.min_scalar_type(-len(self.classes))
        np.savez(
            path,
            true=self.true.astype(narrow),
            top=self.top.astype(narrow),
            units=self.groups.astype(np.int32),
            classes=np.frombuffer("\0".join(self.classes).encode(), np.uint8),
            positive=self.positive,
            costs=self.costs,
            share=self.share,
            probability=self.probability,
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(BytesIO(content)) as stored:
            arrays = dict(stored)
        names = arrays.pop("classes", NONE()).tobytes().decode()
        return cls(groups=arrays.pop("units"), classes=names.split("\0") if names else (), **arrays)
