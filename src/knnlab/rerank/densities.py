"""Kernel densities over each class's rows: how many of them resemble a row, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from knnlab.neighbors.compiled import frozen, subroutine, summing_kernel
from knnlab.rerank.grid import TIME_BINS, Grid

WINDOW_ROWS = 192  # of a class, the nearest in time, so that a large class costs no more
PRIOR_ROWS, PRIOR_SHARE = 1.5, 0.03
MIN_ROWS = 0.1
_LANES = 32
_RESET, _WEIGH, _SUM = range(3)


class Near(NamedTuple):
    """A kernel on one column of `Grid.points`."""

    column: int
    width: float


class Densities(NamedTuple):
    """For each of `kernels`, the share of rows that are near, among those near in all `given`."""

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
        steps = [
            (action, column, 1 / width, 1 if column in grid.phase_columns else 1e30)
            for kernels, given in groups
            for action, each in ((_RESET, [Near(0, 1)]), (_WEIGH, given), (_SUM, kernels))
            for column, width in each
        ]
        sizes = [len(kernels) for kernels, _ in groups]
        sums = np.zeros((sum(sizes), *codes.shape), np.float32)
        _sum_kernels(
            *map(frozen, (self.starts, self.points, self.weights, points, codes)),
            frozen(np.full(codes.shape, -1) if own is None else own, np.int32),
            np.array(steps, np.float32),
            np.empty(WINDOW_ROWS, np.float32),
            sums,
        )
        rates, *parts = np.split(sums, np.cumsum(sizes)[:-1])
        shares = [(part[1:] + PRIOR_ROWS * PRIOR_SHARE) / (part[0] + PRIOR_ROWS) for part in parts]
        return np.log(rates + MIN_ROWS), np.log(np.concatenate(shares))


@summing_kernel
def _sum_kernels(
    starts: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    codes: np.ndarray,
    own: np.ndarray,
    steps: np.ndarray,
    shares: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each step resets the rows' `shares`, weighs them by a kernel, or adds them up under one."""
    for row, slot in np.ndindex(codes.shape):
        code = codes[row, slot]
        if code < 0:
            continue
        first, last = starts[code], starts[code + 1]
        now = first + np.searchsorted(points[0, first:last], queries[0, row, slot])
        low = max(first, min(now - WINDOW_ROWS // 2, last - WINDOW_ROWS))
        size, itself, done = min(last - low, WINDOW_ROWS), own[row, slot] - low, 0
        # Whole vectors are faster, so the window runs on into rows that weigh nothing.
        high = min(low + -(-size // _LANES) * _LANES, len(weights))
        for step in steps:
            action, column, scale, period = step[0], int(step[1]), step[2], step[3]
            values, centre = points[column, low:high], queries[column, row, slot]
            if action == _RESET:
                window = weights[low:high]
                for i in range(len(window)):
                    shares[i] = window[i] * np.float32((i < size) & (i != itself))
            elif action == _WEIGH:
                for i in range(len(values)):
                    shares[i] *= _bell(values[i] - centre, scale, period)
            else:
                total = np.float32(0)
                for i in range(len(values)):
                    total += shares[i] * _bell(values[i] - centre, scale, period)
                sums[done, row, slot] = total
                done += 1


@subroutine
def _bell(difference: np.float32, scale: np.float32, period: np.float32) -> np.float32:
    """A kernel with heavy tails, and no exponential to compute."""
    distance = min(abs(difference), period - abs(difference)) * scale
    root = np.float32(1) + distance * distance
    return np.float32(1) / (root * root)
