"""The candidates for a query's k nearest: appended unsorted, thinned now and then, sorted once.

A heap would mispredict a branch at every step, while counting with SIMD hardly branches at all.
"""

from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.lanes import (
    count,
    full,
    larger,
    load,
    lowest,
    root,
    smaller,
    store,
    store_chosen,
    tally,
    total,
    where,
)
from knnlab.neighbors.kernels.layout import FAN, LEAF, aligned

_STEP = 16  # candidates handled at once
_MAX_RANKED = 1024  # beyond this, heapsort beats comparing all pairs
_MAX_BISECTIONS = 16
# Squares this close can have the same root, and then the training row decides.
_SAME_ROOT = 1 + 2.0**-49


class Shortlist(NamedTuple):
    costs: np.ndarray
    rows: np.ndarray
    distances: np.ndarray  # the candidates' distances, filled by `_sort`
    order: np.ndarray  # their positions from nearest to farthest, filled by `_sort`
    ranks: np.ndarray  # scratch space
    spare: np.ndarray  # scratch space for the costs of a node's points and of one more leaf


class Cutoff(NamedTuple):
    """Rules out the rows that can no longer be among the k nearest.

    Those cost more than `limit`, or cost at least `tie_cost` and come after `tie_row`.
    """

    limit: float
    tie_cost: float
    tie_row: int


# The limit is finite, so that it shuts out the tree's unused places.
OPEN_CUT = Cutoff(float(np.finfo(np.float64).max), np.inf, 0)


def new_shortlist(k: int) -> Shortlist:
    size = 2 * k + 4 * LEAF  # room for a crowded list, one more leaf, and a vector of padding
    kinds = np.float64, np.int32, np.float64, np.uint32, np.int64
    spare = aligned(((FAN + 1) * LEAF,), np.float64)
    return Shortlist._make([*(np.zeros(size, kind) for kind in kinds), spare])


class Shortlists(NamedTuple):
    """A shortlist and its `Cutoff` for each of many queries that take turns."""

    costs: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray
    limits: np.ndarray
    tie_costs: np.ndarray
    tie_rows: np.ndarray
    shared: Shortlist  # lends its scratch space to each


def new_shortlists(n_queries: int, k: int) -> Shortlists:
    shared = new_shortlist(k)
    lists = (np.tile(part, (n_queries, 1)) for part in (shared.costs, shared.rows))
    states = (np.full(n_queries, value) for value in (0, *OPEN_CUT))
    return Shortlists._make([*lists, *states, shared])


@subroutine
def resume(lists: Shortlists, q: int) -> tuple[Shortlist, int, Cutoff]:
    """Return the shortlist of query `q`, with its size and cutoff."""
    _, _, distances, order, ranks, spare = lists.shared
    own = Shortlist(lists.costs[q], lists.rows[q], distances, order, ranks, spare)
    return own, lists.sizes[q], Cutoff(lists.limits[q], lists.tie_costs[q], lists.tie_rows[q])


@subroutine
def suspend(lists: Shortlists, q: int, size: int, cut: Cutoff) -> None:
    lists.sizes[q] = size
    lists.limits[q], lists.tie_costs[q], lists.tie_rows[q] = cut


@subroutine
def append(shortlist: Shortlist, size: int, costs: Any, rows: Any, chosen: Any) -> int:
    store_chosen(shortlist.costs, size, costs, chosen)
    store_chosen(shortlist.rows, size, rows, chosen)
    return size + count(chosen)


@subroutine
def is_crowded(size: int, k: int) -> bool:
    return size >= k + k // 2 + 4


@subroutine
def make_room(shortlist: Shortlist, size: int, k: int, p: float, cut: Cutoff) -> tuple[int, Cutoff]:
    """Drop candidates that cannot be among the k nearest. Return the new size and cut."""
    limit = min(cut.limit, _kth_cost_bound(shortlist, size, k) * _SAME_ROOT)
    size = _thin(shortlist, size, limit)
    if not is_crowded(size, k):
        return size, Cutoff(limit, cut.tie_cost, cut.tie_row)
    _sort(shortlist, size, p)
    cost, row = _keep_nearest(shortlist, size, k)
    return k, Cutoff(min(limit, cost * _SAME_ROOT), cost, row)


@subroutine
def write_nearest(
    shortlist: Shortlist, size: int, p: float, distances: np.ndarray, rows: np.ndarray
) -> None:
    k = len(distances)
    if size > k + 4:
        size = _thin(shortlist, size, _kth_cost_bound(shortlist, size, k) * _SAME_ROOT)
    _sort(shortlist, size, p)
    for j in range(k):
        distances[j] = shortlist.distances[shortlist.order[j]]
        rows[j] = shortlist.rows[shortlist.order[j]]


