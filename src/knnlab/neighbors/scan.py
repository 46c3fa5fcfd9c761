"""Exact search for data with so many features that the tree would skip few rows.

A first pass in 16-bit integers gives each group of rows a bound, below which none of its distances
can lie. About k groups with the lowest bounds are measured exactly, which gives a distance that k
rows are within. Then the few other groups that this distance does not rule out are measured too.
"""

import math

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine
from knnlab.neighbors.kernels.bounds import GROUPS, TILE_BOUNDS, bound_groups
from knnlab.neighbors.kernels.distances import group_costs
from knnlab.neighbors.kernels.lanes import bits, item, load, lowest_bit, prefetch
from knnlab.neighbors.kernels.layout import GROUP, LEAF, Tree
from knnlab.neighbors.kernels.rounding import MAX_FEATURES, Rounded, round_queries
from knnlab.neighbors.kernels.shortlist import (
    Shortlists,
    append,
    is_crowded,
    make_room,
    new_shortlists,
    resume,
    suspend,
    write_each_nearest,
)
from knnlab.neighbors.kernels.words import TILE

# Walking to one leaf costs as much as scanning 12 to 32, the more the wider they are. For a lone
# query, whose scan waits for memory, it is 3.
_LEAVES_PER_WALKED, _LEAVES_PER_WALKED_ALONE = (12, 32), 3
_QUERIES, _MAX_BOUNDS, _CACHED_NEIGHBORS = (128, 1024), 2**23, 2**15  # in a chunk
_LISTED_GROUPS = 256  # at a time, so that each can be fetched while earlier ones are measured
_GROUPS_AHEAD, _FETCHED_FEATURES = 3, 32
_LEAST, _MOST = -(2**31), 2**31 - 1
_UNDERFLOW = 1e-150  # more than a distance can lose to underflow


def cost(tree: Tree, n_queries: int, k: int, p: float) -> float:
    """Return the time to scan for one query, in leaves walked. An impossible scan takes forever."""
    leaves, features, _ = tree.points.shape
    if p not in (1, 2, np.inf) or features > MAX_FEATURES or k * GROUP > (leaves - 1) * LEAF:
        return np.inf
    speed = min(np.clip(features / 4, *_LEAVES_PER_WALKED), _LEAVES_PER_WALKED_ALONE * n_queries)
    return float(leaves / speed + k / 2 + 8)


