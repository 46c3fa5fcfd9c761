"""Exact search for queries that each read more leaves than the processor's cache holds.

Many queries take turns in one region of the tree, so that its leaves are fetched once for all.
"""

import numpy as np

from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.kernels.layout import FAN, LEAF, Tree, aligned
from knnlab.neighbors.kernels.regions import REGION_LEVEL, measure_regions, walk_regions
from knnlab.neighbors.kernels.shortlist import OPEN_CUT, new_shortlist

# Each round takes a query up to its region of this rank. Near ones first soon narrow the search.
_ROUND_ENDS = (0, 3, 11)
_CACHED_VALUES = 2**18  # a query that reads fewer finds most of them left by the one before
_MAX_FEATURES = 32  # beyond this, a region itself outgrows the cache
_MAX_SHARE = 1 / 4  # of the leaves; a query that reads more is better served by the scan
_MIN_QUERIES, _MAX_QUERIES = 128, 1024  # in a chunk,
_MAX_NEIGHBORS, _MAX_VALUES_READ = 2**18, 2**30  # within limits on its memory and its time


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
    queries, shortlist = frozen(queries), new_shortlist(distances.shape[1])
    parents = np.diff(tree.level_starts, append=len(tree.boxes))[REGION_LEVEL + 1]
    costs = np.empty((len(queries), parents * FAN))
    measure_regions(tree, queries, p, costs)
    ends = np.partition(costs, _ROUND_ENDS)[:, _ROUND_ENDS, None]
    rounds = (costs[:, None] > ends).sum(axis=1, dtype=np.uint8)
    lists = tuple(np.tile(part, (len(queries), 1)) for part in (shortlist.costs, shortlist.rows))
    cuts = tuple(np.full(len(queries), value) for value in (0, *OPEN_CUT))
    pending = aligned((len(tree.level_starts), FAN), np.float64)
    visits = costs.T.copy(), rounds.T.copy(), len(_ROUND_ENDS) + 1
    walk_regions(tree, queries, p, visits, lists, cuts, shortlist, pending, distances, rows)
