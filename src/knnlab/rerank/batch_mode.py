"""Batch mode: estimate each class's current popularity from the rows predicted together.

A class's popularity is a prior from the training rows plus the rows of the batch that it is
predicted to get around that time. Predictions and popularity are re-estimated in turn (EM). With
no other rows only the prior is left, so a very small batch is scored almost as each row alone.

The last step corrects the scores by what the batch shows of each class. Each class is assigned the
batch's rows, weighted by its predicted share of them. A network compares a row with those rows and
with the training rows, for each of the row's best candidates.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from knnlab.rerank.candidates import Candidates, describe
from knnlab.rerank.densities import MIN_ROWS, ClassRows, Densities, by_class_and_time, near
from knnlab.rerank.grid import Grid
from knnlab.rerank.inputs import Context
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.scoring_network import Network, probabilities

WINDOWS = (1, 4, 12, 36, 108)  # in time bins, to either side
PASSES_PER_ROUND = 2
HALF_TRUST_ROWS = 200
# Even long after the training rows, the prior outweighs any single row of the batch.
TRUST_BOUNDS = [(-12.0, -3.0)] * len(WINDOWS) + [(0.0, 0.5)]
NEGLIGIBLE = 0.002
BLOCK_ROWS = 1 << 17
# For the last step:
REVISED = 10  # how many of a row's best candidates are revised
MIN_SHARE = 0.02
TIME_WIDTHS = (0.06, 0.35, 1.7, 7, 28, 110)  # in time bins
HALF_REVISED_ROWS = 20


class Scored(NamedTuple):
    """Candidates' scores before batch mode. The first three arrays are (rows, candidates)."""

    codes: np.ndarray  # -1 where there is no candidate
    scores: np.ndarray
    prior: np.ndarray  # the popularity that the scores assume, as shares of the candidates
    bins: np.ndarray  # (rows,): time bins
    staleness: np.ndarray  # (rows,): grows with the time since the training rows

    @classmethod
    def empty(cls, rows: int, candidates: int) -> "Scored":
        codes, scores, prior = (np.empty((rows, candidates), kind) for kind in ("i4", "f4", "f4"))
        return cls(codes, scores, prior, np.empty(rows, np.int32), np.empty(rows, np.float32))

    def take(self, rows: np.ndarray | slice) -> "Scored":
        return Scored(*(array[rows] for array in self))


@dataclass(frozen=True)
class BatchPrior:
    """The expected number of a batch's rows in each class, accumulated over time bins."""

    first_bin: int
    timeline: np.ndarray  # float32 (classes, bins + 1): expected rows before each time bin

    @classmethod
    def gather(cls, codes: np.ndarray, bins: np.ndarray, scores: np.ndarray) -> Self:
        first_bin = int(bins.min())
        timeline = np.zeros((codes.max() + 1, bins.max() - first_bin + 2), np.float32)
        for start in range(0, len(codes), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            shares = _shares(scores[block])
            cells = codes[block] * np.intp(timeline.shape[1]) + (bins[block, None] - first_bin + 1)
            np.add.at(timeline.reshape(-1), cells[shares > 0], shares[shares > 0])
        return cls(first_bin, np.cumsum(timeline, axis=1, out=timeline))

    def counts(self, codes: np.ndarray, bins: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Count each candidate's other rows near in time; shape (windows, rows, candidates).

        `scores` are those that were gathered for these rows.
        """
        size, own = self.timeline.shape[1], _shares(scores)
        now, starts = bins[:, None] - self.first_bin, codes.clip(0) * np.intp(size)
        counts = np.empty((len(WINDOWS), *codes.shape), np.float32)
        for count, window in zip(counts, WINDOWS, strict=True):
            low, high = np.maximum(now - window, 0), np.minimum(now + window + 1, size - 1)
            count[...] = self.timeline.take(starts + high) - self.timeline.take(starts + low) - own
        return np.maximum(counts, 0) * (codes >= 0)


def batch_counts(codes: np.ndarray, bins: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return `BatchPrior.counts` for all the rows of one batch."""
    return BatchPrior.gather(codes, bins, scores).counts(codes, bins, scores)


def revise(rows: Scored, counts: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Return the scores with the prior popularity replaced by the updated one.

    `trust` holds the log weight of a row in each window, and last its growth with staleness.
    """
    return _with_evidence(rows, _evidence(rows, counts, trust).sum(axis=0))


def fit_trust(batches: list[Scored], right: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the `trust` under which backtested batches best predict their true classes.

    Also return each batch's scores after one round of batch mode.
    """
    rows = Scored(*map(np.concatenate, zip(*batches, strict=True)))
    trust = np.append(-3 - np.log(WINDOWS), 0)
    scores = [batch.scores for batch in batches]
    for _ in range(PASSES_PER_ROUND):
        counts = [
            batch_counts(batch.codes, batch.bins, latest)
            for batch, latest in zip(batches, scores, strict=True)
        ]
        trust = minimize(
            cross_entropy,
            trust,
            args=(rows, np.concatenate(counts, axis=1), right),
            method="L-BFGS-B",
            jac=True,
            bounds=TRUST_BOUNDS,
            options={"maxfun": 12},
        ).x
        scores = [revise(batch, count, trust) for batch, count in zip(batches, counts, strict=True)]
    return trust, scores


def cross_entropy(
    trust: np.ndarray, rows: Scored, counts: np.ndarray, right: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the summed loss of the revised scores, and its gradient in `trust`."""
    parts = _evidence(rows, counts, trust)
    evidence = parts.sum(axis=0)
    scores = _with_evidence(rows, evidence)
    loss = np.log1p(np.exp(scores, dtype=float).sum(axis=1)).sum() - scores[right].sum(dtype=float)
    error = probabilities(scores) - right
    shared = error.sum(axis=1) / (1 + evidence.sum(axis=1))
    gradients = np.einsum("wrc,rc->wr", parts, error / (rows.prior + evidence) - shared[:, None])
    gradient = np.append(gradients.sum(axis=1), gradients.sum(axis=0) @ rows.staleness)
    return loss, gradient.astype(float)


def _evidence(rows: Scored, counts: np.ndarray, trust: np.ndarray) -> np.ndarray:
    weights = np.exp(trust[:-1, None] + trust[-1] * rows.staleness).astype(counts.dtype)
    # `trust` is fitted on full batches, where the errors of single predictions cancel. A thin batch
    # is trusted less.
    others = counts[-1].sum(axis=1)
    return counts * (weights * others / (others + HALF_TRUST_ROWS))[:, :, None]


def _with_evidence(rows: Scored, evidence: np.ndarray) -> np.ndarray:
    gain = (1 + evidence / rows.prior) / (1 + evidence.sum(axis=1, keepdims=True))
    return rows.scores + np.log(gain)


def _shares(scores: np.ndarray) -> np.ndarray:
    shares = probabilities(scores)
    return shares * (shares > NEGLIGIBLE)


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
        trust = others / (others + HALF_REVISED_ROWS) * (self.codes[rows] >= 0)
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
