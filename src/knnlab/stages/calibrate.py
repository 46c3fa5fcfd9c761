"""Part of `train`: learns probabilities, a threshold or intervals from validation predictions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from knnlab.config.schema import Config
from knnlab.data.labels import spelling_keys
from knnlab.errors import UserError, suggest
from knnlab.evaluation.calibration import (
    Calibration,
    ManyClasses,
    TwoClasses,
    applied,
    candidates,
    rate_curve,
    rate_line,
)
from knnlab.evaluation.objectives import objective_named
from knnlab.evaluation.prediction_intervals import Conformal
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.evaluation.probabilities import Priors
from knnlab.features.dataset import Dataset
from knnlab.splitting.splits import Split, row_order
from knnlab.stages.fit import without_rare_classes

_STRETCHES = 5  # of a forward split's validation rows
_CUTS = 20  # quantiles of each class's probabilities that threshold=auto tries


class Calibrator:
    """Calibrates on a split's validation predictions, given in file order."""

    def __init__(self, data: Dataset, split: Split, config: Config) -> None:
        self._data, self._split, self._config = data, split, config
        self._unfitted = None if data.is_numeric else _unfitted(data, split, config)
        if reason := objective_named(config.objective).refuses(data.targets):
            raise UserError(f"objective={config.objective} {reason}. Choose another objective.")

    def fit(self, held_out: Any) -> Calibration:
        """Learn a calibration from these validation predictions, to be applied to other rows."""
        if self._data.is_numeric:
            return Conformal.fit(held_out, self._data, self._split)
        if (fitted := self._unfitted) is None or not len(held_out.positions):
            return fitted
        if isinstance(fitted, ManyClasses):
            true = self._data.codes[held_out.positions]
            return fitted.fitted(held_out, true, self._priors(held_out))
        positive = self._data.classes.get_loc(fitted.positive)
        is_positive = self._data.codes[held_out.positions] == positive
        fit_rates = rate_line if self._config.model.is_calibrated else rate_curve
        shares, rates = fit_rates(held_out.share_of(positive), is_positive)
        curve = {"shares": tuple(shares.tolist()), "rates": tuple(rates.tolist())}
        fitted = fitted.model_copy(update=curve)
        if self._config.decision.threshold == "auto":
            fitted = fitted.model_copy(update={"threshold": self._best_cut(fitted, held_out)})
        return fitted

    def cross_fitted(self, held_out: Predictions) -> Predictions:
        """Give each row a probability and a decision that were fitted on other rows."""
        if self._unfitted is None:
            return held_out
        parts: list[Predictions] = []
        for others, own in self._parts:
            fitted, rows = self.fit(held_out.take(others)), held_out.take(own)
            if isinstance(fitted, ManyClasses):
                parts.append(fitted.apply_with(rows, self._priors(rows)))
            else:
                parts.append(applied(fitted, rows, self._data.classes))
        return Predictions.joined([part.shortened() for part in parts])

    def is_needed(self, objective: str) -> bool:
        """Whether the score by this objective depends on a calibration."""
        is_read = objective_named(objective).needs_probabilities or self._config.decision.is_set
        return is_read and self._unfitted is not None

    def uncalibrated(self, made: Predictions) -> Predictions:
        """Only name the positive class, if there is one."""
        two = self._unfitted if isinstance(self._unfitted, TwoClasses) else None
        return applied(two, made, self._data.classes)

    def scorable(self, held_out: Predictions, objective: str) -> Predictions:
        """Prepare predictions for one objective, calibrating them only if it needs that."""
        if self.is_needed(objective):
            return self.cross_fitted(held_out)
        return self.uncalibrated(held_out)

    def _priors(self, rows: Predictions) -> Priors:
        """The class sizes that each validation row's model saw, which exclude the row itself."""
        shares, model = self._fold_priors
        return Priors(shares, model[rows.positions])

    @cached_property
    def _fold_priors(self) -> Priors:
        data, sizes = self._data, list[list[int]]()
        model = np.zeros(len(data.labels), np.min_scalar_type(int(self._split.fold.max())))
        for fold in self._split.folds(data.groups):
            model[fold.queries] = len(sizes)
            sizes.append(class_sizes(data, fold.fit, self._config))
        return Priors(np.array(sizes) / np.sum(sizes, axis=1, keepdims=True), model)

    def _best_cut(self, fitted: TwoClasses, held_out: ClassPredictions) -> float:
        """Return the threshold that scores best on these rows; of several, the middle one."""
        objective, classes = objective_named(self._config.objective), self._data.classes
        rows = fitted.apply(held_out, classes).labelled(self._data)
        probability = rows.probability
        sides = [probability[rows.is_positive], probability[~rows.is_positive]]
        steps = np.linspace(0, 1, _CUTS + 1)
        marks = [np.quantile(side, steps, method="lower") for side in sides if len(side)]
        edges = np.unique(np.concatenate([[0, 1], *marks]))
        cuts = (edges[1:] + edges[:-1]) / 2
        order = np.array([rows.positive, classes.get_loc(fitted.negative), -1])
        scores = objective.direction * np.array(
            [
                objective.score(replace(rows, top=np.where(flagged, order, order[[1, 0, 2]])))
                for flagged in (probability[:, None] >= cut for cut in cuts)
            ]
        )
        best = cuts[scores == scores.max()]
        return float(best[len(best) // 2])

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.flatnonzero(others), np.flatnonzero(own)) for others, own in self._masks()]

    def _masks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield masks of validation rows to fit on and to apply to.

        A forward split may have one fold, so its rows are cut into stretches of time. Each is
        calibrated on the earlier ones; the first, which has none, on the later ones.
        """
        data, split = self._data, self._split
        positions, part = split.train[split.validates], split.fold[split.validates]
        if (order := row_order(data, self._config.split)) is not None:
            part = order[positions].argsort(kind="stable").argsort() * _STRETCHES // len(positions)
        groups = data.groups_at(positions)
        for number in np.unique(part):
            own = part == number
            others = part < number if split.forward and number else ~own
            yield others if groups is None else others & ~np.isin(groups, groups[own]), own


def class_sizes(data: Dataset, positions: np.ndarray, config: Config) -> list[int]:
    """How many rows of each class a model learns from, if it is fitted at these positions."""
    codes = data.codes[without_rare_classes(data, positions, config)]
    return np.bincount(codes, minlength=len(data.classes)).tolist()


def _unfitted(data: Dataset, split: Split, config: Config) -> TwoClasses | ManyClasses:
    """Return the calibration that suits the training rows' classes, with nothing fitted yet."""
    sizes, decision = np.array(class_sizes(data, split.train, config)), config.decision
    present = np.flatnonzero(sizes)[::-1]
    if len(present) != 2:
        needs = {
            f"objective={config.objective}": objective_named(config.objective).two_classes,
            "data.positive": config.data.positive is not None,
            "decision": decision.is_set,
        }
        if in_use := [setting for setting, is_set in needs.items() if is_set]:
            fix = "Choose another, such as roc_auc" if "=" in in_use[0] else "Leave it out"
            raise UserError(
                f"{in_use[0]} needs a label with two classes, and the training rows have "
                f"{len(present):,}. {fix}."
            )
        # Balanced votes are divided by the classes' sizes, which the probabilities must undo.
        undo = float(bool(config.model.class_weight))
        return ManyClasses(sizes=sizes.tolist(), candidates=candidates(data), size_power=undo)
    # The rarer comes first; of two equal ones, the later in sorted order.
    names = data.classes[present[sizes[present].argsort(kind="stable")]].tolist()
    if (asked := config.data.positive) is not None and asked != names[0]:
        # YAML turns TRUE into True and 1.00 into 1.0, so the spelling may differ from the file's.
        key, *keys = spelling_keys(pd.Series([asked, *names]))
        if asked not in names and keys.count(key) != 1:
            raise UserError(f"data.positive: there is no class {asked!r}. {suggest(asked, names)}")
        names = names[::-1] if asked == names[1] or key == keys[1] else names
    costs = decision.pair
    threshold = None if decision.threshold == "auto" else decision.threshold
    if costs and decision.threshold is None:
        threshold = costs[1] / sum(costs)  # at which both answers have the same expected cost
    return TwoClasses(positive=names[0], negative=names[1], threshold=threshold, costs=costs)
