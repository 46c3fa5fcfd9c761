"""A model's predictions of some rows: classes with their shares, or numbers with their spread."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from knnlab.evaluation.answers import NONE
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.probabilities import Probabilities
from knnlab.features.dataset import Dataset
from knnlab.neighbors.averages import Average
from knnlab.neighbors.votes import Ranking


@dataclass(frozen=True)
class Predictions(ABC):
    """Predictions of the rows at `positions`. An array that does not apply is empty."""

    positions: np.ndarray
    unfamiliar: np.ndarray = field(default_factory=NONE, kw_only=True)  # from a deployed model

    @staticmethod
    def of(
        positions: np.ndarray, answer: Ranking | Average, classes: np.ndarray | None = None
    ) -> "Predictions":
        """Wrap a backend's answer. `classes` holds the dataset's code for each of the model's."""
        if not hasattr(answer, "codes"):
            return NumberPredictions(positions, *answer)
        codes, shares = answer
        if classes is not None:
            codes = np.append(classes, -1).astype(np.int32)[codes]
        return ClassPredictions(positions, codes, shares)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join the predictions of several sets of rows, in the file's order."""
        whole: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0].arrays
        }
        if isinstance(parts[0], ClassPredictions):
            whole["probabilities"] = Probabilities.joined([vars(p)["probabilities"] for p in parts])
        return replace(parts[0], **whole).take(np.argsort(whole["positions"]))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {n: a for n, a in vars(self).items() if isinstance(a, np.ndarray) and len(a)}

    def take(self, rows: np.ndarray | slice) -> Self:
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, **taken)

    def shortened(self) -> Self:
        """Without the ranks below the best few, which only a calibration reads."""
        return self

    def labelled(self, data: Dataset) -> LabelledPredictions:
        rows, groups = self.beside(data.targets[self.positions]), data.groups_at(self.positions)
        return replace(rows, groups=NONE() if groups is None else groups, classes=data.classes)

    @abstractmethod
    def beside(self, true: np.ndarray) -> LabelledPredictions: ...

    @abstractmethod
    def columns(self, classes: pa.Array, top: int) -> dict[str, pa.Array]:
        """The columns that files and served answers have. Labels come as dictionary arrays."""


@dataclass(frozen=True)
class ClassPredictions(Predictions):
    codes: np.ndarray  # (rows, n): the best classes, -1 where the candidates run out
    shares: np.ndarray
    probabilities: Probabilities | None = None  # set by a calibration
    positive: int = -1  # with two classes, the code of the one that `probability` is of
    costs: tuple[float, float] = (1.0, 1.0)  # of a false negative and of a false positive

    @property
    def probability(self) -> np.ndarray:
        """With two classes, each row's probability of the positive one."""
        return self.probabilities.of(self.positive) if self.probabilities else NONE()

    def take(self, rows: np.ndarray | slice) -> Self:
        probabilities = self.probabilities and self.probabilities[rows]
        return replace(super().take(rows), probabilities=probabilities)

    def shortened(self) -> Self:
        codes, shares = self.codes[:, :TOP].copy(), self.shares[:, :TOP].copy()
        return replace(self, codes=codes, shares=shares)

    def share_of(self, code: int) -> np.ndarray:
        # Rounding undoes the last-digit raise that marks the winner of a tied vote.
        return (self.shares * (self.codes == code)).sum(axis=1).round(12)

    def beside(self, true: np.ndarray) -> LabelledPredictions:
        return LabelledPredictions(
            true,
            self.codes[:, :TOP],
            positive=self.positive,
            share=NONE() if self.positive < 0 else self.share_of(self.positive),
            probabilities=self.probabilities,
            costs=self.costs,
        )

    def columns(self, classes: pa.Array, top: int) -> dict[str, pa.Array]:
        columns = {}
        for place in range(top):
            columns[f"top_{place + 1}"] = as_labels(self.codes[:, place], classes)
            columns[f"share_{place + 1}"] = pa.array(self.shares[:, place])
        return columns | ({} if self.positive < 0 else {"probability": pa.array(self.probability)})


@dataclass(frozen=True)
class NumberPredictions(Predictions):
    prediction: np.ndarray
    spread: np.ndarray  # how far the neighbours disagree; 0 for a model without any
    low: np.ndarray = field(default_factory=NONE)
    high: np.ndarray = field(default_factory=NONE)

    def beside(self, true: np.ndarray) -> LabelledPredictions:
        return LabelledPredictions(true, self.prediction[:, None])

    def columns(self, classes: pa.Array, top: int) -> dict[str, pa.Array]:
        return {name: pa.array(getattr(self, name)) for name in ("prediction", "low", "high")}


def as_labels(targets: np.ndarray, classes: pa.Array) -> pa.Array:
    """Class codes as their labels, null for -1; numbers as they are."""
    if targets.dtype.kind == "f":
        return pa.array(targets)
    return pa.DictionaryArray.from_arrays(targets, classes, mask=targets < 0)
