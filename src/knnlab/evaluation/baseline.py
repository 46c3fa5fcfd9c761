"""The baseline of an objective: the best answer that is the same for every row."""

from dataclasses import replace

import numpy as np

from knnlab.evaluation.answers import NONE
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.objectives import is_own, objective_named
from knnlab.evaluation.probabilities import Probabilities


class Baseline:
    """Learns constant answers from `labels`, and gives them to `rows`."""

    def __init__(self, labels: np.ndarray, rows: LabelledPredictions) -> None:
        self._labels, self._rows = labels, rows
        self._sizes = [] if rows.is_numeric else np.bincount(labels).tolist()

    def answers(self, name: str) -> LabelledPredictions:
        """The rows, with the constant answer that scores best on the labels by this objective."""
        objective, options = objective_named(name), self._options(name)
        best = options[0]
        if len(options) > 1:
            scores = [objective.score(self._given(option, self._labels)) for option in options]
            best = options[np.argmax(objective.direction * np.array(scores))]
        return replace(self._given(best, self._rows.true), groups=self._rows.groups)

    def _options(self, name: str) -> list[np.ndarray]:
        """The answers that may be best: a number, or classes in order."""
        labels = self._labels
        if not self._rows.is_numeric:
            commonest = np.argsort(-np.array(self._sizes), kind="stable")[:TOP]
            weighs_errors = is_own(name) or "costs" in objective_named(name).terms
            orders = [commonest, np.roll(commonest, -1)] if weighs_errors else [commonest]
            return [np.append(order, [-1] * TOP)[:TOP] for order in orders]
        if known_best := objective_named(name).constant:
            return [np.array([known_best(labels)])]
        return [np.array([labels.mean()]), np.array([np.median(labels)])]

    def _given(self, answer: np.ndarray, true: np.ndarray) -> LabelledPredictions:
        rows, count = self._rows, len(true)
        return replace(
            rows,
            true=true,
            top=np.broadcast_to(answer, (count, len(answer))),
            groups=NONE(),
            share=np.zeros(count if len(rows.share) else 0),
            probabilities=Probabilities.constant(self._sizes, count) if self._sizes else None,
        )
