"""What is learned from held-out predictions: probabilities, a threshold, and intervals."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knnlab.config.schema import Config, Section
from knnlab.data.labels import spelling_keys
from knnlab.errors import UserError, suggest
from knnlab.evaluation.objectives import objective_named
from knnlab.evaluation.prediction_intervals import Conformal
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.evaluation.splits import Split, row_order
from knnlab.features.dataset import Dataset, Features

if TYPE_CHECKING:
    from collections.abc import Iterator

_SLOPE = 1e-4  # keeps the order of the shares where the rate is flat
_STRETCHES = 5  # of a forward split's validation rows
_CUTS = 20  # quantiles of each class's probabilities that threshold=auto tries


class TwoClasses(Section):
    """Turns the positive class's share into a probability and, with a threshold, a decision."""

    positive: str
    negative: str
    shares: tuple[float, ...] = (0.0, 1.0)
    rates: tuple[float, ...] = (0.0, 1.0)  # of the positive class at those shares
    threshold: float | None = None
    costs: tuple[float, float] | None = None  # of a false negative and of a false positive

    def apply(self, made: Any, classes: pd.Index) -> ClassPredictions:
        positive, negative = classes.get_loc(self.positive), classes.get_loc(self.negative)
        share = made.share_of(positive)
        rate = np.interp(share, self.shares, self.rates)
        probability = rate + _SLOPE * (share - rate)
        made = replace(made, probability=probability, positive=positive, costs=self.costs or (1, 1))
        if self.threshold is None:
            return made
        order = np.where(probability[:, None] >= self.threshold, [0, 1], [1, 0])
        pair = np.column_stack([share, made.share_of(negative)])
        codes, shares = np.full_like(made.codes, -1), np.zeros_like(made.shares)
        codes[:, :2] = np.array([positive, negative])[order]
        shares[:, :2] = np.take_along_axis(pair, order, axis=1)
        codes[shares[:, 1] == 0, 1] = -1
        return replace(made, codes=codes, shares=shares)


Calibration = Conformal | TwoClasses | None


def rate_curve(share: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points of a rising curve of the positive rate against the share: centred isotonic regression.

    >>> rate_curve(np.repeat([0.2, 0.8], 4), np.array([0, 0, 0, 0, 1, 1, 1, 0]))
    (array([0.2, 0.8]), array([0.1, 0.7]))
    """
    from scipy.optimize import isotonic_regression

    values, level = np.unique(share, return_inverse=True)
    rows, positives = np.bincount(level), np.bincount(level, is_positive)
    total = values * rows
    # The second pass adds half a row of each class to each block, so that no rate is 0 or 1.
    for added in (0.0, 0.5):
        fit = isotonic_regression((positives + added) / (rows + 2 * added), weights=rows)
        starts = fit.blocks[:-1]
        rows, positives, total = (np.add.reduceat(a, starts) for a in (rows, positives, total))
    return total / rows, fit.x[starts]


def rate_line(share: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a line that pulls the shares towards the overall rate, by least log loss.

    It is for shares that are nearly probabilities already, but from too few voters to show a rare
    event: a class without a voter gets about the rate that it had in such rows.

    >>> share, is_positive = np.repeat([0, 0.5], 1000), np.arange(2000) % np.repeat([50, 2], 1000)
    >>> rate_line(share, is_positive == 0)[1].round(2)
    array([0.02, 0.94])
    """
    from scipy.optimize import minimize_scalar

    # Half a row is added to each class and given a share of 0, so that no rate is 0 or 1.
    rate = (is_positive.sum() + 0.5) / (len(share) + 1)
    own_share = np.append(np.where(is_positive, share, 1 - share), [0, 0])
    own_rate = np.where(np.append(is_positive, [True, False]), rate, 1 - rate)
    rows = np.append(np.ones(len(share)), [0.5, 0.5])

    def log_loss(pull: float) -> float:
        return -rows @ np.log(own_share + pull * (own_rate - own_share))

    pull = minimize_scalar(log_loss, bounds=(0, 1), options={"xatol": 1e-9}).x
    ends = np.array([0.0, 1.0])
    return ends, ends + pull * (rate - ends)


class Calibrator:
    """Calibrates on a split's validation predictions, given in file order."""

    def __init__(self, data: Dataset, split: Split, config: Config) -> None:
        self._data, self._split, self._config = data, split, config
        self._blank = None if data.is_numeric else _two_classes(data, split, config)

    @property
    def has_probabilities(self) -> bool:
        return self._blank is not None

    def fit(self, held_out: Any) -> Calibration:
        """What to apply to rows other than these."""
        if self._data.is_numeric:
            return Conformal.fit(held_out, self._data, self._split)
        if (fitted := self._blank) is None or not len(held_out.positions):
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
        if self._blank is None:
            return held_out
        classes = self._data.classes
        return Predictions.joined(
            [
                applied(self.fit(held_out.take(others)), held_out.take(own), classes)
                for others, own in self._parts
            ]
        )

    def scorable(self, held_out: Predictions, objective: str) -> Predictions:
        """As `cross_fitted`, but with no more work than this one score needs."""
        reads = objective_named(objective).reads
        if self._config.decision.is_set or reads in ("probability", "all"):
            return self.cross_fitted(held_out)
        return applied(self._blank, held_out, self._data.classes)

    def _best_cut(self, fitted: TwoClasses, held_out: ClassPredictions) -> float:
        """The middle one of the thresholds that score best on these rows."""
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

    def _masks(self) -> "Iterator[tuple[np.ndarray, np.ndarray]]":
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


def applied(
    calibration: Calibration, made: Predictions, classes: pd.Index, features: Features | None = None
) -> Predictions:
    """Add probabilities or, given the `features` that `made.positions` index, intervals."""
    if isinstance(calibration, Conformal):
        return made if features is None else calibration.apply(made, features)
    return calibration.apply(made, classes) if calibration else made


def _two_classes(data: Dataset, split: Split, config: Config) -> TwoClasses | None:
    """The settings' part of a calibration, if the model learns two classes."""
    sizes, decision = np.bincount(data.codes[split.train]), config.decision
    fewest = 1 if config.data.drop_rare_before_split else config.data.min_class_rows
    present = np.flatnonzero(sizes >= fewest)[::-1]
    if len(present) != 2:
        needs = {
            f"objective={config.objective}": objective_named(config.objective).two_classes,
            "data.positive": config.data.positive is not None,
            "decision": decision.is_set,
        }
        for setting in filter(needs.get, needs):
            raise UserError(
                f"{setting} needs a label with two classes, and the training rows have "
                f"{len(present):,}. Leave it out."
            )
        return None
    # The rarer comes first; of two equal ones, the later in sorted order.
    names = data.classes[present[sizes[present].argsort(kind="stable")]].tolist()
    if (asked := config.data.positive) is not None and asked != names[0]:
        key, *keys = spelling_keys(pd.Series([asked, *names]))  # YAML respells TRUE and 1.0
        if asked not in names and keys.count(key) != 1:
            raise UserError(f"data.positive: there is no class {asked!r}. {suggest(asked, names)}")
        names = names[::-1] if asked == names[1] or key == keys[1] else names
    costs = decision.pair
    threshold = None if decision.threshold == "auto" else decision.threshold
    if costs and decision.threshold is None:
        threshold = costs[1] / sum(costs)  # at which both answers have the same expected cost
    return TwoClasses(positive=names[0], negative=names[1], threshold=threshold, costs=costs)
