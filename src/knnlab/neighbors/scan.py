"""Exact search for data so wide that the tree would skip little.

A float32 pass over all rows, with a bound on its error, picks the few to measure exactly.
"""

import numpy as np

from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.kernels.layout import GROUP, LEAF, Tree, aligned
from knnlab.neighbors.kernels.passes import exact_pass, rough_pass
from knnlab.neighbors.kernels.shortlist import new_shortlist
from knnlab.neighbors.rough import make_rough

_MAX_QUERIES, _MAX_MINIMA = 256, 2**24


class Scan:
    def __init__(self, tree: Tree, p: float) -> None:
        self._tree, self._p = tree, p
        self._n_groups = tree.rows.size // GROUP
        self.chunk_rows = min(max(_MAX_MINIMA // self._n_groups, 2), _MAX_QUERIES)

    def search(self, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
        """Fill `distances` and `rows`, shape (queries, k). The tree must hold k groups of rows."""
        k, rough = distances.shape[1], make_rough(self._tree, queries, self._p)
        tile = aligned((queries.shape[1], LEAF), np.float32)
        minima = np.empty((len(queries), self._n_groups), np.float32)
        rough_pass(self._tree, rough, self._p, tile, minima)
        exponent = 2 if self._p == 2 else 1
        radii = np.partition(minima, k - 1)[:, k - 1].astype(np.float64) ** (1 / exponent)
        limits = ((radii + rough.slacks) * rough.growth) ** exponent
        wanted = minima <= limits.astype(np.float32)[:, None]
        exact_pass(self._tree, frozen(queries), self._p, wanted, new_shortlist(k), distances, rows)
