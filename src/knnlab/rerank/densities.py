"""Kernel densities over each class's rows: how many of them resemble a row, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine
from knnlab.neighbors.kernels.lanes import float_total, full, load, magnitude, smaller, store
from knnlab.neighbors.kernels.layout import aligned
from knnlab.rerank.grid import TIME_BINS, Grid

WINDOW_ROWS = 128  # only so many of a class's rows count, the nearest in time
PRIOR_ROWS, PRIOR_SHARE = 1.5, 0.03
MIN_ROWS = 0.1
_LANES = 16
_RESET, _WEIGH, _SUM = range(3)


class Near(NamedTuple):
    """A kernel on one column of `Grid.points`."""

    column: int
    width: float


class Densities(NamedTuple):
    """Asks for the share of rows near under each of `kernels`, among those near under `given`."""

    kernels: Sequence[Near]
    given: Sequence[Near] = ()


def near(columns: Sequence[int], *widths: float) -> list[Near]:
    return [Near(column, width) for column in columns for width in widths]


def by_class_and_time(codes: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return np.argsort(codes * (4.0 * TIME_BINS) + moments)


@dataclass(frozen=True)
class ClassRows:
    """Weighted rows, in the order of `by_class_and_time`."""

    starts: np.ndarray  # int64 (classes + 1,)
    points: np.ndarray  # float32 (columns, rows); see `Grid.points`
    weights: np.ndarray  # float32 (rows,)

    @classmethod
    def of(cls, codes: np.ndarray, points: np.ndarray, weights: np.ndarray, classes: int) -> Self:
        starts = np.searchsorted(codes, np.arange(classes + 1, dtype=codes.dtype))
        return cls(starts, points, weights)

    def features(
        self,
        grid: Grid,
        points: np.ndarray,
        codes: np.ndarray,
        time_widths: Sequence[float],
        densities: Sequence[Densities],
        own: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the logs of the rows within each time width, and of the densities.

        `codes` has shape (rows, candidates), as has each column of `points` and each feature.
        `own` says where a row itself stands among its candidates' rows, to leave it out.
        """
        groups = [Densities(near([0], *time_widths))]
        groups += [Densities([Near(0, np.inf), *kernels], given) for kernels, given in densities]
        distinct = list(dict.fromkeys(each for group in groups for each in chain(*group)))
        bells = [(at, 1 / width, 1 if at in grid.phase_columns else 1e30) for at, width in distinct]
        steps = [
            (action, distinct.index(each))
            for kernels, given in groups
            for action, some in ((_RESET, distinct[:1]), (_WEIGH, given), (_SUM, kernels))
            for each in some
        ]
        sizes = [len(kernels) for kernels, _ in groups]
        sums = np.zeros((*codes.shape, sum(sizes)), np.float32)
        _sum_kernels(
            *map(frozen, (self.starts, *self._padded_to_window(), points, codes)),
            frozen(np.full(codes.shape, -1) if own is None else own, np.int32),
            np.argsort(codes, axis=None),  # so that a class's rows stay in the fastest cache
            np.array(bells, np.float32),
            np.array(steps),
            aligned((len(bells) + 2, WINDOW_ROWS), np.float32),
            sums,
        )
        rates, *parts = np.split(np.moveaxis(sums, 2, 0).copy(), np.cumsum(sizes)[:-1])
        shares = [(part[1:] + PRIOR_ROWS * PRIOR_SHARE) / (part[0] + PRIOR_ROWS) for part in parts]
        return np.log(rates + MIN_ROWS), np.log(np.concatenate(shares))

    def _padded_to_window(self) -> tuple[np.ndarray, np.ndarray]:
        if (spare := WINDOW_ROWS - len(self.weights)) <= 0:
            return self.points, self.weights
        return np.pad(self.points, [(0, 0), (0, spare)]), np.pad(self.weights, (0, spare))


@kernel
def _sum_kernels(
    starts: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    codes: np.ndarray,
    own: np.ndarray,
    by_class: np.ndarray,
    bells: np.ndarray,
    steps: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums`. `scratch` has a line for each of the `bells`, the weights and the shares."""
    counted = scratch[len(bells)]
    for cell in by_class:
        row, slot = divmod(cell, codes.shape[1])
        code = codes[row, slot]
        if code < 0:
            continue
        first, last = starts[code], starts[code + 1]
        now = last  # most queries are later than all the rows, and need no search
        if first < last and queries[0, row, slot] <= points[0, last - 1]:
            now = first + np.searchsorted(points[0, first:last], queries[0, row, slot])
        low = max(first, min(now - WINDOW_ROWS // 2, last - WINDOW_ROWS))
        high, itself = min(last, low + WINDOW_ROWS), own[row, slot]
        # Whole vectors are read, so the window takes in rows that weigh nothing.
        size = -((low - high) // _LANES) * _LANES
        begin = min(low, len(weights) - size)
        window = weights[begin : begin + size]
        for i in range(len(window)):
            at = begin + i
            counted[i] = window[i] * np.float32((low <= at) & (at < high) & (at != itself))
        for line in range(len(bells)):
            column, scale, period = int(bells[line, 0]), bells[line, 1], bells[line, 2]
            centre, origin = queries[column, row, slot], column * len(weights) + begin
            for i in range(0, size, _LANES):
                heights = _bell(load(points, origin + i, _LANES) - centre, scale, period)
                store(scratch, line * WINDOW_ROWS + i, heights)
        _take_steps(steps, scratch, size, sums[row, slot])


@subroutine
def _bell(differences: Any, scale: np.float32, period: np.float32) -> Any:
    """A kernel with heavy tails, and no exponential to compute."""
    apart, one = magnitude(differences), full(np.float32(1), _LANES)
    distances = smaller(apart, full(period, _LANES) - apart) * scale
    root = one + distances * distances
    return one / (root * root)


@subroutine
def _take_steps(steps: np.ndarray, scratch: np.ndarray, size: int, sums: np.ndarray) -> None:
    """Each step resets the rows' shares, weighs them by a kernel, or adds them up under one."""
    weights, changed = (len(scratch) - 2) * WINDOW_ROWS, (len(scratch) - 1) * WINDOW_ROWS
    shares, done = weights, 0
    for step in range(len(steps)):
        action, heights = steps[step, 0], steps[step, 1] * WINDOW_ROWS
        if action == _RESET:
            shares = weights
        elif action == _WEIGH:
            for i in range(0, size, _LANES):
                product = load(scratch, shares + i, _LANES) * load(scratch, heights + i, _LANES)
                store(scratch, changed + i, product)
            shares = changed
        else:
            total = full(np.float32(0), _LANES)
            for i in range(0, size, _LANES):
                total = total + load(scratch, shares + i, _LANES) * load(
                    scratch, heights + i, _LANES
                )
            sums[done] = float_total(total)
            done += 1
