"""Exact search for data so wide that the tree would skip little.

A float32 pass over all rows, with a bound on its error, picks the few to measure exactly.
"""

import numpy as np

from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.kernels.layout import GROUP, LEAF, Tree, aligned_zeros
from knnlab.neighbors.kernels.passes import exact_pass, rough_pass
from knnlab.neighbors.kernels.shortlist import new_shortlist

ORDERS = (1, 2, np.inf)
MAX_FEATURES = 2**20  # keeps float32's relative error below 1/2

_MAX_QUERIES, _MAX_MINIMA = 256, 2**24
_FARTHEST = 1e12  # in units of the data's extent; squares of this still fit float32
_UNDERFLOW = 1e-15  # in the same units; more than float32 or float64 can lose to underflow


class Scan:
    def __init__(self, tree: Tree, p: float) -> None:
        self._tree, self._p = tree, p
        self._n_groups = tree.rows.size // GROUP
        self.chunk_rows = min(max(_MAX_MINIMA // self._n_groups, 2), _MAX_QUERIES)
        # Centred, so that a large offset does not use up float32's digits.
        sample = tree.points[:: len(tree.points) // 32 + 1, :, 0]
        paired = tree.coded | np.roll(tree.coded, 1)
        self._centre = np.where(paired, 0, np.median(sample, axis=0))
        root = tree.boxes[-1]
        extents = root[:, 1].max(axis=1) - np.where(paired, 0, root[:, 0].min(axis=1))
        self._scales = np.where(tree.coded, 1, 1 / max(extents[~tree.coded].max(), 1e-100))

    def search(self, queries: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
        """Fill `distances` and `rows`, shape (queries, k). The tree must hold k groups of rows."""
        k = distances.shape[1]
        scaled = (queries - self._centre) * self._scales
        rough = scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        tile = aligned_zeros((queries.shape[1], LEAF), np.float32)
        minima = np.empty((len(queries), self._n_groups), np.float32)
        rough_pass(self._tree, self._centre, self._scales, rough, self._p, tile, minima)
        limits = self._widen(np.partition(minima, k - 1)[:, k - 1], rough)
        limits[np.abs(scaled).max(axis=1) > _FARTHEST] = np.inf
        wanted = minima <= limits[:, None]
        exact_pass(self._tree, frozen(queries), self._p, wanted, new_shortlist(k), distances, rows)

    def _widen(self, costs: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Widen each query's k-th float32 cost into a limit that its true k nearest lie within.

        By the triangle inequality, a rough distance is within e * (distance + 2 * |query|) of the
        exact one, where e covers the rounding of the inputs and of the sum. That applies twice:
        to the k rows, then to the nearest.
        """
        error = (queries.shape[1] + 8) * 2.0**-23
        exponent = 2 if self._p == 2 else 1
        sizes = np.linalg.norm(np.where(self._tree.coded, 0, queries.astype(float)), self._p, 1)
        radii = costs.astype(np.float64) ** (1 / exponent) + 4 * error * sizes + _UNDERFLOW
        return ((radii * (1 + 4 * error)) ** exponent).astype(np.float32)
