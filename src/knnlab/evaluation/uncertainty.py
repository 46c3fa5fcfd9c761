"""Sampling error of a score. Rows of one group count as one draw."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

LEVEL = 0.95
_PERIODS, _MIN_ORDERED_ROWS = (10, 4), 40
_RUNS = 1.5  # times the error of independent rows


def standard_error(contributions: np.ndarray, groups: np.ndarray | None) -> float:
    """Of the mean of `contributions`."""
    deviations = _by_draw(contributions - contributions.mean(), groups)
    draws = len(deviations)
    return math.sqrt((deviations**2).sum() * draws / max(draws - 1, 1)) / len(contributions)


def interval(
    contributions: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray | None = None,
    order: np.ndarray | None = None,
) -> tuple[float, float]:
    """Wilson's interval at the effective sample size, so that a perfect score still has one.

    `weights` is each row's part in the score. With `order`, errors may come in runs along it.

    >>> [round(end, 3) for end in interval(np.arange(100) >= 4, None)]
    [0.901, 0.984]
    """
    contributions = contributions.astype(np.float64)
    weights = np.ones(len(contributions)) if weights is None else weights
    score = min(max(float(contributions.mean()), 0.0), 1.0)
    z = float(ndtri((1 + LEVEL) / 2))
    size = _effective_count(weights)
    for draws in (groups, *_periods(contributions, order)):
        parts = _by_draw(weights, draws) / weights.sum()
        count = _effective_count(parts)
        # The jackknife's error: a large draw pulls the mean towards itself and hides its deviation.
        deviations = _by_draw(contributions - contributions.mean(), draws) / len(contributions)
        error = math.sqrt(
            ((deviations / np.maximum(1 - parts, 0.1)) ** 2).sum() * (1 - 1 / len(parts))
        )
        if error < 1e-12 or not 0 < score < 1:
            size = min(size, count)
        else:
            # An error estimated from a few draws is itself uncertain (Korn and Graubard).
            t = z if draws is None else stdtrit(max(count - 1, 1), (1 + LEVEL) / 2)
            size = min(size, score * (1 - score) * (z / t / error) ** 2)
    centre = (score + z**2 / (2 * size)) / (1 + z**2 / size)
    half = z * math.sqrt(score * (1 - score) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def _by_draw(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        return values
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def _effective_count(weights: np.ndarray) -> float:
    """Kish's: how many equal draws would say as much as these unequal ones."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _periods(contributions: np.ndarray, order: np.ndarray | None) -> list[np.ndarray]:
    """Ways to cut the order into stretches: the longer the runs of errors, the fewer stretches."""
    if order is None or len(order) < _MIN_ORDERED_ROWS:
        return []
    cuts, error = [], standard_error(contributions, None)
    for count in _PERIODS:
        periods = np.searchsorted(np.quantile(order, np.arange(1, count) / count), order)
        cuts.append(periods)
        if standard_error(contributions, periods) <= _RUNS * error:
            break
    return cuts if error else []
