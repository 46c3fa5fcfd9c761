"""Features that compare a row with each class's training rows themselves, not with histograms."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel
from knnlab.rerank.context import Context
from knnlab.rerank.densities import ClassRows, Densities, by_class_and_time, near
from knnlab.rerank.grid import Grid

TIME_WIDTHS = (6, 24, 120, 340)  # in time bins
BURST_POWER = 0.5  # n rows of a class in one time bin count as n ** (1 - this)
TAIL = 3.0  # the degrees of freedom of a class's position, a Student's t
PRIOR_ROWS, PRIOR_SCALE = 4.0, 1.3


@dataclass(frozen=True)
class History:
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
            total, shift, squares = 1e-9, 0.0, PRIOR_ROWS * PRIOR_SCALE**2
            for value in own:
                offset = value - centre
                weight = (TAIL + 1) * variance / (TAIL * variance + offset * offset)
                total += weight
                shift += weight * offset
                squares += weight * offset * offset
            centre, variance = centre + shift / total, squares / (len(own) + PRIOR_ROWS)
        # A centre that rests on few rows is itself uncertain.
        centres[code], scales[code] = centre, np.sqrt(variance * (1 + 1 / max(len(own), 1)))
