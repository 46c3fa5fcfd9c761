"""Statistics of each class in the training rows: position, histograms and rows over time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel
from knnlab.rerank.densities import ClassRows, Densities, by_class_and_time, near
from knnlab.rerank.grid import TIME_BINS, Axis, Grid, class_centres
from knnlab.rerank.inputs import Context

RECENT_WINDOWS = (3, 10, 30, 90, 200)  # in time bins, to either side
PRIOR_ROWS = 1.0  # each histogram starts with this many rows, spread like those of all classes
BLOCK_ROWS = 1 << 19
# For `History`:
TIME_WIDTHS = (6, 24, 120, 340)  # in time bins
BURST_POWER = 0.5  # n rows of a class in one time bin count as n ** (1 - this)
TAIL = 3.0  # the degrees of freedom of a class's position, a Student's t
SCALE_PRIOR_ROWS, PRIOR_SCALE = 4.0, 1.3


@dataclass(frozen=True)
class History:
    """Compares a row with each class's training rows themselves, not with histograms."""

    rows: ClassRows
    shapes: np.ndarray  # float32 (position columns, 2, classes): centre and scale

    @classmethod
    def fit(cls, grid: Grid, codes: np.ndarray, context: Context, centres: np.ndarray) -> Self:
        order = by_class_and_time(codes, grid.moments(context.time))
        codes = codes[order]
        points = grid.points_of(context, order, centres, codes)
        rows = ClassRows.of(codes, points, _burst_weights(codes, points[0]), len(centres))
        shapes = np.empty((len(grid.spread), 2, len(centres)), np.float32)
        for column, (centre, scale) in zip(grid.position_columns, shapes, strict=True):
            _fit_student(frozen(rows.starts), frozen(points[column]), centre, scale)
        return cls(rows, shapes)

    def features(
        self, grid: Grid, points: np.ndarray, codes: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return how well each row suits the classes `codes`, and how busy they were lately."""
        rates, densities = self.rows.features(grid, points, codes, TIME_WIDTHS, _densities(grid))
        suits = list(densities)
        for column, shape in zip(grid.position_columns, self.shapes, strict=True):
            centre, scale = shape.take(codes, axis=1)
            offset, log_scale = (points[column] - centre) / scale, np.log(scale)
            log_density = -log_scale - (TAIL + 1) / 2 * np.log1p(offset**2 / TAIL)
            suits += [log_density, np.arcsinh(offset), log_scale]
        return suits, list(rates)


def _densities(grid: Grid) -> list[Densities]:
    phases, attributes, position = grid.phase_columns, grid.attribute_columns, grid.position_columns
    # Few distinct kernels, since each is computed once for all its uses.
    values, close, around = near(attributes, 0.05, 0.4), near(position, 1), near(position, 1, 3)
    return [
        Densities(near(phases, 0.03, 0.09, 0.25) + values + close, given=near([0], 120)),
        Densities(around, given=near(attributes, 0.4)),
        Densities(around, given=near(attributes, 0.05)),
        Densities(close + values, given=near(phases[:1], 0.09)),
        Densities(near(phases, 0.09) + values + near([0], 24), given=close),
    ]


def _burst_weights(codes: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Weigh down the rows of a crowded day, which says little of a class's other days."""
    bins = moments.astype(np.int16)
    changes = np.flatnonzero((codes[1:] != codes[:-1]) | (bins[1:] != bins[:-1])) + 1
    sizes = np.diff(changes, prepend=0, append=len(codes))
    return np.repeat(sizes.astype(np.float32) ** -BURST_POWER, sizes)


@kernel
def _fit_student(
    starts: np.ndarray, values: np.ndarray, centres: np.ndarray, scales: np.ndarray
) -> None:
    """Write each class's centre and scale, found by reweighted least squares."""
    for code in range(len(centres)):
        own, centre, variance = values[starts[code] : starts[code + 1]], 0.0, PRIOR_SCALE**2
        for _ in range(6):
            total, shift, squares = 1e-9, 0.0, SCALE_PRIOR_ROWS * PRIOR_SCALE**2
            for value in own:
                offset = value - centre
                weight = (TAIL + 1) * variance / (TAIL * variance + offset * offset)
                total += weight
                shift += weight * offset
                squares += weight * offset * offset
            centre, variance = centre + shift / total, squares / (len(own) + SCALE_PRIOR_ROWS)
        # A centre that rests on few rows is itself uncertain.
        centres[code], scales[code] = centre, np.sqrt(variance * (1 + 1 / max(len(own), 1)))


@dataclass(frozen=True)
class Profiles:
    """Per-class statistics of the rows up to some moment."""

    grid: Grid
    centres: np.ndarray  # float64 (classes, d)
    traits: np.ndarray  # float32 (2 + d, classes): first and last moment, and spreads
    timeline: np.ndarray  # int32 (classes, bins + 1): rows before each time bin
    lifts: tuple[np.ndarray, ...]  # float16 (classes, bins, widths) for each axis
    history: History | None  # models up to format 2 have none

    @classmethod
    def fit(cls, grid: Grid, codes: np.ndarray, context: Context, n_classes: int) -> Self:
        centres = class_centres(codes, context.position, n_classes)
        bins = int(grid.time_bins(context.time.max())) + 1
        timeline = np.zeros((n_classes, bins + 1), np.int32)
        counts = [np.zeros((n_classes, axis.bins), np.int32) for axis in grid.axes]
        traits = np.zeros((2 + len(grid.spread), n_classes))
        traits[0] = TIME_BINS
        for start in range(0, len(codes), BLOCK_ROWS):
            block, owners = context[start : start + BLOCK_ROWS], codes[start : start + BLOCK_ROWS]
            moments = grid.time_bins(block.time)
            _count(timeline, owners, moments.astype(np.intp) + 1)
            np.minimum.at(traits[0], owners, moments)
            np.maximum.at(traits[1], owners, moments)
            for axis, table in enumerate(counts):
                _count(table, owners, grid.bins(axis, block, centres, owners[:, None])[:, 0])
            for column, total in enumerate(traits[2:]):
                offsets = grid.offsets(block, centres, owners[:, None], column)[:, 0]
                total += np.bincount(owners, np.abs(offsets), n_classes)
        np.cumsum(timeline, axis=1, out=timeline)
        traits[2:] = (traits[2:] + 2) / (timeline[:, -1] + 2)
        lifts = tuple(_lift(table, axis) for table, axis in zip(counts, grid.axes, strict=True))
        history = History.fit(grid, codes, context, centres)
        return cls(grid, centres, traits.astype(np.float32), timeline, lifts, history)

    def fit_features(self, context: Context, codes: np.ndarray) -> list[np.ndarray]:
        """Return how well each row suits the classes `codes`, in arrays that broadcast to it."""
        features: list[np.ndarray] = []
        for axis, table in enumerate(self.lifts):
            bins = self.grid.bins(axis, context, self.centres, codes)
            cells = codes * np.intp(table.shape[1]) + bins
            lifts = table.reshape(-1, table.shape[2]).take(cells, axis=0)
            features.extend(np.moveaxis(lifts, 2, 0))
        for column, spread in enumerate(self.traits[2:]):
            offsets = self.grid.offsets(context, self.centres, codes, column)
            features += [np.abs(offsets), spread.take(codes)]
        first = len(self.grid.periods)
        for axis in range(first, first + len(self.grid.edges)):
            features.append(self.grid.bins(axis, context, self.centres, codes))
        return features

    def popularity_features(self, moments: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
        """Return the recent row counts of the classes `codes`, at the time nearest to `moments`.

        The first is the log of the class's rows, the second the log of its recent rate, and the
        last grows with the time from the rows to the moment.
        """
        bins = self.timeline.shape[1] - 1
        now = moments[:, None].clip(0, bins - 1).astype(np.intp)
        starts = codes * np.intp(bins + 1)
        rates = []
        for window in RECENT_WINDOWS:
            low, high = np.maximum(now - window, 0), np.minimum(now + window + 1, bins)
            rows = self.timeline.take(starts + high) - self.timeline.take(starts + low)
            rates.append(np.log((rows + 0.5) / (high - low), dtype=np.float32))
        size = np.log1p(self.timeline.take(starts + bins), dtype=np.float32)
        first, last = self.traits[0].take(codes), self.traits[1].take(codes)
        at = now.astype(np.float32)
        return [
            size,
            rates.pop(3),
            *rates,
            np.arcsinh(at - first),
            np.arcsinh(np.maximum(at - last, 0)),
            np.log1p(np.abs(moments[:, None] - now) / 3),
        ]


def _count(table: np.ndarray, codes: np.ndarray, bins: np.ndarray) -> None:
    np.add.at(table.reshape(-1), codes * np.intp(table.shape[1]) + bins, np.int32(1))


def _lift(counts: np.ndarray, axis: Axis) -> np.ndarray:
    """Return the log of each class's smoothed density over that of all classes."""
    lifts = np.empty((*counts.shape, len(axis.widths)), np.float16)
    sizes = counts.sum(axis=1, keepdims=True).astype(np.float32)
    for index, smoother in enumerate(axis.smoothers()):
        smooth = counts.astype(np.float32) @ smoother
        overall = smooth.sum(axis=0) + 1
        smooth *= overall.sum() / overall
        lifts[:, :, index] = np.log((smooth + PRIOR_ROWS) / (sizes + PRIOR_ROWS))
    return lifts
