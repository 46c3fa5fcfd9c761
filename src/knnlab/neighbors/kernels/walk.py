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
from knnlab.neighbors.kernels.lanes import (
    bits,
    count,
    item,
    load,
    lowest,
    lowest_bit,
    store,
    store_chosen,
    where,
)
from knnlab.neighbors.kernels.layout import FAN, LEAF, Tree
from knnlab.neighbors.kernels.shortlist import (
    OPEN_CUT,
    Cutoff,
    Shortlist,
    is_crowded,
    make_room,
    write_nearest,
)

_SLOTS = np.arange(float(FAN))
_PLACES = np.arange(FAN * LEAF, dtype=np.int32)


@kernel
def locate(tree: Tree, queries: np.ndarray, homes: np.ndarray) -> None:
    """Find a leaf near each query. Queries taken in that order share cached leaves."""
    for q in range(len(queries)):
        node = 0
        for level in range(len(tree.level_starts) - 1, -1, -1):
            costs = box_costs(2.0, tree, level, node, queries[q])
            node = node * FAN + lowest_bit(bits(costs == lowest(costs)))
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
def _is_behind(tree: Tree, node: int, slot: int, cost: float, cut: Cutoff) -> bool:
    """Whether a child's rows could at best tie with the k-th nearest, and would lose."""
    return cost >= cut.tie_cost and tree.first_rows[node, slot] > cut.tie_row


@subroutine
def _read_leaves(
    tree: Tree,
    node: int,
    slots: int,
    query: np.ndarray,
    k: int,
    p: float,
    cut: Cutoff,
    shortlist: Shortlist,
    size: int,
    pending: np.ndarray,
) -> tuple[int, int]:
    """Read the node's leaves whose bits are set in `slots`, or until the shortlist is crowded.

    Return its size and the leaves read. Few points are near enough, so the loop notes only their
    places, which is quicker than packing the costs and rows of every leaf.
    """
    spare, places, start, leaves_read = shortlist.spare, shortlist.rows, size, 0
    while slots and not is_crowded(size, k):
        slot = lowest_bit(slots)
        slots &= slots - 1
        cost, pending[0, np.uint64(slot)] = item(pending, slot), np.inf
        if _is_behind(tree, node, slot, cost, cut):
            continue
        leaf, offset = node * FAN + slot, slot * LEAF
        costs = leaf_costs(p, tree, leaf, 0, query)
        store(spare, offset, costs)
        if needs_powers(p):
            own = spare[offset:]
            for lane in range(LEAF):
                own[lane] = minkowski_point_cost(tree, leaf, lane, query, p, own[lane], cut.limit)
            costs = load(spare, offset, LEAF)
        near = costs <= cut.limit
        store_chosen(places, size, load(_PLACES, offset, LEAF), near)
        size += count(near)
        leaves_read += 1
    for i in range(np.uint64(start), np.uint64(size)):
        place = places[i]
        shortlist.costs[i] = item(spare, place)
        shortlist.rows[i] = item(tree.rows, node * FAN * LEAF + place)
    return size, leaves_read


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
        elif level:
            slot = lowest_bit(bits(costs == cost))
            store(pending, level * FAN, where(load(_SLOTS, 0, FAN) == slot, np.inf, costs))
            if not _is_behind(tree, starts[level] + node, slot, cost, cut):
                level, node = level - 1, node * FAN + slot
                _open_node(tree, level, node, query, p, cut.limit, pending[level])
        else:
            # Once there is a limit, the order of a node's leaves saves less than finding it costs.
            slots = bits(costs <= (cut.limit if cut.limit < OPEN_CUT.limit else cost))
            size, read = _read_leaves(tree, node, slots, query, k, p, cut, shortlist, size, pending)
            leaves_read += read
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
