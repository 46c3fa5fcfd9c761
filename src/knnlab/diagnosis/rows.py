"""A run's validation rows beside their predictions, which is all that a diagnosis may see."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from knnlab.data.vectors import with_arrays
from knnlab.evaluation.metrics import LabelledPredictions


@dataclass(frozen=True)
class ValidationRows:
    answers: LabelledPredictions
    cells: pd.DataFrame  # the ids and input columns, indexed by place among the file's data rows
    kinds: Mapping[str, str]  # of those columns
    target: str = "label"
    order: np.ndarray | None = None  # each row's place in time, under a forward split
    crossed: np.ndarray | None = None  # each row's second subject, under data.crossed
    has_subjects: bool = False  # whether the answers' groups are subjects, and not only repeats

    def names(self, *kinds: str) -> list[str]:
        """The columns of these kinds."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    @cached_property
    def residual(self) -> np.ndarray:
        """For a number, the label minus the prediction."""
        return self.answers.true - self.answers.prediction

    @cached_property
    def loss(self) -> np.ndarray:
        """The size of each row's error. For classes it is 1 if the answer is wrong, or else 0."""
        return np.abs(self.residual) if self.answers.is_numeric else 1.0 - self.answers.right

    def as_labels(self, targets: np.ndarray) -> np.ndarray | pd.api.extensions.ExtensionArray:
        """Class codes as their labels, missing for -1; numbers as they are."""
        if self.answers.is_numeric:
            return targets
        return pd.array(self.answers.classes, "str").take(targets, allow_fill=True)

    def lines(self) -> pd.DataFrame:
        """`table` with each prediction's `confidence` or `residual`, then the input columns."""
        answers = self.answers
        if answers.is_numeric:
            table = self.table(answers.prediction, residual=self.residual)
        else:
            confidence = answers.probability_of(answers.prediction)
            table = self.table(answers.prediction, confidence=confidence)
        inputs = [name for name, kind in self.kinds.items() if kind != "identifier"]
        return with_arrays(self._with_cells(table, inputs, at=table.shape[1]))

    def table(self, predicted: np.ndarray, **figures: np.ndarray) -> pd.DataFrame:
        """A line per row: `row`, the ids, `label`, `predicted` and the `figures`."""
        own = {"label": self.as_labels(self.answers.true), "predicted": self.as_labels(predicted)}
        table = pd.DataFrame({"row": self.cells.index.to_numpy()} | own | figures)
        return self._with_cells(table, self.names("identifier"), at=1)

    def _with_cells(self, table: pd.DataFrame, names: list[str], at: int) -> pd.DataFrame:
        """Insert the file's columns into a `table` of some rows. A taken name gains underscores."""
        taken, renamed = {*table, *self.cells}, {}
        for name in (name for name in names if name in table):
            free = name
            while free in taken:
                free += "_"
            taken.add(free)
            renamed[name] = free
        cells = self.cells.loc[table["row"], names].rename(columns=renamed).set_axis(table.index)
        return pd.concat([table.iloc[:, :at], cells, table.iloc[:, at:]], axis=1)

    def confusions(self) -> pd.DataFrame:
        """Each kind of mistake, the commonest first: `label`, `predicted`, `rows` and `share`.

        The share is of the rows with that label.
        """
        answers = self.answers
        pairs = np.column_stack([answers.true, answers.prediction])[~answers.right]
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        columns = {
            "label": self.as_labels(pairs[:, 0]),
            "predicted": self.as_labels(pairs[:, 1]),
            "rows": counts,
            "share": counts / np.bincount(answers.true)[pairs[:, 0]],
        }
        return pd.DataFrame(columns).sort_values("rows", ascending=False, kind="stable")

    def largest_errors(self, count: int) -> pd.DataFrame:
        """For a number, the lines of `table` with the largest residuals."""
        table = self.table(self.answers.prediction, residual=self.residual)
        return table.iloc[np.argsort(-self.loss, kind="stable")[:count]]
