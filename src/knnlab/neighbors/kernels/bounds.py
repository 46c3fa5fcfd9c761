"""The scan's first pass, which measures rounded rows against rounded queries.

A group's *bound* is the least rounded distance among its rows. If p is 2, it is half of that
distance's square, less half of the query's squared length.
"""

from typing import Any

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.distances import per_order
from knnlab.neighbors.kernels.lanes import full, load, smaller, store, where
from knnlab.neighbors.kernels.layout import GROUP, LEAF
from knnlab.neighbors.kernels.rounding import Rounded
from knnlab.neighbors.kernels.words import (
    TILE,
    add_products,
    for_each_query,
    for_each_row,
    gaps,
    larger_halves,
    pair_minima,
)

GROUPS = LEAF // GROUP  # in a leaf
_SUMS, TILE_BOUNDS = TILE * LEAF, TILE * GROUPS  # of one leaf, for a tile of queries
_LOW, _HIGH = 1, 1 << 16  # words with a 1 in one half


@subroutine
def _add_word(sums: Any, a: Any, b: Any, p: float) -> Any:
    if p == 2:
        return add_products(sums, a, b)
    if p == 1:
        return add_products(sums, gaps(a, b), full(np.int32(_LOW + _HIGH), _SUMS))
    return larger_halves(sums, gaps(a, b))


@per_order
def _leaf_bounds(p: float, leaf: np.ndarray, tile: np.ndarray, n_plain: int, start: Any) -> Any:
    """Return the bounds of a leaf's groups for a tile of queries, which share each load."""
    sums, zeros = for_each_query(start), full(np.int32(0), _SUMS)
    for word in range(n_plain):
        ours = for_each_query(load(leaf, word * LEAF, LEAF))
        sums = _add_word(sums, ours, for_each_row(tile, word * TILE, LEAF), p)
    for word in range(n_plain, len(leaf), 2):
        levels = for_each_query(load(leaf, word * LEAF, LEAF))
        theirs = for_each_row(tile, (word + 1) * TILE, LEAF)
        shared = where(levels == for_each_row(tile, word * TILE, LEAF), theirs, zeros)
        sums = _add_word(sums, for_each_query(load(leaf, (word + 1) * LEAF, LEAF)), shared, p)
        if p != 2:
            sums = _add_word(sums, shared, theirs, p)
    if p == np.inf:
        low = add_products(zeros, sums, full(np.int32(_LOW), _SUMS))
        sums = larger_halves(low, add_products(zeros, sums, full(np.int32(_HIGH), _SUMS)))
    return pair_minima(pair_minima(pair_minima(sums)))


@kernel
def bound_groups(
    rounded: Rounded, tiles: np.ndarray, p: float, bounds: np.ndarray, lowest: np.ndarray
) -> None:
    """Fill `bounds` (leaves, queries, GROUPS) from `tiles` (tiles, words, TILE) of queries.

    `lowest` is like `bounds` with fewer leaves. It is lowered to the bounds of each leaf in turn.
    """
    n_plain = rounded.grid.plain_words
    for leaf in range(len(bounds)):
        start, least = load(rounded.squares, leaf * LEAF, LEAF), lowest[leaf % len(lowest)]
        for tile in range(len(tiles)):
            found = _leaf_bounds(p, rounded.words[leaf], tiles[tile], n_plain, start)
            place = tile * TILE_BOUNDS
            store(bounds[leaf], place, found)
            if leaf < len(bounds) - 1:  # The last leaf's groups may hold no rows.
                store(least, place, smaller(found, load(least, place, TILE_BOUNDS)))
