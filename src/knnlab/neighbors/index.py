"""Exact search under the order (distance, training row)."""

import numpy as np
from scipy.spatial import cKDTree

from knnlab.neighbors.threads import in_threads

METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski")


def minkowski_order(metric, p):
    return float({"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}.get(metric, p))


class Index:
    def __init__(self, points):
        self.points = points
        self.n_rows, self.n_features = points.shape

    @classmethod
    def build(cls, X, threads):
        return cls(X.copy())

    def to_arrays(self):
        return {"points": self.points}

    @classmethod
    def from_arrays(cls, arrays):
        return cls(arrays["points"])

    def training_rows(self, indices):
        return self.points[indices]

    def search(self, X, k, p, threads, consume, on_progress=None):
        tree = cKDTree(self.points)

        def work(rows):
            wide = min(k + 1, self.n_rows)
            while True:
                d, i = tree.query(X[rows], list(range(1, wide + 1)), p=p)
                if wide == self.n_rows or (d[:, -1] > d[:, k - 1]).all():
                    break
                wide = min(2 * wide, self.n_rows)
            order = np.lexsort((i, d))[:, :k]
            consume(rows, np.take_along_axis(d, order, 1), np.take_along_axis(i, order, 1))
            return len(rows)

        for done in in_threads(work, np.array_split(np.arange(len(X)), len(X) // 512 + 1), threads):
            if on_progress:
                on_progress(done)
