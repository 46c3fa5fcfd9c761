"""The places of a simulated town: where they are, how popular, and single check-ins at them.

The constants are fitted to summary statistics of the real check-ins; `benchmarks/simulator.py`
prints both side by side.
"""

from dataclasses import dataclass

import numpy as np

WEEKS = 78
DAY_MINUTES = 1440
ANY_WEEKDAY = -1

# The quantile function of the rows per place.
SIZE_QUANTILES = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 1)
SIZE_ROWS = (1, 40, 72, 98, 163, 333, 640, 1000, 1250, 1750)

ACCURACY_SHARES = np.array([0.32, 0.46, 0.22])  # the peaks near 10, 65 and 165
DAILY_PEAKS = 3
SEASONS = 5
EVENTS = 2

MAX_ACCURACY = 1033
# Positions scatter least around the middle peak of `accuracy`, and most at its largest values.
SCATTER_ACCURACIES = (44, 45, 84, 85, 200, 1000)
SCATTER_FACTORS = (1.55, 0.85, 0.85, 1.3, 1.35, 3.2)
# The quantile function of the distance in km at which a stray check-in lands.
STRAY_QUANTILES = (0, 0.3, 0.55, 0.8, 1)
STRAY_KM = (0.1, 0.45, 0.95, 2.0, 5.0)


@dataclass(frozen=True)
class Places:
    """One row per place. Arrays named `*_cdf` hold cumulative shares along their rows."""

    x: np.ndarray
    y: np.ndarray
    x_spread: np.ndarray
    y_spread: np.ndarray
    stray_share: np.ndarray  # of check-ins that land far away
    accuracy_cdf: np.ndarray  # (places, 3)
    weekday_cdf: np.ndarray  # (places, 7)
    peak_cdf: np.ndarray  # (places, DAILY_PEAKS)
    peak_minute: np.ndarray  # (places, DAILY_PEAKS)
    peak_width: np.ndarray  # (places, DAILY_PEAKS)


@dataclass(frozen=True)
class Spells:
    """Stretches of time in which a place draws visitors. Overlaid, they make popularity drift.

    Each place has its whole life, some busy seasons within it, and a few one-day events.
    """

    place: np.ndarray
    share: np.ndarray  # of all check-ins
    first_week: np.ndarray
    weeks: np.ndarray
    weekday: np.ndarray  # an event's day, else ANY_WEEKDAY


def draw_places(rng: np.random.Generator, count: int, width: float, height: float) -> Places:
    """Scatter `count` places over `width` x `height` km."""
    peaks = (count, DAILY_PEAKS)
    busiest_minute = rng.uniform(0, DAY_MINUTES, (count, 1))
    return Places(
        x=rng.uniform(0, width, count),
        y=rng.uniform(0, height, count),
        x_spread=0.0085 + rng.lognormal(np.log(0.0105), 1.5, count),
        y_spread=rng.lognormal(np.log(0.0104), 0.06, count),
        stray_share=rng.beta(0.5, 3.7, count),
        accuracy_cdf=_draw_cdf(rng, 10 * ACCURACY_SHARES, count),
        weekday_cdf=_draw_weekday_cdf(rng, count),
        peak_cdf=_draw_cdf(rng, np.full(DAILY_PEAKS, 2.0), count),
        peak_minute=busiest_minute + rng.normal(0, 245, peaks),
        peak_width=rng.lognormal(np.log(155), 0.45, peaks),
    )


def draw_spells(rng: np.random.Generator, count: int) -> Spells:
    """Give each of `count` places its popularity and spread that over time."""
    opens, life = _draw_lives(rng, count)
    seasons = np.ceil(life * rng.uniform(0.02, 0.5, (count, SEASONS)))
    weeks = np.hstack([life, seasons, np.ones((count, EVENTS))]).astype(np.int64)
    weekday = np.full(weeks.shape, ANY_WEEKDAY)
    weekday[:, -EVENTS:] = rng.integers(0, 7, (count, EVENTS))

    size = np.interp(rng.random((count, 1)), SIZE_QUANTILES, SIZE_ROWS)
    rows = size * rng.dirichlet([3.0] + [0.25] * SEASONS + [0.08] * EVENTS, count)
    return Spells(
        place=np.repeat(np.arange(count), weeks.shape[1]),
        share=(rows / rows.sum()).ravel(),
        first_week=(opens + rng.integers(0, life - weeks + 1)).ravel(),
        weeks=weeks.ravel(),
        weekday=weekday.ravel(),
    )


