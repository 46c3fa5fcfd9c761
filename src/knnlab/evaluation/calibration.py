"""Turns vote shares into probabilities and decisions, by curves fitted to held-out rows."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.prediction_intervals import Conformal
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.evaluation.probabilities import MANY_CLASSES, Priors, Probabilities
from knnlab.features.dataset import Dataset, Features
from knnlab.settings import Section

_SLOPE = 1e-4  # keeps the order of the shares where the rate is flat
_MAX_CANDIDATES = 32
# The most rows x candidates of a table: with up to MANY_CLASSES classes, and with more.
_MAX_CELLS, _MAX_CELLS_OF_MANY = 30_000_000, 500_000
_FITTED_ROWS = 3_000  # enough to choose the four numbers of `ManyClasses`
# The range of each of those numbers, and how firmly it is held at its default when rows are few.
_RANGES = {"power": (0.01, 20), "size_power": (-2, 2), "floor": (-20, 10), "cut_off": (-10, 10)}
_FIRMNESS = np.array([0.5, 0.5, 0.1, 0.3])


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
        chances = Probabilities.of_two(probability, positive, negative)
        if len(classes) > 2:
            chances = _with_other_classes(chances, made, positive, negative)
        made = replace(made, probabilities=chances, positive=positive, costs=self.costs or (1, 1))
        if self.threshold is None:
            return made
        order = np.where(probability[:, None] >= self.threshold, [0, 1], [1, 0])
        pair = np.column_stack([share, made.share_of(negative)])
        codes, shares = np.full_like(made.codes, -1), np.zeros_like(made.shares)
        codes[:, :2] = np.array([positive, negative])[order]
        shares[:, :2] = np.take_along_axis(pair, order, axis=1)
        codes[shares[:, 1] == 0, 1] = -1
        return replace(made, codes=codes, shares=shares)


def _with_other_classes(
    two: Probabilities, made: ClassPredictions, positive: int, negative: int
) -> Probabilities:
    """Divide the probability of not being `positive` among the other classes, by their shares.

    The deployed model also learns from the test rows, which may hold a third class.
    """
    is_other = ~np.isin(made.codes, (positive, negative, -1)) & (made.shares > 0)
    if not is_other.any():
        return two
    remaining = np.maximum(1 - made.share_of(positive), made.shares.sum(axis=1, where=is_other))
    parts = np.divide(made.shares, remaining[:, None], np.zeros(is_other.shape), where=is_other)
    return replace(
        two,
        codes=np.hstack([two.codes, np.where(is_other, made.codes, -1)]),
        listed=np.hstack([two.listed, parts * two.rest[:, None]]),
        rest=two.rest * np.maximum(1 - parts.sum(axis=1), 0),
    )


class ManyClasses(Section):
    """Turns the shares of a row's best classes, its candidates, into probabilities of all classes.

    A candidate weighs share ** power, times its relative size ** size_power. All classes divide a
    further weight by their sizes: exp(floor), plus exp(cut_off) times the share that the candidates
    leave. A class's probability is its part of the row's total weight.
    """

    sizes: tuple[int, ...]  # of the classes, in the rows that the model was fitted on
    candidates: int
    power: float = 1.0
    size_power: float = 0.0
    floor: float = -4.0
    cut_off: float = 0.0

    def apply(self, made: Any, classes: pd.Index) -> ClassPredictions:
        return self.apply_with(made, Priors.of(self.sizes, len(made.codes)))

    def apply_with(self, made: Any, priors: Priors) -> ClassPredictions:
        codes, shares = self._candidates(made, slice(None))
        own = priors.at(codes)
        weights = shares**self.power * _relative_sizes(own, priors) ** self.size_power
        common = np.exp(self.floor) + np.exp(self.cut_off) * _left_over(shares)
        total = weights.sum(axis=1) + common
        weights += common[:, None] * own
        weights /= total[:, None]
        return replace(made, probabilities=Probabilities(codes, weights, common / total, *priors))

    def fitted(self, made: ClassPredictions, true: np.ndarray, priors: Priors) -> Self:
        """Choose the four numbers that give these held-out rows the least log loss."""
        from scipy.optimize import minimize

        own_prior = priors.at(true[:, None])[:, 0]
        rows = np.flatnonzero(own_prior)  # No choice helps a class that the model never saw.
        rows = np.random.default_rng(0).choice(rows, min(len(rows), _FITTED_ROWS), replace=False)
        codes, shares = self._candidates(made, rows)
        own_prior, priors = own_prior[rows], priors._replace(model=priors.model[rows])
        cells = row, _ = np.nonzero(shares)
        logs = np.log([shares[cells], _relative_sizes(priors.at(codes), priors)[cells]])
        hits = np.flatnonzero(codes[cells] == true[rows][row])  # the true class's cells
        hit_rows, hit_logs = row[hits], logs[:, hits]
        parts = np.array([np.ones(len(rows)), _left_over(shares)])
        start = np.array([getattr(self, name) for name in _RANGES])

        def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            weights, common = np.exp(numbers[:2] @ logs), np.exp(numbers[2:]) @ parts
            total = np.bincount(row, weights, len(rows)) + common
            own = np.bincount(hit_rows, weights[hits], len(rows)) + common * own_prior
            gradient = np.append(
                logs @ (weights / total[row]) - hit_logs @ (weights[hits] / own[hit_rows]),
                np.exp(numbers[2:]) * (parts @ (1 / total - own_prior / own)),
            )
            moved = numbers - start
            loss = np.log(total / own).sum() + _FIRMNESS @ moved**2
            return loss, gradient + 2 * _FIRMNESS * moved

        best = minimize(loss_and_gradient, start, jac=True, bounds=list(_RANGES.values())).x
        # Rounded, so that another processor's last digits give the same scores.
        return self.model_copy(update=dict(zip(_RANGES, best.round(3).tolist(), strict=True)))

    def _candidates(self, made: Any, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        # Rounding undoes the last-digit raise that marks the winner of a tied vote.
        return made.codes[rows, : self.candidates], made.shares[rows, : self.candidates].round(12)


Calibration = Conformal | TwoClasses | ManyClasses | None


def candidates(data: Dataset) -> int:
    """How many classes to rank for each row: all of a few, and as many as memory allows of more."""
    classes = len(data.classes)
    cells = _MAX_CELLS if classes <= MANY_CLASSES else _MAX_CELLS_OF_MANY
    return max(TOP, min(classes, _MAX_CANDIDATES, cells // len(data.labels)))


def _relative_sizes(own: np.ndarray, priors: Priors) -> np.ndarray:
    """The candidates' priors `own` over the typical one; 1 where there is no candidate."""
    return np.where(own > 0, own / priors.typical()[:, None], 1.0)


def _left_over(shares: np.ndarray) -> np.ndarray:
    """The share of the classes that are no candidates, without the error of rounded shares."""
    return np.maximum(1 - shares.sum(axis=1), 0).round(9)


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


def applied(
    calibration: Calibration, made: Predictions, classes: pd.Index, features: Features | None = None
) -> Predictions:
    """Add probabilities or, given the `features` that `made.positions` index, intervals."""
    if isinstance(calibration, Conformal):
        return made if features is None else calibration.apply(made, features)
    return calibration.apply(made, classes) if calibration else made
