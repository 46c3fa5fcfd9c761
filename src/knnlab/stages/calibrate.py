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
from knnlab.evaluation.calibration import Calibration, TwoClasses, applied, rate_curve, rate_line
from knnlab.evaluation.objectives import objective_named
from knnlab.evaluation.prediction_intervals import Conformal
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.features.dataset import Dataset
from knnlab.splitting.splits import Split, row_order

_STRETCHES = 5  # of a forward split's validation rows
_CUTS = 20  # quantiles of each class's probabilities that threshold=auto tries


class Calibrator:
    """Calibrates on a split's validation predictions, given in file order."""

    def __init__(self, data: Dataset, split: Split, config: Config) -> None:
        self._data, self._split, self._config = data, split, config
        self._unfitted = None if data.is_numeric else _two_classes(data, split, config)

    @property
    def has_probabilities(self) -> bool:
        return self._unfitted is not None

    def fit(self, held_out: Any) -> Calibration:
        """Learn a calibration from these validation predictions, to be applied to other rows."""
        if self._data.is_numeric:
            return Conformal.fit(held_out, self._data, self._split)
        if (fitted := self._unfitted) is None or not len(held_out.positions):
            return fitted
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
        classes = self._data.classes
        return Predictions.joined(
            [
                applied(self.fit(held_out.take(others)), held_out.take(own), classes)
                for others, own in self._parts
            ]
        )

    def scorable(self, held_out: Predictions, objective: str) -> Predictions:
        """Prepare predictions for one objective, calibrating them only if it needs that."""
        reads = objective_named(objective).reads
        if self._config.decision.is_set or reads in ("probability", "all"):
            return self.cross_fitted(held_out)
        return applied(self._unfitted, held_out, self._data.classes)

    def _best_cut(self, fitted: TwoClasses, held_out: ClassPredictions) -> float:
        """Return the threshold that scores best on these rows; of several, the middle one."""
        objective, classes = objective_named(self._config.objective), self._data.classes
        rows = fitted.apply(held_out, classes).labelled(self._data)
        sides = [rows.probability[rows.is_positive], rows.probability[~rows.is_positive]]
        steps = np.linspace(0, 1, _CUTS + 1)
        marks = [np.quantile(side, steps, method="lower") for side in sides if len(side)]
        edges = np.unique(np.concatenate([[0, 1], *marks]))
        cuts = (edges[1:] + edges[:-1]) / 2
        order = np.array([rows.positive, classes.get_loc(fitted.negative), -1])
        scores = objective.direction * np.array(
            [
                objective.score(replace(rows, top=np.where(flagged, order, order[[1, 0, 2]])))
                for flagged in (rows.probability[:, None] >= cut for cut in cuts)
            ]
        )
        best = cuts[scores == scores.max()]
        return float(best[len(best) // 2])

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(self._masks())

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


def _two_classes(data: Dataset, split: Split, config: Config) -> TwoClasses | None:
    """Return a calibration with nothing fitted yet, or None unless there are two classes."""
    sizes, decision = np.bincount(data.codes[split.train]), config.decision
    fewest = 1 if config.data.drop_rare_before_split else config.data.min_class_rows
    present = np.flatnonzero(sizes >= fewest)[::-1]
    if len(present) != 2:
        needs = {
            f"objective={config.objective}": objective_named(config.objective).two_classes,
            "data.positive": config.data.positive is not None,
            "decision": decision.is_set,
        }
        if in_use := [setting for setting, is_set in needs.items() if is_set]:
            raise UserError(
                f"{in_use[0]} needs a label with two classes, and the training rows have "
                f"{len(present):,}. Leave it out."
            )
        return None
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
