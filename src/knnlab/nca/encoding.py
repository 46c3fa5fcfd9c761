"""The inputs of the trees and of the networks, made from `Columns.read`'s matrix."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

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
    quantiles: np.ndarray  # (numbers, 256)
    moments: np.ndarray  # (numbers, 2): mean and standard deviation, over the largest magnitude
    incomplete: np.ndarray  # the columns of numbers with missing values
    indicators: np.ndarray  # (indicators, 2): a column and one of its levels
    in_vector: np.ndarray  # bool (numbers,)

    @classmethod
    def fit(cls, values: np.ndarray, level_counts: np.ndarray, sources: np.ndarray) -> Self:
        """`sources` names the table's column behind each row of `values`."""
        numbers, quantiles, moments, indicators, incomplete = [], [], [], [], list[int]()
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
                quantiles.append(np.quantile(present, np.linspace(0, 1, 256), method="nearest"))
                present /= np.abs(present).max()  # so that no square overflows
                moments.append((present.mean(), present.std()))
        knots, scales = np.reshape(quantiles, (-1, 256)), np.reshape(moments, (-1, 2))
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
        flags = [np.isnan(values[column]) for column in self.incomplete]
        flags += [values[column] == level for column, level in self.indicators]
        ranks, scaled = [], []
        max_bins = min(MAX_BINS, MAX_BIN_INPUTS // max(int((~self.in_vector).sum()), 1))
        for position, quantiles, (mean, deviation), in_vector in zip(
            self.numbers, self.quantiles, self.moments, self.in_vector, strict=True
        ):
            knots = np.unique(quantiles)
            column = np.nan_to_num(values[position], nan=quantiles[128]).clip(knots[0], knots[-1])
            rank = np.interp(column, knots, np.linspace(0, 1, len(knots))).astype(np.float32)
            ranks.append(rank)
            if len(knots) == 2 and not in_vector:
                scaled.append(rank)
                continue
            z = ((column / np.abs(knots).max() - mean) / deviation).astype(np.float32)
            scaled.append(z / np.sqrt(1 + z * z / 9))
            if (bins := min(max_bins, len(knots) - 1)) > 1 and not in_vector:
                scaled.extend((rank * bins - np.arange(bins, dtype="f4")[:, None]).clip(0, 1))
        if not ranks and not flags:  # Every column is constant.
            flags = [np.zeros(values.shape[1], bool)]
        return Inputs(
            _as_bytes(np.array(ranks + flags, np.float32)), np.array(scaled + flags, np.float32)
        )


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
