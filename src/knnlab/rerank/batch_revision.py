"""Batch mode's last step, which corrects the scores by what the batch shows of each class.

Each class is assigned the batch's rows, weighted by its predicted share of them. A network compares
a row with those rows and with the training rows, for each of the row's best candidates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.rerank.batch_prior import Scored
from knnlab.rerank.candidates import Candidates, describe
from knnlab.rerank.context import Context
from knnlab.rerank.densities import MIN_ROWS, ClassRows, Densities, by_class_and_time, near
from knnlab.rerank.grid import Grid
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.scoring_network import Network, probabilities

REVISED = 10  # how many of a row's best candidates are revised
MIN_SHARE = 0.02
TIME_WIDTHS = (0.06, 0.35, 1.7, 7, 28, 110)  # in time bins
HALF_TRUST_ROWS = 20


@dataclass(frozen=True)
class Batch:
    """The rows predicted together. The arrays have a column for each of a row's best candidates."""

    grid: Grid
    centres: np.ndarray
    context: Context
    slots: np.ndarray  # their places among all its candidates
    codes: np.ndarray
    alone: np.ndarray  # the scores without the batch
    scores: np.ndarray  # the scores with its popularity
    own: np.ndarray  # where the row stands in `rows`, or -1
    rows: ClassRows

    @classmethod
    def gather(
        cls, grid: Grid, centres: np.ndarray, context: Context, rows: Scored, scores: np.ndarray
    ) -> Self:
        slots = np.argsort(-scores, axis=1, kind="stable")[:, :REVISED].astype(np.int8)
        codes, alone, scores = (
            np.take_along_axis(array, slots, 1) for array in (rows.codes, rows.scores, scores)
        )
        shares, width = probabilities(scores), slots.shape[1]
        cells = np.flatnonzero(shares > MIN_SHARE)
        moments = grid.moments(context.time)[cells // width]
        cells = cells[by_class_and_time(codes.take(cells), moments)]
        owners, own = codes.take(cells), np.full(shares.shape, -1, np.int32)
        own.put(cells, np.arange(len(cells), dtype=np.int32))
        points = grid.points_of(context, cells // width, centres, owners)
        shared = ClassRows.of(owners, points, shares.take(cells), len(centres))
        return cls(grid, centres, context, slots, codes, alone, scores, own, shared)

    def features(self, rows: slice, trained: np.ndarray) -> np.ndarray:
        """Add the batch's features to the `trained` ones, (features, rows, candidates).

        The last is the log of the class's other rows.
        """
        grid, context, codes = self.grid, self.context[rows], self.codes[rows]
        points = grid.points(context, self.centres, codes.clip(0))
        rates, densities = self.rows.features(
            grid, points, codes, TIME_WIDTHS, _densities(grid), self.own[rows]
        )
        shares = np.stack([probabilities(scores[rows]) for scores in (self.alone, self.scores)])
        return np.concatenate([trained, np.log(shares + 1e-6), densities, rates])

    def features_under(self, rows: slice, profiles: Profiles) -> np.ndarray:
        no_votes = Candidates(self.codes[rows], np.empty(0))
        return self.features(rows, describe(profiles, self.context[rows], no_votes).features)

    def revised(self, rows: slice, profiles: Profiles, reviser: Network) -> np.ndarray:
        """Return the corrected `scores`. A row with few others around it keeps most of its own."""
        features = self.features_under(rows, profiles)
        others = (np.exp(features[-1]) - 1.001 * MIN_ROWS).clip(0).sum(axis=1, keepdims=True)
        trust = others / (others + HALF_TRUST_ROWS) * (self.codes[rows] >= 0)
        return self.scores[rows] + trust * reviser.score(features)


def _densities(grid: Grid) -> list[Densities]:
    phases, attributes, position = grid.phase_columns, grid.attribute_columns, grid.position_columns
    close, of_day = near(position, 1.3), near(phases[:1], 0.08)
    return [
        Densities(near(phases, 0.08) + near(attributes, 0.05, 0.4) + close),
        Densities(near([0], 1.7) + close, given=near(attributes, 0.4)),
        Densities(near([0], 0.35, 7) + near(position, 1.3, 4), given=near(attributes, 0.05)),
        Densities(near([0], 1.7, 28) + close + near(phases[1:], 0.02, 0.08), given=of_day),
    ]
