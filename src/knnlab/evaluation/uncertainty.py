"""Sampling error of a score. Rows of one group count as one draw."""

import math
from statistics import NormalDist

import numpy as np

LEVEL = 0.95
_Z = round(NormalDist().inv_cdf((1 + LEVEL) / 2), 15)
_PERIODS, _MIN_ORDERED_ROWS = (10, 4), 40
_RUNS = 1.5  # times the error of independent rows


def standard_error(contributions: np.ndarray, groups: np.ndarray | None) -> float:
    """Return the standard error of the mean of `contributions`."""
    deviations = _by_draw(contributions - contributions.mean(), groups)
    draws = len(deviations)
    return math.sqrt((deviations**2).sum() * draws / max(draws - 1, 1)) / len(contributions)


def interval(
    contributions: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray | None = None,
    order: np.ndarray | None = None,
    ends: tuple[float, float] = (0.0, 1.0),
    pool: tuple[np.ndarray, np.ndarray | None] | None = None,
) -> tuple[float, float]:
    """The interval of the mean of `contributions`, a score between `ends`, which may be infinite.

    It is Wilson's between two finite ends, so that a perfect score still has one, and symmetric in
    the log of the distance to a single finite end. `weights` is each row's part in the score.
    With `order`, errors may come in runs along it. `pool` holds the contributions and groups of
    more rows like these, which show how heavy the tail is; it widens an interval with one end.

    >>> [round(end, 3) for end in interval(np.arange(100) >= 4, None)]
    [0.901, 0.984]
    """
    contributions = contributions.astype(np.float64)
    score, margins = float(contributions.mean()), _margins(contributions, groups, weights, order)
    low, high = sorted(ends)
    if math.isfinite(span := high - low):
        share = min(max((score - low) / span, 0.0), 1.0)
        size = min(
            share * (1 - share) * (_Z * span / margin) ** 2
            if margin > 1e-12 and 0 < share < 1
            else count
            for margin, count in margins
        )
        size = min(size, len(contributions) if weights is None else _effective_count(weights))
        centre = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
        half = (
            _Z * math.sqrt(share * (1 - share) / size + (_Z / size) ** 2 / 4) / (1 + _Z**2 / size)
        )
        return low + span * max(centre - half, 0.0), low + span * min(centre + half, 1.0)
    margin, end = max(margin for margin, _ in margins), min(ends, key=abs)
    if math.isinf(end) or score == end:
        return score - margin, score + margin
    towards = away = margin / abs(score - end)
    if pool:
        error, freedom = _relative_error(pool[0] - end, pool[1])
        draws = margins[0][1]
        error /= math.sqrt(draws)
        # R², whose end is above it, is a ratio of two variances and so is skewed both ways.
        towards = max(towards, _Z * error) * (1.2 if score < end else 1)
        # Rows that lack the rare large errors score too well and also seem to vary little, so the
        # bad end lies further out. The 4 and the 1.2 are set by benchmarks/score_intervals.py.
        away = max(
            away, student(max(draws - 1, 1)) * error, student(freedom) * error + 4 * error**2
        )
    near, far = (end + (score - end) * math.exp(np.clip(x, -10, 10)) for x in (-towards, away))
    return min(near, far), max(near, far)


def _relative_error(contributions: np.ndarray, groups: np.ndarray | None) -> tuple[float, float]:
    """One draw's standard deviation over the mean, and its degrees of freedom (Satterthwaite's).

    Those are few when a handful of draws make up most of the variance.
    """
    squares = _by_draw(contributions / contributions.mean() - 1, groups) ** 2
    if not squares.any():
        return 0.0, 1.0
    draws = _effective_count(_by_draw(np.ones(len(contributions)), groups))
    return math.sqrt(squares.sum() * draws) / len(contributions), 3 * _effective_count(squares)


def _margins(
    contributions: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray | None,
    order: np.ndarray | None,
) -> list[tuple[float, float]]:
    """Return a margin of error and a number of draws for each way in which rows may be related."""
    weights = np.ones(len(contributions)) if weights is None else weights
    margins = []
    for draws in (groups, *_periods(contributions, order)):
        parts = _by_draw(weights, draws) / weights.sum()
        count = _effective_count(parts)
        # The jackknife's error: a large draw pulls the mean towards itself and hides its deviation.
        deviations = _by_draw(contributions - contributions.mean(), draws) / len(contributions)
        error = math.sqrt(
            ((deviations / np.maximum(1 - parts, 0.1)) ** 2).sum() * (1 - 1 / len(parts))
        )
        # An error estimated from a few draws is itself uncertain (Korn and Graubard).
        t = _Z if draws is None else student(max(count - 1, 1))
        margins.append((t * error, count))
    return margins


def student(freedom: float, z: float = _Z) -> float:
    """The value of Student's t that is exceeded as rarely as the normal `z`."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, NormalDist().cdf(z)))


def _by_draw(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        return values
    if 0 <= groups.min() <= groups.max() < len(groups):  # Counting is far quicker than sorting.
        return np.bincount(groups, values)[np.bincount(groups) > 0]
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def _effective_count(weights: np.ndarray) -> float:
    """Kish's effective sample size: how many equal draws say as much as these unequal ones."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _periods(contributions: np.ndarray, order: np.ndarray | None) -> list[np.ndarray]:
    """Cut the order into ten stretches and, if the errors come in long runs, also into four."""
    if order is None or len(order) < _MIN_ORDERED_ROWS:
        return []
    cuts, error = [], standard_error(contributions, None)
    for count in _PERIODS:
        periods = np.searchsorted(np.quantile(order, np.arange(1, count) / count), order)
        cuts.append(periods)
        if standard_error(contributions, periods) <= _RUNS * error:
            break
    return cuts if error else []
