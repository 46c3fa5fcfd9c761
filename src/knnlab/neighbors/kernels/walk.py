"""The usual search: each query walks down the tree, and visits the nearest box first."""

from typing import Any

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
    as_mask,
    bits,
    count,
    item,
    load,
    lowest,
    lowest_bit,
    store,
    store_chosen,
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

_PLACES = np.arange(FAN * LEAF, dtype=np.int32)


@kernel
def locate(tree: Tree, queries: np.ndarray, homes: np.ndarray) -> None:
    """Fill `homes` with the number of a leaf near each query."""
    for q in range(len(queries)):
        node = 0
        for level in range(len(tree.level_starts) - 1, -1, -1):
            parent = tree.level_starts[level] + node
            costs = box_costs(2.0, tree.boxes, parent, tree.stops, queries[q])
            node = node * FAN + lowest_bit(bits(costs == lowest(costs)))
        homes[q] = node


@subroutine
def open_node(
    tree: Tree, node: int, query: np.ndarray, p: float, limit: float, costs: np.ndarray
) -> None:
    """Fill `costs` with the cost from the query to the box of each of the node's children."""
    store(costs, 0, box_costs(p, tree.boxes, node, tree.stops, query))
    if needs_powers(p):
        for slot in range(FAN):
            costs[slot] = minkowski_box_cost(tree, node, slot, query, p, costs[slot], limit)


@subroutine
def _measure_leaf(
    tree: Tree, leaf: int, query: np.ndarray, p: float, limit: float, spare: np.ndarray
) -> Any:
    costs = leaf_costs(p, tree.points, leaf * len(query) * LEAF, tree.stops, query)
    if needs_powers(p):
        store(spare, 0, costs)
        for lane in range(LEAF):
            spare[lane] = minkowski_point_cost(tree, leaf, lane, query, p, spare[lane], limit)
        costs = load(spare, 0, LEAF)
    return costs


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

    Return the shortlist's size and the number of leaves read. The few points that are near enough
    are first marked and then copied together, which is quicker than copying after every leaf.
    """
    spare, places, start, leaves_read = shortlist.spare, shortlist.rows, size, 0
    masks, filled = shortlist.ranks, 0
    while slots and not is_crowded(size, k):
        slot = lowest_bit(slots)
        slots &= slots - 1
        cost, pending[0, np.uint64(slot)] = item(pending, slot), np.inf
        if _is_behind(tree, node, slot, cost, cut):
            continue
        costs = _measure_leaf(tree, node * FAN + slot, query, p, cut.limit, spare[-LEAF:])
        store(spare, slot * LEAF, costs)
        near = costs <= cut.limit
        masks[np.uint64(slot)] = bits(near)
        filled |= np.int64(bits(near) != 0) << slot
        size += count(near)
        leaves_read += 1
    end = start
    while filled:
        slot = lowest_bit(filled)
        filled &= filled - 1
        near = as_mask(item(masks, slot), LEAF)
        store_chosen(places, end, load(_PLACES, slot * LEAF, LEAF), near)
        end += count(near)
    for i in range(np.uint64(start), np.uint64(size)):
        shortlist.costs[i], place = item(spare, places[i]), node * FAN * LEAF + places[i]
        shortlist.rows[i] = item(tree.rows, place)
    return size, leaves_read


@subroutine
def collect_below(
    tree: Tree,
    query: np.ndarray,
    k: int,
    p: float,
    shortlist: Shortlist,
    pending: np.ndarray,
    top: tuple[int, int],
    so_far: tuple[int, Cutoff],
    most_leaves: float,
) -> tuple[int, Cutoff, int]:
    """Add the query's nearest rows under the node `top` (its level and number) to the shortlist.

    `so_far` is the shortlist's size and cutoff. Return the new ones, and the number of leaves read.
    Give up after more than `most_leaves`.
    """
    starts, leaves_read = tree.level_starts, 0
    (level, node), (size, cut) = top, so_far
    open_node(tree, starts[level] + node, query, p, cut.limit, pending[level])
    while level <= top[0] and leaves_read <= most_leaves:
        costs = load(pending, level * FAN, FAN)
        cost = lowest(costs)
        if cost > cut.limit:
            level, node = level + 1, node // FAN
        elif level:
            slot = lowest_bit(bits(costs == cost))
            pending[np.uint64(level), np.uint64(slot)] = np.inf
            if not _is_behind(tree, starts[level] + node, slot, cost, cut):
                level, node = level - 1, node * FAN + slot
                open_node(tree, starts[level] + node, query, p, cut.limit, pending[level])
        else:
            # Once there is a limit, all leaves within it are read, since sorting them does not pay.
            slots = bits(costs <= (cut.limit if cut.limit < OPEN_CUT.limit else cost))
            size, read = _read_leaves(tree, node, slots, query, k, p, cut, shortlist, size, pending)
            leaves_read += read
            if is_crowded(size, k):
                size, cut = make_room(shortlist, size, k, p, cut)
    return size, cut, leaves_read


@kernel
def walk(
    tree: Tree,
    queries: np.ndarray,
    p: float,
    shortlist: Shortlist,
    pending: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    most_leaves: float,
) -> int:
    """Fill `distances` and `rows`, shape (queries, k), and return the number of leaves read.

    `pending` (levels, FAN) is scratch space: the cost of each box still to visit on the path.
    After more than `most_leaves` the walk gives up, and leaves the remaining answers unwritten.
    """
    total_read, k = 0, distances.shape[1]
    zero = np.int64(0)  # With a literal 0, numba would compile the subroutines twice.
    root, empty = (len(tree.level_starts) - 1, zero), (zero, OPEN_CUT)
    for q in range(len(queries)):
        size, _, leaves_read = collect_below(
            tree, queries[q], k, p, shortlist, pending, root, empty, most_leaves - total_read
        )
        total_read += leaves_read
        if total_read > most_leaves:
            break
        write_nearest(shortlist, size, p, distances[q], rows[q])
    return total_read
