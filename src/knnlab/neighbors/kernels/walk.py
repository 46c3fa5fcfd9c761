"""Walking the tree for each query, nearest box first.

The walk is compiled twice. With `sketch` as None it is exact. With a `Sketch` it is in float32,
and leaves a few more than k candidates to be measured exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import either, kernel, subroutine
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
    full,
    gather,
    item,
    load,
    lowest,
    lowest_bit,
    store,
    store_chosen,
)
from knnlab.neighbors.kernels.layout import FAN, GROUP, LEAF, Tree
from knnlab.neighbors.kernels.rough import Rough, Tiles, place_of
from knnlab.neighbors.kernels.shortlist import (
    OPEN_CUT,
    Cutoff,
    Shortlist,
    cost_of_about,
    is_crowded,
    make_room,
    thin,
    write_nearest,
)

_PLACES = np.arange(FAN * LEAF, dtype=np.int32)
_OPEN_ROUGH_CUT = OPEN_CUT._replace(limit=float(np.finfo(np.float32).max))
_MAX_FAILURES = 8  # more than successes, after which float32 is not tried again


class Sketch(NamedTuple):
    rough: Rough
    leaves: Tiles
    nodes: Tiles


@kernel
def locate(tree: Tree, queries: np.ndarray, homes: np.ndarray) -> None:
    """Find a leaf near each query. Queries taken in that order share cached leaves."""
    for q in range(len(queries)):
        node = 0
        for level in range(len(tree.level_starts) - 1, -1, -1):
            parent = tree.level_starts[level] + node
            costs = box_costs(2.0, tree.boxes, parent, tree.stops, queries[q])
            node = node * FAN + lowest_bit(bits(costs == lowest(costs)))
        homes[q] = node


def _open_exactly(
    _: None, tree: Tree, node: int, query: np.ndarray, p: float, limit: float, costs: np.ndarray
) -> None:
    store(costs, 0, box_costs(p, tree.boxes, node, tree.stops, query))
    if needs_powers(p):
        for slot in range(FAN):
            costs[slot] = minkowski_box_cost(tree, node, slot, query, p, costs[slot], limit)


def _open_roughly(
    sketch: Sketch, tree: Tree, node: int, query: np.ndarray, p: float, _: float, costs: np.ndarray
) -> None:
    place = place_of(sketch.nodes, node, sketch.rough)
    store(costs, 0, box_costs(p, sketch.nodes.copies, place, tree.stops, query))


def _measure_exactly(
    _: None, tree: Tree, leaf: int, query: np.ndarray, p: float, limit: float, spare: np.ndarray
) -> Any:
    costs = leaf_costs(p, tree.points, leaf * len(query) * LEAF, tree.stops, query)
    if needs_powers(p):
        store(spare, 0, costs)
        for lane in range(LEAF):
            spare[lane] = minkowski_point_cost(tree, leaf, lane, query, p, spare[lane], limit)
        costs = load(spare, 0, LEAF)
    return costs


def _measure_roughly(
    sketch: Sketch, tree: Tree, leaf: int, query: np.ndarray, p: float, _: float, __: np.ndarray
) -> Any:
    origin = place_of(sketch.leaves, leaf, sketch.rough) * len(query) * LEAF
    return leaf_costs(p, sketch.leaves.copies, origin, tree.stops, query)


def _thin_exactly(
    _: None, __: int, shortlist: Shortlist, size: int, k: int, p: float, cut: Cutoff
) -> tuple[int, Cutoff]:
    return make_room(shortlist, size, k, p, cut)


def _thin_roughly(
    sketch: Sketch, q: int, shortlist: Shortlist, size: int, k: int, p: float, cut: Cutoff
) -> tuple[int, Cutoff]:
    """Drop the candidates that no rounding could put among the k nearest."""
    cost, rough = cost_of_about(shortlist, size, k), sketch.rough
    radius = ((math.sqrt(cost) if p == 2 else cost) + rough.slacks[q]) * rough.growth
    limit = min(cut.limit, radius * radius if p == 2 else radius)
    return thin(shortlist, size, limit), Cutoff(limit, np.inf, 0)


open_node = either(_open_exactly, _open_roughly)
_measure_leaf = either(_measure_exactly, _measure_roughly)
_thin = either(_thin_exactly, _thin_roughly)


@subroutine
def _is_behind(tree: Tree, node: int, slot: int, cost: float, cut: Cutoff) -> bool:
    """Whether a child's rows could at best tie with the k-th nearest, and would lose."""
    return cost >= cut.tie_cost and tree.first_rows[node, slot] > cut.tie_row


