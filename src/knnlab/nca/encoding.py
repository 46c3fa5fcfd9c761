"""The inputs of the trees and of the networks, made from `Columns.read`'s matrix."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel

QUANTILES = 256
MAX_LEARNING_ROWS = 100_000  # the space is learned from a sample; every row votes
MAX_BINS, MAX_BIN_INPUTS = 8, 512  # for one column, and for all
VECTOR_VARIANCE = 16  # a longer vector varies as much in all as this many numbers do
MAX_INDICATORS = 32  # a column's most frequent levels get an input each
MIN_AVERAGED_LEVELS = 13  # a column of this many levels also gets each level's mean target
MAX_AVERAGED_TARGETS = 8
PRIOR_ROWS = 5  # a level's mean target is shrunk as if by this many average rows


class Inputs(NamedTuple):
    ranks: np.ndarray  # uint8 (tree inputs, rows)
    scaled: np.ndarray  # float32 (network inputs, rows)


@dataclass(frozen=True)
class Encoder:
    """The inputs that need no labels.

    A number gives its rank to the trees, and a softly clipped z-score and piecewise-linear
    quantile bins to the networks. Frequent levels and missing values give indicators to both.
    The numbers of a vector share one deviation, and have no bins.
    """

    numbers: np.ndarray  # the columns of numbers that vary
    quantiles: np.ndarray  # (numbers, QUANTILES)
    moments: np.ndarray  # (numbers, 2): mean and standard deviation, over the largest magnitude
    incomplete: np.ndarray  # the columns of numbers with missing values
    indicators: np.ndarray  # (indicators, 2): a column and one of its levels
    in_vector: np.ndarray  # bool (numbers,)

    @classmethod
    def fit(cls, values: np.ndarray, level_counts: np.ndarray, sources: np.ndarray) -> Self:
        """`sources` names the table's column behind each row of `values`."""
        numbers, quantiles, moments, indicators, incomplete = [], [], [], [], list[int]()
        shares = np.linspace(0, 1, QUANTILES)
        for position, (column, levels) in enumerate(zip(values, level_counts, strict=True)):
            present = column[~np.isnan(column)]
            if 0 < len(present) < len(column) and sources[position] not in sources[incomplete]:
                incomplete.append(position)
            if levels:
                repeated = int(np.count_nonzero(np.bincount(column.astype(int)) > 1))
                wanted = levels - 1 if levels <= 2 else min(repeated, MAX_INDICATORS)
                indicators += [(position, level) for level in range(wanted)]
            elif len(present) and present.min() < present.max():
                numbers.append(position)
                quantiles.append(np.sort(present)[np.rint(shares * (len(present) - 1)).astype(int)])
                present /= np.abs(present).max()  # so that no square overflows
                moments.append((present.mean(), present.std()))
        knots, scales = np.reshape(quantiles, (-1, QUANTILES)), np.reshape(moments, (-1, 2))
        owners, largest = sources[numbers], np.abs(knots).max(axis=1)
        for owner in np.flatnonzero(np.bincount(owners) > 1):
            own = owners == owner
            total = np.linalg.norm(scales[own, 1] * largest[own])
            scales[own, 1] = total / np.sqrt(min(own.sum(), VECTOR_VARIANCE)) / largest[own]
        return cls(
            np.array(numbers, int),
            knots,
            scales,
            np.array(incomplete, int),
            np.array(indicators, int).reshape(-1, 2),
            np.bincount(owners)[owners] > 1,
        )

    def encode(self, values: np.ndarray) -> Inputs:
        if (self.quantiles.shape, self.moments.shape) != tuple(
            (len(self.numbers), width) for width in (QUANTILES, 2)
        ):
            raise ValueError("The encoder's arrays do not match its columns.")
        columns, levels = self.indicators.T
        flags = np.vstack([np.isnan(values[self.incomplete]), values[columns] == levels[:, None]])
        if not len(self.numbers) and not len(flags):  # Every column is constant.
            flags = np.zeros((1, values.shape[1]), bool)
        gaps = np.count_nonzero(self.quantiles[:, 1:] > self.quantiles[:, :-1], axis=1)
        bins = gaps.clip(max=min(MAX_BINS, MAX_BIN_INPUTS // max((~self.in_vector).sum(), 1)))
        bins[self.in_vector | (bins == 1)] = 0
        # A column of two values needs no z-score: its one bin says all.
        scored = self.in_vector | (gaps > 1)
        bins[~scored] = 1
        ranks, scaled = (
            np.empty((width + len(flags), values.shape[1]), np.float32)
            for width in (len(bins), scored.sum() + bins.sum())
        )
        given = map(frozen, (values[self.numbers], self.quantiles, self.moments, scored, bins))
        _encode_numbers(*given, np.empty(QUANTILES + 1), ranks, scaled)
        ranks[len(bins) :] = scaled[len(scaled) - len(flags) :] = flags
        return Inputs(_as_bytes(ranks), scaled)


@dataclass(frozen=True)
class LevelMeans:
    """The mean target of each level of the columns with many levels, kept fold by fold."""

    columns: np.ndarray  # (columns,)
    starts: np.ndarray  # (columns,): where each column's levels begin in `totals`
    totals: np.ndarray  # float32 (folds, levels + 1, 1 + targets): rows, then summed targets

    @classmethod
    def fit(
        cls, values: np.ndarray, level_counts: np.ndarray, targets: np.ndarray, folds: np.ndarray
    ) -> Self:
        """`targets` has shape (targets, rows)."""
        columns = np.flatnonzero(level_counts >= MIN_AVERAGED_LEVELS)
        bounds = np.cumsum([0, *level_counts[columns]])
        targets = targets[:MAX_AVERAGED_TARGETS].T
        standard = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-6)
        terms = np.column_stack([np.ones(len(folds), np.float32), standard])
        totals = np.zeros((folds.max() + 1, bounds[-1] + 1, terms.shape[1]), np.float32)
        for column, start in zip(columns, bounds, strict=False):
            np.add.at(totals, (folds, start + values[column].astype(int)), terms)
        return cls(columns, bounds[:-1], totals)

    def encode(self, values: np.ndarray, folds: np.ndarray, member: int) -> Inputs:
        """Return each row's level means, without the member's held-out fold or the row's own."""
        codes = values[self.columns].astype(int)
        levels = np.where(codes < 0, -1, codes + self.starts[:, None])
        totals = np.zeros((*levels.shape, self.totals.shape[2]), np.float32)
        for fold, of_fold in enumerate(self.totals):
            if fold != member:
                totals += of_fold[levels] * (folds != fold)[:, None]
        means = totals[..., 1:] / (totals[..., :1] + PRIOR_ROWS)
        means = means.transpose(0, 2, 1).reshape(-1, len(folds))
        squashed = means / np.sqrt(1 + means * means)
        return Inputs(_as_bytes((1 + squashed) / 2), 2 * squashed)


def _as_bytes(fractions: np.ndarray) -> np.ndarray:
    return np.rint(fractions * 255).astype(np.uint8)


@kernel
def _encode_numbers(
    values: np.ndarray,
    quantiles: np.ndarray,
    moments: np.ndarray,
    scored: np.ndarray,
    bins: np.ndarray,
    knots: np.ndarray,
    ranks: np.ndarray,
    scaled: np.ndarray,
) -> None:
    """Fill each column's `ranks`, from 0 to 1, and in `scaled` its z-score and then its bins.

    `knots` is scratch space for a column's distinct quantiles, which are evenly spaced in rank.
    """
    one, filled = np.float32(1), 0
    for column, own in enumerate(quantiles):
        knots[:] = np.inf
        knots[0], gaps, largest = own[0], 0, max(abs(own[0]), abs(own[-1]))
        for quantile in own:
            gaps += quantile > knots[gaps]
            knots[gaps] = quantile
        mean, deviation, rank = moments[column, 0], moments[column, 1], ranks[column]
        for row, cell in enumerate(values[column]):
            value = own[QUANTILES // 2] if np.isnan(cell) else min(max(cell, own[0]), own[-1])
            below = np.uint64(0)
            for level in range(8):  # a binary search without branches
                half = np.uint64(QUANTILES // 2 >> level)
                below += half * np.uint64(knots[below + half] <= value)
            part = (value - knots[below]) / (knots[below + np.uint64(1)] - knots[below])
            rank[row] = (below + (part if part > 0 else 0)) / gaps  # An overflow gives NaN.
            scaled[filled, row] = (value / largest - mean) / deviation
        if scored[column]:
            scores = scaled[filled]
            for row in range(len(scores)):
                scores[row] /= np.sqrt(one + scores[row] * scores[row] / np.float32(9))
            filled += 1
        for step in range(bins[column]):
            for row in range(len(rank)):
                rise = rank[row] * np.float32(bins[column]) - np.float32(step)
                scaled[filled, row] = min(max(rise, np.float32(0)), one)
            filled += 1
