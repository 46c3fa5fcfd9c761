"""The bins and scales of time, attributes and position, on which a row is compared with a class."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from knnlab.rerank.inputs import Context

TIME_BINS = 512
PHASE_BINS = 168
ATTRIBUTE_BINS = 32
OFFSET_BINS = 64
OFFSET_REACH = 6.0  # asinh of 200 typical offsets
YEAR = 365.0
SAMPLE_ROWS = 500_000
BLOCK_ROWS = 1 << 16
# For `clock_shifts`:
HARMONICS = (1, 2, 3)
PASSES = 3  # a class's own rhythm takes up some of the shift, less on each pass
SMOOTHING = 50.0  # in bins, at one row a bin; it narrows with the root of the rows
TYPICAL_SHIFT = 0.3  # in radians, about an hour of a day


class Axis(NamedTuple):
    """One quantity of which each class has a histogram, smoothed at several widths (in bins)."""

    bins: int
    widths: tuple[float, ...]
    cyclic: bool = False

    def smoothers(self) -> np.ndarray:
        """Return matrices, shape (widths, bins, bins), that spread each bin over those near it."""
        mode = "wrap" if self.cyclic else "reflect"
        unit = np.eye(self.bins, dtype=np.float32)
        return np.stack([gaussian_filter1d(unit, width, mode=mode) for width in self.widths])


@dataclass(frozen=True)
class Grid:
    """Learned from the training rows, and shared by all classes."""

    span: np.ndarray  # (2,): the first and last training time
    periods: np.ndarray  # (periods,), the shortest first
    edges: np.ndarray  # (attributes, ATTRIBUTE_BINS - 1): quantiles
    spread: np.ndarray  # (position columns,): the typical offset from a class's centre
    clock: np.ndarray  # (TIME_BINS,): how late the rhythms run, in days

    @classmethod
    def fit(cls, codes: np.ndarray, context: Context, periods: tuple[float, ...]) -> Self:
        stride = len(codes) // SAMPLE_ROWS + 1
        levels = np.arange(1, ATTRIBUTE_BINS) / ATTRIBUTE_BINS
        edges = [np.quantile(column, levels) for column in context.attributes[::stride].T]
        rows = np.flatnonzero(codes % stride == 0)
        position = context.position[rows]
        centres = class_centres(codes[rows], position, codes.max() + 1)
        offsets = np.abs(position - centres[codes[rows]])
        grid = cls(
            np.array([context.time.min(), context.time.max()], np.float64),
            np.sort(np.array(periods, np.float64)),
            np.reshape(edges, (-1, len(levels))),
            np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in offsets.T]),
            np.zeros(TIME_BINS),
        )
        if periods and np.ptp(grid.span):
            time, day = context.time[rows], grid.periods[0]
            bins = grid.time_bins(time).astype(np.intp)
            grid.clock[:] = day * clock_shifts(codes[rows], time / day, bins, TIME_BINS)
        return grid

    @property
    def axes(self) -> list[Axis]:
        return (
            [Axis(PHASE_BINS, (1.5, 4.5, 12.0), cyclic=True)] * len(self.periods)
            + [Axis(ATTRIBUTE_BINS, (1.0, 3.5))] * len(self.edges)
            + [Axis(OFFSET_BINS, (1.0, 3.0))] * len(self.spread)
        )

    def time_bins(self, time: np.ndarray) -> np.ndarray:
        """Return times in bins: the training rows lie between 0 and TIME_BINS."""
        return (time - self.span[0]) / (self.span[1] - self.span[0]) * (TIME_BINS - 1e-6)

    def moments(self, time: np.ndarray) -> np.ndarray:
        """Return `time_bins`, clipped to one training span before and after the training rows."""
        return self.time_bins(time).clip(-TIME_BINS, 2 * TIME_BINS)

    def clock_time(self, time: np.ndarray) -> np.ndarray:
        """Return the times corrected by `clock`.

        A time after the training rows takes the shift of the same date in an earlier year, or the
        last shift if the training rows do not include that date.
        """
        first, last = self.span
        earlier = time - YEAR * np.ceil((time - last).clip(0) / YEAR)
        known = np.where(earlier < first, time, earlier).clip(first, last)
        return time - self.clock[self.time_bins(known).astype(np.intp)]

    @property
    def phase_columns(self) -> range:
        return range(1, 1 + len(self.periods))

    @property
    def attribute_columns(self) -> range:
        return range(self.phase_columns.stop, self.phase_columns.stop + len(self.edges))

    @property
    def position_columns(self) -> range:
        return range(self.attribute_columns.stop, self.attribute_columns.stop + len(self.spread))

    def points(self, context: Context, centres: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return each row's coordinates relative to the classes `codes`: (columns, rows, n).

        The columns are the moment, the phases, the attributes in standard deviations, and the
        position in typical offsets from the class's centre.
        """
        low, middle, high = self.edges[:, np.array([1, 3, 5]) * ATTRIBUTE_BINS // 6 - 1].T
        deviations = np.where(high > low, (high - low) / 2, 1)
        columns = [
            self.moments(context.time)[:, None],
            *(self.clock_time(context.time)[:, None] / self.periods % 1).T[:, :, None],
            *((context.attributes - middle) / deviations).T[:, :, None],
            *(self._differences(context, centres, codes, at) for at in range(len(self.spread))),
        ]
        points = np.empty((len(columns), *codes.shape), np.float32)
        for target, column in zip(points, columns, strict=True):
            target[...] = column.clip(-1e6, 1e6)
        return points

    def points_of(
        self, context: Context, rows: np.ndarray, centres: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """Return the `points` of these rows, each relative to one class: (columns, rows)."""
        points = np.empty((self.position_columns.stop, len(rows)), np.float32)
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            seen = self.points(context[rows[block]], centres, codes[block, None])
            points[:, block] = seen[:, :, 0]
        return points

    def _differences(
        self, context: Context, centres: np.ndarray, codes: np.ndarray, column: int
    ) -> np.ndarray:
        differences = context.position[:, [column]] - centres[:, column].take(codes)
        return np.clip(differences / self.spread[column], -1e6, 1e6).astype(np.float32)

    def offsets(
        self, context: Context, centres: np.ndarray, codes: np.ndarray, column: int
    ) -> np.ndarray:
        """Return the arcsinh of each row's offset from the centres of `codes`, shape (rows, n)."""
        return np.arcsinh(self._differences(context, centres, codes, column))

    def bins(
        self, axis: int, context: Context, centres: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """Return the rows' bins on an axis, in a shape that broadcasts to `codes`: (rows, n)."""
        if axis < len(self.periods):
            phase = self.clock_time(context.time)[:, None] / self.periods[axis] % 1
            return (phase * PHASE_BINS).astype(np.intp).clip(0, PHASE_BINS - 1)
        column = axis - len(self.periods)
        if column < len(self.edges):
            # A common value is itself an edge, and processors differ in a logarithm's last digit.
            edges = self.edges[column] + np.abs(self.edges[column]) * 1e-14
            return np.searchsorted(edges, context.attributes[:, [column]])
        offsets = self.offsets(context, centres, codes, column - len(self.edges))
        places = (offsets / OFFSET_REACH + 1) * (OFFSET_BINS / 2)
        return places.astype(np.intp).clip(0, OFFSET_BINS - 1)


def class_centres(codes: np.ndarray, position: np.ndarray, n_classes: int) -> np.ndarray:
    """Return each class's median position, shape (classes, d); 0 for an absent class."""
    centres = np.zeros((n_classes, position.shape[1]))
    for column, values in enumerate(position.T):
        medians = pd.Series(values).groupby(codes).median()
        centres[medians.index, column] = medians
    return centres


def clock_shifts(codes: np.ndarray, turns: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
    """Return how late all classes' rhythm runs in each of `size` time bins, as in summer time.

    `turns` are the rows' times divided by the rhythm's period, and the result is in that unit too.
    Each row is compared with the other rows of its class.
    """
    others = np.bincount(codes)[codes] + 4.0  # a small class's rhythm is mostly chance
    width, shifts = SMOOTHING / np.sqrt(len(codes) / size), np.zeros(size)
    for _ in range(PASSES):
        angles = (2 * np.pi * ((turns - shifts[bins]) % 1)).astype(np.float32)
        late, information = np.zeros((2, len(codes)))
        for harmonic in HARMONICS:
            sine, cosine = np.sin(harmonic * angles), np.cos(harmonic * angles)
            up, across = ((np.bincount(codes, own)[codes] - own) / others for own in (sine, cosine))
            late += harmonic * (sine * across - cosine * up)
            information += harmonic**2 * (sine * up + cosine * across)
        late, information, variance = (
            gaussian_filter1d(np.bincount(bins, values, size), width)
            for values in (late, information, late**2 / (2 * np.sqrt(np.pi) * width))
        )
        # The estimate is late / information. It shrinks where there is too little rhythm to tell.
        sure, doubt = (information - 2 * np.sqrt(variance)).clip(0), variance / TYPICAL_SHIFT**2
        shifts += late * sure / (information**2 + doubt + 1e-6) / (2 * np.pi)
    return shifts