@kernel
def write_each_nearest(
    lists: Shortlists, p: float, distances: np.ndarray, rows: np.ndarray
) -> None:
    for q in range(len(distances)):
        own, size, _ = resume(lists, q)
        write_nearest(own, size, p, distances[q], rows[q])


@subroutine
def _kth_cost_bound(shortlist: Shortlist, size: int, k: int) -> float:
    """Return an upper bound on the k-th lowest cost, by bisection. Pad the list with infinity."""
    costs = shortlist.costs
    least, most = full(np.inf, _STEP), full(0.0, _STEP)
    store(costs, size, least)
    for i in range(0, size, _STEP):
        some = load(costs, i, _STEP)
        least, most = smaller(least, some), where(some < np.inf, larger(most, some), most)
    low, high = lowest(least), -lowest(most * -1.0)
    for _ in range(_MAX_BISECTIONS):
        middle, counts = (low + high) / 2, full(0, _STEP)
        for i in range(0, size, _STEP):
            counts = tally(counts, load(costs, i, _STEP) <= middle)
        within = total(counts)
        low, high = (middle, high) if within < k else (low, middle)
        if k <= within <= k + k // 16 + 1:
            break
    return float(high)


@subroutine
def _thin(shortlist: Shortlist, size: int, limit: float) -> int:
    """Keep those of a padded list that cost at most `limit`, and return how many that is."""
    costs, kept = shortlist.costs, 0
    for i in range(0, size, _STEP):
        some = load(costs, i, _STEP)
        kept = append(shortlist, kept, some, load(shortlist.rows, i, _STEP), some <= limit)
    return kept


@subroutine
def _sort(shortlist: Shortlist, size: int, p: float) -> None:
    """Order the candidates by (distance, training row)."""
    for i in range(0, size, _STEP):
        costs = load(shortlist.costs, i, _STEP)
        store(shortlist.distances, i, root(costs) if p == 2 else costs)
    if size > _MAX_RANKED:
        _heapsort(shortlist, size)
    else:
        _rank_sort(shortlist, size)


@subroutine
def _keep_nearest(shortlist: Shortlist, size: int, k: int) -> tuple[float, np.int64]:
    """Cut a sorted shortlist down to its first k, and return the k-th's cost and row."""
    costs, rows, distances = shortlist.costs, shortlist.rows, shortlist.distances
    last = shortlist.order[k - 1]
    cost, row, distance, kept = costs[last], rows[last], distances[last], 0
    for i in range(size):
        wanted = distances[i] < distance or (distances[i] == distance and rows[i] <= row)
        costs[kept], rows[kept] = costs[i], rows[i]
        kept += wanted
    return cost, np.int64(row)


@subroutine
def _rank_sort(shortlist: Shortlist, size: int) -> None:
    """Place each candidate by counting those nearer, then put equal distances in row order."""
    distances, order, ranks = shortlist.distances, shortlist.order, shortlist.ranks
    for i in range(0, size, _STEP):
        some, nearer = load(distances, i, _STEP), full(0, _STEP)
        for j in range(size):
            nearer = tally(nearer, full(distances[j], _STEP) < some)
        store(ranks, i, nearer)
    rank_sum = 0
    for i in range(size):
        rank = ranks[i]
        order[np.uint64(rank)] = i
        rank_sum += rank
    if rank_sum != size * (size - 1) // 2:
        _break_ties(shortlist, size)


@subroutine
def _break_ties(shortlist: Shortlist, size: int) -> None:
    """Equal distances got equal ranks. Insert each in row order among the places they share."""
    rows, order = shortlist.rows, shortlist.order
    for i in range(size):
        order[i] = size
    for i in range(size):
        place, moving = shortlist.ranks[i], np.uint32(i)
        while order[place] != size:
            if rows[order[place]] > rows[moving]:
                order[place], moving = moving, order[place]
            place += 1
        order[place] = moving


@subroutine
def _heapsort(shortlist: Shortlist, size: int) -> None:
    order = shortlist.order
    for i in range(size):
        order[i] = i
    unheaped = size // 2
    while size > 1:
        if unheaped:
            unheaped -= 1
        else:
            size -= 1
            order[0], order[size] = order[size], order[0]
        parent = unheaped
        while 2 * parent + 1 < size:
            child = 2 * parent + 1
            if child + 1 < size and _precedes(shortlist, order[child], order[child + 1]):
                child += 1
            if _precedes(shortlist, order[child], order[parent]):
                break
            order[parent], order[child] = order[child], order[parent]
            parent = child


@subroutine
def _precedes(shortlist: Shortlist, a: int, b: int) -> bool:
    first, second = shortlist.distances[a], shortlist.distances[b]
    return first < second or (first == second and shortlist.rows[a] < shortlist.rows[b])