def draw_accuracy(rng: np.random.Generator, places: Places, place: np.ndarray) -> np.ndarray:
    """Draw from three peaks, in shares that differ by place; the last peak has a long tail."""
    count = len(place)
    peak = _choose(rng, places.accuracy_cdf[place])
    noise = rng.laplace(0, 1, count)
    low = rng.gamma(1.5, 13, count) + 0.5
    tail = 80 + rng.exponential(200, count)
    high = np.where(rng.random(count) < 0.5, 165 + 7 * noise, tail)
    accuracy = np.choose(peak, [low, 65 + 6.5 * noise, high])
    return np.rint(accuracy).clip(1, MAX_ACCURACY).astype(np.int64)


def draw_positions(
    rng: np.random.Generator, places: Places, place: np.ndarray, accuracy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw x and y in km: tight and normal in y, heavy-tailed in x, now and then far astray."""
    count = len(place)
    scatter = np.interp(accuracy, SCATTER_ACCURACIES, SCATTER_FACTORS)
    x = places.x[place] + places.x_spread[place] * scatter * rng.standard_t(3, count)
    y = places.y[place] + places.y_spread[place] * rng.standard_normal(count)

    stray = np.flatnonzero(rng.random(count) < places.stray_share[place])
    distance = np.interp(rng.random(len(stray)), STRAY_QUANTILES, STRAY_KM)
    x[stray] += distance * rng.choice([-1, 1], len(stray))
    y[stray] += 0.008 * rng.standard_t(2, len(stray))
    return x, y


def draw_times(
    rng: np.random.Generator, places: Places, spells: Spells, spell: np.ndarray
) -> np.ndarray:
    """Draw minutes since the start: a week of the spell, then the place's weekday and hour."""
    place = spells.place[spell]
    week = spells.first_week[spell] + rng.integers(0, spells.weeks[spell])
    event_day = spells.weekday[spell]
    weekday = np.where(event_day == ANY_WEEKDAY, _choose(rng, places.weekday_cdf[place]), event_day)
    peak = _choose(rng, places.peak_cdf[place])
    minute = rng.normal(places.peak_minute[place, peak], places.peak_width[place, peak])
    time = (7 * week + weekday) * DAY_MINUTES + minute.astype(np.int64) % DAY_MINUTES
    return np.maximum(time, 1)


def _choose(rng: np.random.Generator, cdf: np.ndarray) -> np.ndarray:
    """Pick one column in each row of cumulative shares."""
    return (rng.random((len(cdf), 1)) > cdf[:, :-1]).sum(axis=1)


def _draw_lives(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the week each place opens and how many weeks it stays open, both (count, 1)."""
    shape = (count, 1)
    later = (rng.beta(1, 1.7, shape) * (WEEKS - 3)).astype(np.int64)
    opens = np.where(rng.random(shape) < 0.28, later, 0)
    closes = np.where(rng.random(shape) < 0.12, rng.integers(opens + 3, WEEKS + 1), WEEKS)
    return opens, closes - opens


def _draw_weekday_cdf(rng: np.random.Generator, count: int) -> np.ndarray:
    """Make each place busiest around some day of the week, as a bar is around the weekend."""
    from_busiest = 2 * np.pi * (np.arange(7) / 7 - rng.random((count, 1)))
    swing = rng.gamma(2.5, 0.28, (count, 1))
    busy = np.exp(swing * np.cos(from_busiest)) * rng.gamma(5, 1, (count, 7))
    return busy.cumsum(axis=1) / busy.sum(axis=1, keepdims=True)


def _draw_cdf(rng: np.random.Generator, concentration: np.ndarray, count: int) -> np.ndarray:
    return rng.dirichlet(concentration, count).cumsum(axis=1)
