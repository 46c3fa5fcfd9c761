"""The interval around each predicted number, fitted on the errors of validation rows."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from knnlab.config.schema import Section
from knnlab.evaluation.predictions import NumberPredictions, Predictions
from knnlab.evaluation.splits import Split
from knnlab.features.dataset import Dataset, Features

COVERAGE = 0.9


class Conformal(Section):
    """A prediction's interval reaches `factor` x (its neighbours' spread + `floor`) each way."""

    floor: float
    factor: float

    @classmethod
    def fit(cls, held_out: NumberPredictions, data: Dataset, split: Split) -> Self:
        true = data.targets[held_out.positions]
        # A few neighbours may agree by chance, which must not shrink the interval to nothing.
        floor = float(held_out.spread.mean()) / 2 or 1.0
        misses = np.sort(np.abs(true - held_out.prediction) / (held_out.spread + floor))
        rank = min(math.ceil(COVERAGE * (len(misses) + 1)), len(misses))
        return cls(floor=floor, factor=misses[rank - 1])

    def apply(self, made: Any, features: Features | None) -> Predictions:
        reach = self.factor * (made.spread + self.floor)
        return replace(made, low=made.prediction - reach, high=made.prediction + reach)
