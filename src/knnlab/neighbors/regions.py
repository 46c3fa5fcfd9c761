"""Exact search for queries that each read more leaves than the processor's cache holds.

Many queries take turns in one region of the tree, so that its leaves are fetched once for all of
them. Each query keeps its own shortlist from one region to the next.
"""

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel
from knnlab.neighbors.kernels.layout import FAN, LEAF, Tree, aligned
from knnlab.neighbors.kernels.shortlist import (
    OPEN_CUT,
    Shortlists,
    new_shortlists,
    resume,
    suspend,
    write_each_nearest,
)
from knnlab.neighbors.kernels.walk import collect_below, open_node

REGION_LEVEL = 1  # a region is a node of this level: 8,192 rows
# A query visits its nearest region in the first round, up to its 4th nearest in the second, and
# so on. Visiting the near ones first soon rules out most of the others.
_ROUND_ENDS = (0, 3, 11)
_CACHED_VALUES = 2**16  # a query that reads fewer finds most of them left by the one before
_MAX_FEATURES = 32  # beyond this, a region itself outgrows the cache
_MAX_SHARE = 1 / 7  # of the leaves; a query that reads more is better served by the scan
_MIN_QUERIES, _MAX_QUERIES = 128, 4096  # in a chunk
_MAX_NEIGHBORS, _MAX_VALUES_READ = 2**18, 2**30  # limit a chunk's memory and time


def chunk_rows(tree: Tree, n_queries: int, k: int, leaves_read: float) -> int:
    """Return how many queries to search at once, or 0 if another search suits them better."""
    leaves, features, _ = tree.points.shape
    values_read = leaves_read * LEAF * features
    if features > _MAX_FEATURES or values_read < _CACHED_VALUES:
        return 0
    size = int(min(_MAX_QUERIES, n_queries, _MAX_NEIGHBORS / k, _MAX_VALUES_READ / values_read))
    n_regions = leaves / FAN ** (REGION_LEVEL + 1)
    return size if size >= _MIN_QUERIES and n_regions < leaves_read < _MAX_SHARE * leaves else 0


def search(
    tree: Tree, p: float, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> None:
    """Fill `distances` and `rows`, shape (queries, k). The tree must have several regions."""
    queries, lists = frozen(queries), new_shortlists(*distances.shape)
    parents = np.diff(tree.level_starts, append=len(tree.boxes))[REGION_LEVEL + 1]
    costs = np.empty((len(queries), parents * FAN))
    _measure_regions(tree, queries, p, costs)
    ends = np.partition(costs, _ROUND_ENDS)[:, _ROUND_ENDS, None]
    rounds = (costs[:, None] > ends).sum(axis=1, dtype=np.uint8)
    pending = aligned((len(tree.level_starts), FAN), np.float64)
    visits = costs.T.copy(), rounds.T.copy(), len(_ROUND_ENDS) + 1
    _walk_regions(tree, queries, distances.shape[1], p, visits, lists, pending)
    write_each_nearest(lists, p, distances, rows)


@kernel
def _measure_regions(tree: Tree, queries: np.ndarray, p: float, costs: np.ndarray) -> None:
    """Fill `costs` (queries, regions) with the cost of each region's box."""
    for q in range(len(queries)):
        for first in range(0, costs.shape[1], FAN):
            parent = tree.level_starts[REGION_LEVEL + 1] + first // FAN
            open_node(tree, parent, queries[q], p, OPEN_CUT.limit, costs[q, first:])


@kernel
def _walk_regions(
    tree: Tree,
    queries: np.ndarray,
    k: int,
    p: float,
    visits: tuple[np.ndarray, np.ndarray, int],
    lists: Shortlists,
    pending: np.ndarray,
) -> None:
    """Add each query's nearest rows to its shortlist in `lists`.

    `visits` has the cost and the round of each (region, query), and the number of rounds.
    """
    costs, rounds, n_rounds = visits
    for now in range(n_rounds):
        for region in range(len(costs)):
            for q in range(len(queries)):
                if rounds[region, q] == now and costs[region, q] <= lists.limits[q]:
                    own, size, cut = resume(lists, q)
                    top, so_far = (REGION_LEVEL, region), (size, cut)
                    size, cut, _ = collect_below(
                        tree, queries[q], k, p, own, pending, top, so_far, np.inf
                    )
                    suspend(lists, q, size, cut)
