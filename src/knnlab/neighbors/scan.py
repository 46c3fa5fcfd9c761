"""Exact search for data with so many features that the tree would skip few rows.

A first pass measures all rows in float32. A bound on its rounding error then picks the few groups
of rows that a second pass must measure exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine
from knnlab.neighbors.kernels.distances import add_difference, group_costs, per_order
from knnlab.neighbors.kernels.lanes import full, item, load, narrowed, pair_minima, store, where
from knnlab.neighbors.kernels.layout import GROUP, LEAF, Tree, aligned
from knnlab.neighbors.kernels.shortlist import (
    OPEN_CUT,
    Shortlist,
    append,
    is_crowded,
    make_room,
    new_shortlist,
    write_nearest,
)

_LEAVES_SCANNED_PER_WALKED = 12  # walking to one leaf costs about as much as scanning this many
_MAX_QUERIES, _MAX_MINIMA = 256, 2**24  # in a chunk
_MAX_FEATURES = 2**20  # keeps float32's relative error below 1/2
# These two are in units of the data's extent.
_UNDERFLOW = 1e-15  # more than float32 or float64 can lose to underflow
_FARTHEST = 1e12  # its square still fits float32


class _Rounded(NamedTuple):
    """Queries in float32, centred and scaled so that a large offset does not use up the digits."""

    centre: np.ndarray  # float64 (features,)
    scales: np.ndarray  # float64 (features,)
    queries: np.ndarray  # float32 (queries, features)


def chunk_rows(tree: Tree, k: int, p: float, leaves_read: float) -> int:
    """Return how many queries to scan at once, or 0 if the scan is impossible or slower.

    `leaves_read` is the number of leaves that the walk reads for a typical query.
    """
    leaves, features, _ = tree.points.shape
    if p not in (1, 2, np.inf) or features > _MAX_FEATURES or k * GROUP > (leaves - 1) * LEAF:
        return 0
    if leaves_read <= leaves / _LEAVES_SCANNED_PER_WALKED + k / 2 + 8:
        return 0
    return min(max(_MAX_MINIMA // (tree.rows.size // GROUP), 2), _MAX_QUERIES)


def search(
    tree: Tree, p: float, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> None:
    """Fill `distances` and `rows`, shape (queries, k). The tree must hold k groups of rows."""
    k, (rounded, norms) = distances.shape[1], _round_queries(tree, queries, p)
    tile = aligned((queries.shape[1], LEAF), np.float32)
    minima = np.empty((len(queries), tree.rows.size // GROUP), np.float32)
    _float32_pass(tree, rounded, p, tile, minima)
    exponent = 2 if p == 2 else 1
    radii = np.partition(minima, k - 1)[:, k - 1].astype(np.float64) ** (1 / exponent)
    # By the triangle inequality, a float32 distance is within error * (distance + 2 * norm) of the
    # exact one. That applies twice: to the k rows within the radius, and to the true k nearest.
    error = (queries.shape[1] + 8) * 2.0**-23
    limits = ((radii + 4 * error * norms + _UNDERFLOW) * (1 + 4 * error)) ** exponent
    wanted = minima <= limits.astype(np.float32)[:, None]
    _exact_pass(tree, frozen(queries), p, wanted, new_shortlist(k), distances, rows)


def _round_queries(tree: Tree, queries: np.ndarray, p: float) -> tuple[_Rounded, np.ndarray]:
    """Centre the queries on their median, and divide them by the extent of the training rows.

    Also return each query's distance from the centre, or infinity if float32 cannot hold it.
    """
    paired, root = tree.coded | np.append(False, tree.coded[:-1]), tree.boxes[-1]
    low, high = np.where(paired, 0, root[:, 0].min(axis=1)), root[:, 1].max(axis=1)
    sample = np.sort(queries[:: len(queries) // 9 + 1], axis=0)
    centre = np.where(paired, 0, sample[len(sample) // 2].clip(low, high))
    scales = np.where(tree.coded, 1, 1 / max((high - low)[~tree.coded].max(), 1e-100))
    scaled = (queries - centre) * scales
    sizes = np.abs(scaled[:, ~tree.coded]).clip(max=_FARTHEST)
    norms = np.where(sizes.max(axis=1) < _FARTHEST, np.linalg.norm(sizes, p, axis=1), np.inf)
    narrow = np.ascontiguousarray(scaled.clip(-_FARTHEST, _FARTHEST), np.float32)
    return _Rounded(centre, scales, narrow), norms


@subroutine
def _add_coded_pair(costs: Any, tile: np.ndarray, feature: int, query: np.ndarray, p: float) -> Any:
    same, value = load(tile, feature * LEAF, LEAF) == item(query, feature), item(query, feature + 1)
    shared = where(same, value, full(np.float32(0), LEAF))
    costs = add_difference(costs, load(tile, (feature + 1) * LEAF, LEAF) - shared, p)
    return add_difference(costs, shared - value, p)


@per_order
def _float32_costs(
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
            a = _add_coded_pair(a, tile, stop, first, p)
            b = _add_coded_pair(b, tile, stop, second, p)
        start = stop + 2
    return a, b


@subroutine
def _group_minima(costs: Any) -> Any:
    return pair_minima(pair_minima(pair_minima(costs)))


@kernel
def _float32_pass(
    tree: Tree, rounded: _Rounded, p: float, tile: np.ndarray, minima: np.ndarray
) -> None:
    """Fill `minima` (queries, groups) with the least float32 cost in each group of rows.

    `tile` (features, LEAF) is scratch space for one leaf in float32.
    """
    queries = rounded.queries
    for leaf in range(len(tree.points)):
        for feature in range(len(tile)):
            values = load(tree.points, (leaf * len(tile) + feature) * LEAF, LEAF)
            values = (values - item(rounded.centre, feature)) * item(rounded.scales, feature)
            store(tile, feature * LEAF, narrowed(values))
        for first in range(0, len(queries), 2):
            second = min(first + 1, len(queries) - 1)
            a, b = _float32_costs(p, tile, tree.stops, queries[first], queries[second])
            store(minima[first], leaf * (LEAF // GROUP), _group_minima(a))
            store(minima[second], leaf * (LEAF // GROUP), _group_minima(b))


@kernel
def _exact_pass(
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