@subroutine
def _read_leaves(
    tree: Tree,
    sketch: Any,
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

    Return its size and the leaves read. Few points are near enough, so they are only marked at
    first, which is quicker than packing the costs and rows of every leaf.
    """
    spare, places, start, leaves_read = shortlist.spare, shortlist.rows, size, 0
    masks, filled = shortlist.ranks, 0
    while slots and not is_crowded(size, k):
        slot = lowest_bit(slots)
        slots &= slots - 1
        cost, pending[0, np.uint64(slot)] = item(pending, slot), np.inf
        if sketch is None and _is_behind(tree, node, slot, cost, cut):
            continue
        costs = _measure_leaf(sketch, tree, node * FAN + slot, query, p, cut.limit, spare[-LEAF:])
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
        shortlist.rows[i] = item(tree.rows, place) if sketch is None else place
    return size, leaves_read


@subroutine
def _collect(
    tree: Tree,
    sketch: Any,
    queries: np.ndarray,
    q: int,
    k: int,
    p: float,
    shortlist: Shortlist,
    pending: np.ndarray,
) -> tuple[int, int]:
    """Put the k nearest, and a few more, on the shortlist. Return its size and the leaves read.

    With a sketch, the list has places in the tree for rows, and is empty if too many nearly tie.
    """
    root = len(tree.level_starts) - 1, 0
    start = 0, OPEN_CUT if sketch is None else _OPEN_ROUGH_CUT
    size, _, read = collect_below(tree, sketch, queries, q, k, p, shortlist, pending, root, start)
    return size, read


@subroutine
def collect_below(
    tree: Tree,
    sketch: Any,
    queries: np.ndarray,
    q: int,
    k: int,
    p: float,
    shortlist: Shortlist,
    pending: np.ndarray,
    top: tuple[int, int],
    so_far: tuple[int, Cutoff],
) -> tuple[int, Cutoff, int]:
    """As `_collect`, below the `top` level and node, for a list of the size and cut `so_far`."""
    starts, query, leaves_read = tree.level_starts, queries[q], 0
    (level, node), (size, cut) = top, so_far
    open_limit = OPEN_CUT.limit if sketch is None else _OPEN_ROUGH_CUT.limit
    open_node(sketch, tree, starts[level] + node, query, p, cut.limit, pending[level])
    while level <= top[0]:
        costs = load(pending, level * FAN, FAN)
        cost = lowest(costs)
        if cost > cut.limit:
            level, node = level + 1, node // FAN
        elif level:
            slot = lowest_bit(bits(costs == cost))
            pending[np.uint64(level), np.uint64(slot)] = np.inf
            if not _is_behind(tree, starts[level] + node, slot, cost, cut):
                level, node = level - 1, node * FAN + slot
                open_node(sketch, tree, starts[level] + node, query, p, cut.limit, pending[level])
        else:
            # Once there is a limit, the order of a node's leaves saves less than finding it costs.
            slots = bits(costs <= (cut.limit if cut.limit < open_limit else cost))
            size, read = _read_leaves(
                tree, sketch, node, slots, query, k, p, cut, shortlist, size, pending
            )
            leaves_read += read
            if is_crowded(size, k):
                size, cut = _thin(sketch, q, shortlist, size, k, p, cut)
                if is_crowded(size, k):
                    return 0, cut, leaves_read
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
) -> int:
    """Fill `distances` and `rows`, shape (queries, k), and return the number of leaves read.

    `pending` (levels, FAN) is scratch space: the cost of each box still to visit on the path.
    """
    total_read, k = 0, distances.shape[1]
    for q in range(len(queries)):
        size, leaves_read = _collect(tree, None, queries, q, k, p, shortlist, pending)
        write_nearest(shortlist, size, p, distances[q], rows[q])
        total_read += leaves_read
    return total_read


@subroutine
def _measure_again(
    tree: Tree,
    query: np.ndarray,
    p: float,
    places: np.ndarray,
    shortlist: Shortlist,
    leaf: np.ndarray,
) -> None:
    """Fill the shortlist with the points at these places, by laying them out as leaves."""
    origins, size = shortlist.ranks, len(places)
    for i in range(size):
        shortlist.rows[i] = item(tree.rows, places[i])
        origins[i] = (places[i] & -LEAF) * len(query) + (places[i] & (LEAF - 1))
    store(origins, size, full(0, GROUP))
    for first in range(0, size, LEAF):
        for lane in range(0, min(size - first, LEAF), GROUP):
            some = load(origins, first + lane, GROUP)
            for feature in range(len(query)):
                store(leaf, feature * LEAF + lane, gather(tree.points, feature * LEAF, some))
        store(shortlist.costs, first, leaf_costs(p, leaf, 0, tree.stops, query))


@kernel
def walk_roughly(
    tree: Tree,
    sketch: Sketch,
    queries: np.ndarray,
    p: float,
    candidates: Shortlist,
    shortlist: Shortlist,
    pending: np.ndarray,
    leaf: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """As `walk`, leaving out the queries that float32 cannot settle.

    `candidates` and `pending` are float32. `leaf` (features, LEAF) is scratch space.
    """
    k, rough, failures = distances.shape[1], sketch.rough, 0
    for q in range(len(queries)):
        size, _ = _collect(tree, sketch, rough.queries, q, k, p, candidates, pending)
        if size > k + 4:
            size, _ = _thin(sketch, q, candidates, size, k, p, _OPEN_ROUGH_CUT)
        if size:
            _measure_again(tree, queries[q], p, candidates.rows[:size], shortlist, leaf)
            write_nearest(shortlist, size, p, distances[q], rows[q])
        elif 2 * (failures := failures + 1) > q + _MAX_FAILURES:
            return
