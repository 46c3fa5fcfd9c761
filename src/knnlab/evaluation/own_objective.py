"""A project's own objective: `function(y_true, y_pred)` or a scikit-learn scorer, in src/."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from knnlab.errors import UserError
from knnlab.evaluation.answers import Answers
from knnlab.project import in_src

BLOCKS = 32


@dataclass(frozen=True)
class OwnObjective:
    name: str

    def load(self) -> Callable[..., Any]:
        """Import it from a project's src/. A library's function may be better when lower."""
        module, _, function = self.name.rpartition(".")
        if not in_src(self.name):
            raise UserError(
                f"objective: {self.name} is not a function of this project's src/. Write it as "
                "module.function, in a module whose name no library has."
            )
        try:
            return getattr(import_module(module), function)
        except Exception as error:
            raise self._failure("cannot be loaded", error) from error

    def score(self, rows: Answers) -> float:
        function, labels = self.load(), _as_read(rows.classes)
        true, predicted = (
            labels[side] if len(labels) else side.copy() for side in (rows.true, rows.prediction)
        )
        try:
            if type(function).__module__.startswith("sklearn.metrics"):
                score = float(function(_Replay(rows, labels), predicted, true))
            else:
                score = float(function(true, predicted))
        except Exception as error:
            raise self._failure("failed", error) from error
        if not math.isfinite(score):
            raise UserError(f"The objective {self.name} gave {score}. Return a finite number.")
        return score

    def jackknife(self, rows: Answers) -> np.ndarray:
        """Contributions whose sum over a block says how the score moves without that block."""
        score, block = self.score(rows), np.unique(rows.blocks(BLOCKS), return_inverse=True)[1]
        sizes = np.bincount(block)
        without = np.full(len(sizes), score)
        for number in range(len(sizes)):
            with suppress(UserError):  # the block may hold all the rows of a class
                without[number] = self.score(rows.take(block != number))
        change = ((score - without) * (len(block) - sizes) / sizes)[block]
        return score + change - change.mean()

    def _failure(self, what: str, error: Exception) -> UserError:
        return UserError(
            f"The objective {self.name} {what}: {type(error).__name__}: {error}. It is called as "
            "function(y_true, y_pred) and returns one number."
        )


def _as_read(classes: Sequence[str]) -> np.ndarray:
    """The labels as truth values or as numbers if all are such, else as text.

    >>> _as_read(["0", "1"]).tolist(), _as_read(["01", "1"]).tolist()
    ([0, 1], ['01', '1'])
    >>> _as_read(["FALSE", "TRUE"]).tolist()
    [False, True]
    """
    text = np.array(classes, str)
    if np.isin(words := np.char.lower(text), ("true", "false")).all():
        return words == "true"
    for kind in (np.int64, np.float64):
        with suppress(ValueError, OverflowError):
            if (text.astype(kind).astype(str) == text).all():
                return text.astype(kind)
    return text


@dataclass(frozen=True)
class _Replay:
    """Stands in for the model before a scorer, which passes it its own predictions as X."""

    rows: Answers
    labels: np.ndarray

    def __sklearn_tags__(self) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return (DummyRegressor if self.rows.is_numeric else DummyClassifier)().__sklearn_tags__()

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        if self.rows.probabilities is None:
            raise ValueError("these predictions have no probabilities")
        return self.rows.probabilities.matrix(np.argsort(self.labels))
