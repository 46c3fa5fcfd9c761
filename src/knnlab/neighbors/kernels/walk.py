"""Walking the tree for each query, nearest box first."""

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.distances import (
    box_costs,
    leaf_costs,
    minkowski_box_cost,
    minkowski_point_cost,
    needs_powers,
)
from knnlab.neighbors.kernels.lanes import first, load, lowest, store, where
from knnlab.neighbors.kernels.layout import FAN, LEAF, Tree
from knnlab.neighbors.kernels.shortlist import (
    OPEN_CUT,
    Shortlist,
    append,
    is_crowded,
    make_room,
    write_nearest,
)

_SLOTS = np.arange(float(FAN))


@kernel
def locate(tree: Tree, queries: np.ndarray, homes: np.ndarray) -> None:
    """Find a level-0 node near each query. Queries taken in that order share cached leaves."""
    for q in range(len(queries)):
        node = 0
        for level in range(len(tree.level_starts) - 1, 0, -1):
            costs = box_costs(2.0, tree, level, node, queries[q])
            node = node * FAN + first(costs == lowest(costs))
        homes[q] = node


@subroutine
def _open_node(
    tree: Tree, level: int, node: int, query: np.ndarray, p: float, limit: float, costs: np.ndarray
) -> None:
    store(costs, 0, box_costs(p, tree, level, node, query))
    if needs_powers(p):
        for slot in range(FAN):
            costs[slot] = minkowski_box_cost(
                tree, tree.level_starts[level] + node, slot, query, p, costs[slot], limit
            )


@subroutine
def _read_leaf(
    tree: Tree,
    leaf: int,
    query: np.ndarray,
    p: float,
    limit: float,
    shortlist: Shortlist,
    size: int,
) -> int:
    costs = leaf_costs(p, tree, leaf, 0, query)
    if needs_powers(p):
        spare = shortlist.spare
        store(spare, 0, costs)
        for lane in range(LEAF):
            spare[lane] = minkowski_point_cost(tree, leaf, lane, query, p, spare[lane], limit)
        costs = load(spare, 0, LEAF)
    return append(shortlist, size, costs, load(tree.rows, leaf * LEAF, LEAF), costs <= limit)


@subroutine
def _collect(
    tree: Tree, query: np.ndarray, k: int, p: float, shortlist: Shortlist, pending: np.ndarray
) -> tuple[int, int]:
    """Put the k nearest, and a few more, on the shortlist. Return its size and the leaves read."""
    starts, size, cut, leaves_read = tree.level_starts, 0, OPEN_CUT, 0
    level, node = len(starts) - 1, 0
    _open_node(tree, level, node, query, p, cut.limit, pending[level])
    while level < len(starts):
        costs = load(pending, level * FAN, FAN)
        cost = lowest(costs)
        if cost > cut.limit:
            level, node = level + 1, node // FAN
            continue
        slot = first(costs == cost)
        store(pending, level * FAN, where(load(_SLOTS, 0, FAN) == slot, np.inf, costs))
        if cost >= cut.tie_cost and tree.first_rows[starts[level] + node, slot] > cut.tie_row:
            continue
        if level:
            level, node = level - 1, node * FAN + slot
            _open_node(tree, level, node, query, p, cut.limit, pending[level])
        else:
            leaves_read += 1
            size = _read_leaf(tree, node * FAN + slot, query, p, cut.limit, shortlist, size)
            if is_crowded(size, k):
                size, cut = make_room(shortlist, size, k, p, cut)
    return size, leaves_read


@kernel
def walk(
    tree: Tree,
    queries: np.ndarray,
    p: float,
    shortlist: Shortlist,
    pending: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Fill `distances` and `rows`, shape (queries, k), and return the number of leaves read.

    `pending` (levels, FAN) is scratch space: the cost of each box still to visit on the path.
    """
    total_read = 0
    for q in range(len(queries)):
        size, leaves_read = _collect(tree, queries[q], distances.shape[1], p, shortlist, pending)
        write_nearest(shortlist, size, p, distances[q], rows[q])
        total_read += leaves_read
    return total_read
