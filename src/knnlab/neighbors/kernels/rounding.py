"""Rows rounded to 16-bit integers, from which the scan gets a lower bound on every distance.

Rows are centred and scaled alike, and outliers are pulled in, which never lengthens a distance.
Rounding then changes the difference of two values by at most 1.
"""

from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine
from knnlab.neighbors.kernels.build import LARGEST_VALUE
from knnlab.neighbors.kernels.lanes import full, item, larger, load, root, smaller, store
from knnlab.neighbors.kernels.layout import LEAF, MAX_CODE, Tree, aligned
from knnlab.neighbors.kernels.words import add_products, as_words

MAX_FEATURES = 2**16  # so that no sum overflows int32
_SAMPLED_ROWS = 128
_RADIUS_PER_LARGEST, _RADIUS_PER_MEDIAN = 2, 16  # of the sampled rows' distances from the centre
_MIN_RADIUS = 1e-100  # keeps the scale finite


class Grid(NamedTuple):
    """How rows become integers. A row's words are its plain columns in twos, then its coded pairs.

    A coded pair takes two words: its level's last 16 bits, and its value. Levels that share those
    bits count as one, which never lengthens a distance either.
    """

    columns: np.ndarray  # int64 (words, 2): the column in each half of a word, or -1 for none
    plain_words: int
    coded: np.ndarray  # as in `Tree`
    centre: np.ndarray  # float64 (features,)
    radius: float  # rows are pulled into this ball around the centre if p is 2, or else this cube
    scale: float


class Rounded(NamedTuple):
    grid: Grid
    words: np.ndarray  # int32 (leaves, words, LEAF)
    squares: np.ndarray  # int32 (leaves, LEAF): half of each row's squared length if p is 2, or 0


def round_tree(tree: Tree, p: float) -> Rounded:
    """Round the training rows, on a grid fitted to a sample of them."""
    places = np.linspace(0, tree.rows.size - LEAF, _SAMPLED_ROWS, dtype=int)
    sample = tree.points[places // LEAF, :, places % LEAF]
    paired = tree.coded | np.append(False, tree.coded[:-1])
    centre = np.where(paired, 0, np.median(sample, axis=0))
    lengths = np.linalg.norm((sample - centre)[:, ~tree.coded], 2 if p == 2 else np.inf, axis=1)
    typical = np.median(lengths[lengths > 0]) if lengths.any() else 0
    radius = min(_RADIUS_PER_LARGEST * lengths.max(), _RADIUS_PER_MEDIAN * typical) + _MIN_RADIUS
    # Products must fit int32 if p is 2. Otherwise differences must fit int16.
    scale = (32_000 if p == 2 else 16_000) / radius
    plain = np.append(np.flatnonzero(~paired), [-1] * (np.count_nonzero(~paired) % 2))
    alone = np.column_stack([np.flatnonzero(paired), np.full(np.count_nonzero(paired), -1)])
    columns = np.vstack([plain.reshape(-1, 2), alone]).astype(np.int64)
    grid = Grid(columns, len(plain) // 2, tree.coded, centre, float(radius), float(scale))
    return _round(grid, p, tree.points)


def round_queries(grid: Grid, p: float, queries: np.ndarray) -> Rounded:
    """Round queries as if they were leaves. If p is 2 they are negated, so that products add."""
    padded = np.zeros((len(queries) + -len(queries) % LEAF, queries.shape[1]))
    padded[: len(queries)] = queries
    leaves = frozen(padded.reshape(-1, LEAF, queries.shape[1]).transpose(0, 2, 1))
    return _round(grid._replace(scale=-grid.scale) if p == 2 else grid, p, leaves)


def _round(grid: Grid, p: float, points: np.ndarray) -> Rounded:
    words = aligned((len(points), len(grid.columns), LEAF), np.int32)
    rounded = Rounded(grid, words, aligned((len(points), LEAF), np.int32))
    _round_leaves(points, p, rounded)
    rounded.squares[:] = rounded.squares // 2 if p == 2 else 0
    return rounded


@subroutine
def _centred(leaf: np.ndarray, feature: int, grid: Grid) -> Any:
    # The last leaf's unused places hold infinity, which has no integer.
    return smaller(load(leaf, feature * LEAF, LEAF), LARGEST_VALUE) - item(grid.centre, feature)


@subroutine
def _scaled(leaf: np.ndarray, feature: int, grid: Grid, factors: Any) -> Any:
    reach = grid.radius * abs(grid.scale)
    return larger(smaller(_centred(leaf, feature, grid) * factors, reach), -reach)


@kernel
def _round_leaves(points: np.ndarray, p: float, rounded: Rounded) -> None:
    """Fill the words and squares of `rounded` from `points` (leaves, features, LEAF)."""
    grid, words, squares = rounded
    zeros = full(0.0, LEAF)
    for number in range(len(points)):
        leaf, factors = points[number], full(grid.scale, LEAF)
        if p == 2:
            lengths = zeros
            for feature in range(len(leaf)):
                if not grid.coded[feature]:
                    values = _centred(leaf, feature, grid)
                    lengths = lengths + values * values
            factors = factors * (full(grid.radius, LEAF) / larger(root(lengths), grid.radius))
        sums = full(np.int32(0), LEAF)
        for place in range(len(grid.columns)):
            low, high = item(grid.columns, 2 * place), item(grid.columns, 2 * place + 1)
            if grid.coded[low]:
                word = as_words(smaller(load(leaf, low * LEAF, LEAF), MAX_CODE), zeros)
            else:
                upper = zeros if high < 0 else _scaled(leaf, high, grid, factors)
                word = as_words(_scaled(leaf, low, grid, factors), upper)
                sums = add_products(sums, word, word)
            store(words[number], place * LEAF, word)
        store(squares, number * LEAF, sums)
