"""The two passes of the scan: all rows roughly, in float32, then the promising ones exactly."""

from typing import Any

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.distances import add_difference, group_costs, per_order
from knnlab.neighbors.kernels.lanes import full, item, load, pair_minima, store, where
from knnlab.neighbors.kernels.layout import GROUP, LEAF, Tree
from knnlab.neighbors.kernels.rough import Rough, copy_tile
from knnlab.neighbors.kernels.shortlist import (
    OPEN_CUT,
    Shortlist,
    append,
    is_crowded,
    make_room,
    write_nearest,
)


@subroutine
def _add_rough_level(
    costs: Any, tile: np.ndarray, feature: int, query: np.ndarray, p: float
) -> Any:
    same, value = load(tile, feature * LEAF, LEAF) == item(query, feature), item(query, feature + 1)
    shared = where(same, value, full(np.float32(0), LEAF))
    costs = add_difference(costs, load(tile, (feature + 1) * LEAF, LEAF) - shared, p)
    return add_difference(costs, shared - value, p)


@per_order
def _rough_costs(
    p: float, tile: np.ndarray, stops: np.ndarray, first: np.ndarray, second: np.ndarray
) -> Any:
    """Return a leaf's costs for two queries, which share each load."""
    a = b = full(np.float32(0), LEAF)
    start = 0
    for stop in stops:
        for feature in range(start, stop):
            values = load(tile, feature * LEAF, LEAF)
            a = add_difference(a, values - item(first, feature), p)
            b = add_difference(b, values - item(second, feature), p)
        if stop < len(tile):
            a = _add_rough_level(a, tile, stop, first, p)
            b = _add_rough_level(b, tile, stop, second, p)
        start = stop + 2
    return a, b


@subroutine
def _group_minima(costs: Any) -> Any:
    return pair_minima(pair_minima(pair_minima(costs)))


@kernel
def rough_pass(tree: Tree, rough: Rough, p: float, tile: np.ndarray, minima: np.ndarray) -> None:
    """Fill `minima` (queries, groups) with the least rough cost in each group of rows.

    `tile` (features, LEAF) is scratch space.
    """
    queries = rough.queries
    for leaf in range(len(tree.points)):
        copy_tile(tree.points, leaf, rough, tile)
        for first in range(0, len(queries), 2):
            second = min(first + 1, len(queries) - 1)
            a, b = _rough_costs(p, tile, tree.stops, queries[first], queries[second])
            store(minima[first], leaf * (LEAF // GROUP), _group_minima(a))
            store(minima[second], leaf * (LEAF // GROUP), _group_minima(b))


@kernel
def exact_pass(
    tree: Tree,
    queries: np.ndarray,
    p: float,
    wanted: np.ndarray,
    shortlist: Shortlist,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill `distances` and `rows` (queries, k) from the groups marked in `wanted`."""
    k = distances.shape[1]
    for q in range(len(queries)):
        size, cut = 0, OPEN_CUT
        for group in range(wanted.shape[1]):
            if wanted[q, group]:
                leaf, lane = divmod(group * GROUP, LEAF)
                origin = leaf * queries.shape[1] * LEAF + lane
                costs = group_costs(p, tree.points, origin, tree.stops, queries[q])
                members = load(tree.rows, group * GROUP, GROUP)
                size = append(shortlist, size, costs, members, costs <= cut.limit)
                if is_crowded(size, k):
                    size, cut = make_room(shortlist, size, k, p, cut)
        write_nearest(shortlist, size, p, distances[q], rows[q])
