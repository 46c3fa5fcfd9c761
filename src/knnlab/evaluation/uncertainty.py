"""Sampling error of a score. Rows of one group count as one draw."""

import math
from statistics import NormalDist

import numpy as np

LEVEL = 0.95


def standard_error(contributions: np.ndarray, groups: np.ndarray | None) -> float:
    """Of the mean of `contributions`."""
    deviations = contributions - contributions.mean()
    if groups is not None:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    draws = len(deviations)
    return math.sqrt((deviations**2).sum() * draws / max(draws - 1, 1)) / len(contributions)


def interval(contributions: np.ndarray, groups: np.ndarray | None) -> tuple[float, float]:
    """Wilson's interval at the effective sample size, so that a perfect score still has one.

    >>> [round(end, 3) for end in interval(np.arange(100) >= 4, None)]
    [0.901, 0.984]
    """
    contributions = contributions.astype(np.float64)
    score = min(max(float(contributions.mean()), 0.0), 1.0)
    error = standard_error(contributions, groups)
    draws = len(contributions) if groups is None else len(np.unique(groups))
    size = score * (1 - score) / error**2 if error > 1e-12 and 0 < score < 1 else draws
    z2 = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2
    centre = (score + z2 / (2 * size)) / (1 + z2 / size)
    half = math.sqrt(z2 * (score * (1 - score) / size + z2 / (4 * size**2))) / (1 + z2 / size)
    return max(centre - half, 0.0), min(centre + half, 1.0)
