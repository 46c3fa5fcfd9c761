"""Single check-ins at simulated places: their accuracy, position and time."""

import numpy as np

from knnlab.data.simulate.places import ANY_WEEKDAY, DAY_MINUTES, Places, Spells

MAX_ACCURACY = 1033
# Positions scatter least around the middle peak of `accuracy`, and most at its largest values.
SCATTER_ACCURACIES = (44, 45, 84, 85, 200, 1000)
SCATTER_FACTORS = (1.55, 0.85, 0.85, 1.3, 1.35, 3.2)
# The quantile function of the distance in km at which a stray check-in lands.
STRAY_QUANTILES = (0, 0.3, 0.55, 0.8, 1)
STRAY_KM = (0.1, 0.45, 0.95, 2.0, 5.0)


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
