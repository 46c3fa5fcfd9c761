"""The walk, a region at a time. Each query keeps its own shortlist between regions."""

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.layout import FAN, Tree
from knnlab.neighbors.kernels.shortlist import OPEN_CUT, Cutoff, Shortlist, write_nearest
from knnlab.neighbors.kernels.walk import collect_below, open_node

REGION_LEVEL = 1  # a region is a node of this level: 8,192 rows


@kernel
def measure_regions(tree: Tree, queries: np.ndarray, p: float, costs: np.ndarray) -> None:
    """Fill `costs` (queries, regions) with the cost of each region's box."""
    for q in range(len(queries)):
        for first in range(0, costs.shape[1], FAN):
            parent = tree.level_starts[REGION_LEVEL + 1] + first // FAN
            open_node(None, tree, parent, queries[q], p, OPEN_CUT.limit, costs[q, first:])


@subroutine
def _own(lists: tuple[np.ndarray, ...], q: int, shared: Shortlist) -> Shortlist:
    _, _, distances, order, ranks, spare = shared
    return Shortlist(lists[0][q], lists[1][q], distances, order, ranks, spare)


@kernel
def walk_regions(
    tree: Tree,
    queries: np.ndarray,
    p: float,
    visits: tuple[np.ndarray, np.ndarray, int],
    lists: tuple[np.ndarray, ...],
    cuts: tuple[np.ndarray, ...],
    shared: Shortlist,
    pending: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill `distances` and `rows`, as `walk` does.

    `visits` has the cost and the round of each (region, query), and the number of rounds. For each
    query, `lists` has its shortlist's costs and rows, and `cuts` that list's size and its `Cutoff`.
    """
    (costs, rounds, n_rounds), (sizes, limits, tie_costs, tie_rows) = visits, cuts
    k = distances.shape[1]
    for now in range(n_rounds):
        for region in range(len(costs)):
            for q in range(len(queries)):
                if rounds[region, q] == now and costs[region, q] <= limits[q]:
                    top, own = (REGION_LEVEL, region), _own(lists, q, shared)
                    so_far = sizes[q], Cutoff(limits[q], tie_costs[q], tie_rows[q])
                    sizes[q], cut, _ = collect_below(
                        tree, None, queries, q, k, p, own, pending, top, so_far
                    )
                    limits[q], tie_costs[q], tie_rows[q] = cut
    for q in range(len(queries)):
        write_nearest(_own(lists, q, shared), sizes[q], p, distances[q], rows[q])
