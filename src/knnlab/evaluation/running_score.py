"""The score of a labelled file, gathered chunk by chunk."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knnlab.data.labels import spelling_keys
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.predictions import Predictions


class RunningScore:
    def __init__(self, classes: Sequence[str]) -> None:
        self._known = len(classes)
        self._classes = pd.Index(classes)  # grows by the labels that the model has never seen
        self._parts: list[LabelledPredictions] = []

    def add(self, labels: pd.Series, predictions: Predictions) -> None:
        """Count the rows that have a label. `labels` is categorical, or holds numbers."""
        if not (labelled := labels.notna().to_numpy()).any():
            return
        true = self._codes(labels[labelled]) if self._known else labels[labelled].to_numpy()
        rows = predictions.take(labelled).beside(true)
        self._parts.append(replace(rows, top=rows.top.copy()))

    def _codes(self, labels: pd.Series) -> np.ndarray:
        levels = labels.cat.categories
        self._classes = self._classes.append(levels.difference(self._classes, sort=False))
        return labels.array.set_categories(self._classes).codes.astype(np.int32)

    def answers(self) -> LabelledPredictions | None:
        if not self._parts:
            return None
        return replace(self._parts[0].followed_by(*self._parts[1:]), classes=self._classes)

    def label_mismatch(self) -> str | None:
        """Say how the file's labels fail to match the model's, if that would falsify the score."""
        if not self.unknown_rows:
            return None
        known, new = self._classes[: self._known], self._classes[self._known :]
        by_key = dict(zip(spelling_keys(pd.Series(known)), known, strict=True))
        pairs = zip(new, spelling_keys(pd.Series(new)), strict=True)
        if alike := [
            f"{label!r} looks like {by_key[key]!r}" for label, key in pairs if key in by_key
        ]:
            return f"the label {', '.join(alike[:3])}"
        if self.unknown_rows == sum(len(part.true) for part in self._parts):
            return f"the model knows none of the labels, such as {new[0]!r}; it has {known[0]!r}"
        return None

    @property
    def unknown_rows(self) -> int:
        return self._known and sum(int((part.true >= self._known).sum()) for part in self._parts)
