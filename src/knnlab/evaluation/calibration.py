"""Turns vote shares into probabilities and decisions, by curves fitted to held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knnlab.evaluation.prediction_intervals import Conformal
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.features.dataset import Features
from knnlab.settings import Section

_SLOPE = 1e-4  # keeps the order of the shares where the rate is flat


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


def applied(
    calibration: Calibration, made: Predictions, classes: pd.Index, features: Features | None = None
) -> Predictions:
    """Add probabilities or, given the `features` that `made.positions` index, intervals."""
    if isinstance(calibration, Conformal):
        return made if features is None else calibration.apply(made, features)
    return calibration.apply(made, classes) if calibration else made
