"""Exact search under a metric that has an embedding, such as the cosine distance.

Embedding rounds, so rows that are equally far, such as scaled copies, come out a few digits apart.
Distances within that error count as equal, and their rows are put in order again.
"""

from collections.abc import Callable

import numpy as np

from knnlab.neighbors.index import Consumer, Index

_GROWTH = 4


def search_embedded(
    index: Index,
    points: np.ndarray,
    k: int,
    p: float,
    threads: int,
    consume: Consumer,
    on_progress: Callable[[int], object] | None = None,
    width: int = 0,
) -> None:
    """As `Index.search`. It looks at `width` rows, and at more where a tie reaches past them."""
    width = min(width or k + 1, index.n_rows)
    error = 4 * (index.n_features + 8) * np.finfo(np.float64).eps

    def settle(rows: np.ndarray, near: np.ndarray, found: np.ndarray) -> None:
        farther = np.diff(near, prepend=0) > error
        distances = np.maximum.accumulate(near * farther, axis=1)
        indices = np.take_along_axis(found, np.lexsort((found, distances))[:, :k], axis=1)
        unsettled = distances[:, k - 1] == distances[:, -1]
        if width < index.n_rows and unsettled.any():
            # Long ties come from repeated rows, and then the queries repeat too.
            again, copies = np.unique(points[rows[unsettled]], axis=0, return_inverse=True)
            wider = np.empty((len(again), k), indices.dtype)

            def store(rows: np.ndarray, _: np.ndarray, found: np.ndarray) -> None:
                wider[rows] = found

            search_embedded(index, again, k, p, 1, store, width=width * _GROWTH)
            indices[unsettled] = wider[copies]
        consume(rows, distances[:, :k], indices)

    index.search(points, width, p, threads, settle, on_progress)
