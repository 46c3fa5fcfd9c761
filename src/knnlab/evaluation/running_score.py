"""The score of a labelled file, gathered chunk by chunk."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from knnlab.evaluation.metrics import TOP, LabelledPredictions


class RunningScore:
    def __init__(self, classes: Sequence[str]) -> None:
        self._known = len(classes)
        self._classes = pd.Index(classes)  # grows by the labels that the model has never seen
        self._parts: list[LabelledPredictions] = []

    def add(self, labels: pd.Series, top: np.ndarray) -> None:
        """Count the rows that have a label. `labels` is categorical."""
        levels, codes = labels.cat.categories, labels.array.codes
        if len(new := levels[self._classes.get_indexer(levels) < 0]):
            self._classes = self._classes.append(new)
        if (labelled := codes >= 0).any():
            true = self._classes.get_indexer(levels).astype(np.int32)[codes[labelled]]
            self._parts.append(LabelledPredictions(true, top[labelled, :TOP]))

    def answers(self) -> LabelledPredictions | None:
        if not self._parts:
            return None
        true, top = zip(*((part.true, part.top) for part in self._parts), strict=True)
        return LabelledPredictions(np.concatenate(true), np.concatenate(top))

    @property
    def unknown_rows(self) -> int:
        return sum(int((part.true >= self._known).sum()) for part in self._parts)