def chunk_rows(tree: Tree, k: int) -> int:
    """Return how many queries to scan at once."""
    cached = int(np.clip(_CACHED_NEIGHBORS // k, *_QUERIES))
    return max(min(_MAX_BOUNDS // (len(tree.points) * GROUPS), cached), TILE)


def search(
    tree: Tree,
    rounded: Rounded,
    p: float,
    queries: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill `distances` and `rows`, shape (queries, k). The tree must hold k groups of rows."""
    (n_queries, k), queries = distances.shape, frozen(queries)
    asked = round_queries(rounded.grid, p, queries)
    bounds, kth_bounds = _first_pass(rounded, asked, p, n_queries, k)
    lists, listed = new_shortlists(n_queries, k), np.empty(_LISTED_GROUPS + bounds[0].size, "i8")
    span = np.full((2, *bounds[0].shape), _LEAST, np.int32)
    span[1, :n_queries] = kth_bounds[:, None]
    _measure_groups(tree, queries, k, p, bounds, span, listed, lists)
    span[0], span[1, :n_queries] = span[1], _highest_bounds(lists, asked, k, p)[:, None]
    _measure_groups(tree, queries, k, p, bounds, span, listed, lists)
    write_each_nearest(lists, p, distances, rows)


def _first_pass(
    rounded: Rounded, asked: Rounded, p: float, n_queries: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds (leaves, queries, GROUPS), and for each query one that k groups reach."""
    n_leaves, n_words, _ = rounded.words.shape
    tiles = asked.words.reshape(-1, n_words, LEAF // TILE, TILE).transpose(0, 2, 1, 3)
    tiles = frozen(tiles.reshape(-1, n_words, TILE)[: math.ceil(n_queries / TILE)])
    bounds = np.empty((n_leaves, len(tiles) * TILE, GROUPS), np.int32)
    # The k-th of these few minima is hardly above the k-th of all bounds, and is quicker to find.
    lowest = np.full((min(n_leaves, k + 8), *bounds[0].shape), _MOST, np.int32)
    bound_groups(rounded, tiles, p, bounds, lowest)
    # Moving a leaf's bounds as one item is several times quicker.
    by_query = lowest.view(f"V{lowest[0, 0].nbytes}")[:, :n_queries, 0].T.copy().view(np.int32)
    by_query.partition(k - 1)
    return bounds, by_query[:, k - 1]


def _highest_bounds(lists: Shortlists, asked: Rounded, k: int, p: float) -> np.ndarray:
    """Return the highest bound of a group with a row as near as the k-th in each query's list."""
    costs, scale = lists.costs[:, : lists.sizes.max()], abs(asked.grid.scale)
    costs = np.where(np.arange(costs.shape[1]) < lists.sizes[:, None], costs, np.inf)
    costs.partition(k - 1)
    radii = np.sqrt(costs[:, k - 1]) if p == 2 else costs[:, k - 1]
    # Rounding adds at most 1 to each feature's difference. The last 1 covers float64's errors.
    slack = len(asked.grid.centre) ** (1 / p) + 1
    reach = np.minimum(radii + _UNDERFLOW, _MOST / scale) * scale + slack
    highest = reach**2 / 2 - asked.squares.ravel()[: len(reach)] if p == 2 else reach
    return np.minimum(np.ceil(highest), _MOST)


@subroutine
def _list_groups(
    bounds: np.ndarray, span: np.ndarray, leaf: int, listed: np.ndarray
) -> tuple[int, int]:
    """List the groups within `span` from `leaf` on, each as `group << 32 | query`.

    Stop after some `_LISTED_GROUPS`, and return their number and the next leaf.
    """
    n_listed, width = 0, bounds.shape[1] * GROUPS
    while leaf < len(bounds) and n_listed < _LISTED_GROUPS:
        for first in range(0, width, TILE_BOUNDS):
            some = load(bounds, leaf * width + first, TILE_BOUNDS)
            wanted = bits(load(span, first, TILE_BOUNDS) < some)
            wanted &= bits(some <= load(span, width + first, TILE_BOUNDS))
            while wanted:
                place = first + lowest_bit(wanted)
                listed[n_listed] = (leaf * GROUPS + place % GROUPS) << 32 | place // GROUPS
                n_listed += 1
                wanted &= wanted - 1
        leaf += 1
    return n_listed, leaf


@kernel
def _measure_groups(
    tree: Tree,
    queries: np.ndarray,
    k: int,
    p: float,
    bounds: np.ndarray,
    span: np.ndarray,
    listed: np.ndarray,
    lists: Shortlists,
) -> None:
    """Add to `lists` the groups whose bound is above `span[0]` and at most `span[1]`.

    The queries take turns in each leaf, so that it is fetched once. `listed` is scratch space.
    """
    leaf, n_features = np.int64(0), queries.shape[1]
    while leaf < len(bounds):
        n_listed, leaf = _list_groups(bounds, span, leaf, listed)
        for i in range(n_listed):
            ahead = item(listed, min(i + _GROUPS_AHEAD, n_listed - 1)) >> 32
            prefetch(tree.rows, ahead * GROUP)
            for feature in range(min(n_features, _FETCHED_FEATURES)):
                prefetch(tree.points, _origin(ahead, n_features) + feature * LEAF)
            group, q = item(listed, i) >> 32, item(listed, i) & _MOST
            costs = group_costs(p, tree.points, _origin(group, n_features), tree.stops, queries[q])
            own, size, cut = resume(lists, q)
            members = load(tree.rows, group * GROUP, GROUP)
            size = append(own, size, costs, members, costs <= cut.limit)
            if is_crowded(size, k):
                size, cut = make_room(own, size, k, p, cut)
            suspend(lists, q, size, cut)


@subroutine
def _origin(group: int, n_features: int) -> int:
    """Return where a group's first feature lies in the tree's points."""
    return group // GROUPS * n_features * LEAF + group % GROUPS * GROUP
