"""What `train` hands to `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from knnlab.evaluation.metrics import NONE, LabelledPredictions
from knnlab.features.dataset import Dataset

if TYPE_CHECKING:
    from knnlab.neighbors.votes import Ranking


@dataclass(frozen=True)
class Predictions:
    """The best classes of the rows at `positions`, as codes of the dataset's classes."""

    positions: np.ndarray
    codes: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, positions: np.ndarray, ranking: "Ranking", classes: np.ndarray) -> Self:
        """`classes` holds the dataset's code for each of the model's."""
        codes = np.append(classes, -1).astype(np.int32)[ranking.codes]
        return cls(positions, codes, ranking.shares)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All the parts' rows, in file order."""
        order = np.argsort(np.concatenate([part.positions for part in parts]))
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(pieces)[order] for pieces in fields))

    def labelled(self, data: Dataset) -> LabelledPredictions:
        groups = data.groups_at(self.positions)
        rows = LabelledPredictions(
            data.codes[self.positions],
            self.codes,
            NONE() if groups is None else groups,
            data.classes,
        )
        if len(data.classes) != 2:
            return rows
        positive = 1 - int(np.bincount(data.codes)[::-1].argmin())
        # Rounding undoes the last-digit raise that marks the winner of a tied vote.
        share = (self.shares * (self.codes == positive)).sum(axis=1).round(12)
        return replace(rows, positive=positive, share=share, probability=share)


class FitInfo(NamedTuple):
    """What a result reports of a fitted model."""

    rows_kept: int
    learned_weights: dict[str, float] | None


class HeldOut(NamedTuple):
    predictions: Predictions
    fit: FitInfo


class Trained(NamedTuple):
    validation: Predictions
    test: Predictions
    fit: FitInfo  # of the model that predicted the test rows
    without: "Trained | None" = None  # the same without the features that give the label away
