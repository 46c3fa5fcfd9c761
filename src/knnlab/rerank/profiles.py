"""Statistics of each class in the training rows: position, histograms and rows over time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.rerank.context import Context
from knnlab.rerank.grid import TIME_BINS, Axis, Grid, class_centres
from knnlab.rerank.history import History

RECENT_WINDOWS = (3, 10, 30, 90, 200)  # in time bins, to either side
PRIOR_ROWS = 1.0  # each histogram starts with this many rows, spread like those of all classes
BLOCK_ROWS = 1 << 19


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
