"""Exact search under the order (distance, training row), in chunks and on several threads."""

import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from knnlab.neighbors import regions, scan
from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.kernels.build import LARGEST_VALUE
from knnlab.neighbors.kernels.layout import FAN, LEAF, Tree, aligned
from knnlab.neighbors.kernels.rounding import round_tree
from knnlab.neighbors.kernels.shortlist import new_shortlist
from knnlab.neighbors.kernels.walk import locate, walk
from knnlab.neighbors.threads import in_threads
from knnlab.neighbors.tree import OUT_OF_RANGE, build_tree, check_coded, restore_tree

# A chunk is small enough to stay in cache and for Ctrl-C to be quick, yet worth a thread.
_CHUNK_NEIGHBORS, _CHUNK_VALUES_READ, _MIN_CHUNK_ROWS = 2**16, 2**26, 64
_ROWS_LOCATED_AT_ONCE, _CACHED_LEVELS = (2**12, 2**16), 4
_ROWS_PER_TRIAL, _LEAST_ROWS_COUNTED = 256, 8  # so an unusual row misleads at most 32 searches

Search = Callable[[np.ndarray, np.ndarray, np.ndarray], object]
Consumer = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class _Plan(NamedTuple):
    search: Search
    chunk_rows: int
    local: bool = True  # whether the search is quicker with nearby queries together


class Index:
    """The training rows, arranged for search under any Minkowski distance."""

    def __init__(self, tree: Tree, n_rows: int) -> None:
        self._tree = tree
        self._rounded = cache(partial(round_tree, tree))  # for each order p that is scanned
        self._latest_walk = (0, 0.0), 0.0, 0  # k and p, leaves a row, rows that it may still serve
        self.n_rows, self.n_features = n_rows, tree.points.shape[1]
        self.coded_columns = np.flatnonzero(tree.coded).tolist()

    @classmethod
    def build(
        cls, X: np.ndarray, threads: int, coded_columns: ArrayLike = (), overwrite: bool = False
    ) -> Self:
        return cls(build_tree(X, threads, coded_columns, overwrite), len(X))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], threads: int = 1) -> Self:
        coded_columns = arrays.get("coded_columns", ())
        return cls(*restore_tree(arrays["points"], arrays["rows"], coded_columns, threads))

    def to_arrays(self) -> dict[str, np.ndarray]:
        coded = {"coded_columns": np.array(self.coded_columns)} if self.coded_columns else {}
        return {"points": self._tree.points, "rows": self._tree.rows, **coded}

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickled arrays are writable, which would have every kernel compiled a second time.
        return self.from_arrays, (self.to_arrays(),)

    def training_rows(self, indices: np.ndarray) -> np.ndarray:
        leaves, lanes = np.divmod(self._positions[indices], LEAF)
        return np.ascontiguousarray(self._tree.points[leaves, :, lanes])

    def search(
        self,
        X: np.ndarray,
        k: int,
        p: float,
        threads: int,
        consume: Consumer,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        """Call `consume(rows of X, distances, training rows)` on chunks of X, from any thread."""
        if not 1 <= k <= self.n_rows or X.shape[1] != self.n_features:
            raise ValueError(f"Cannot find {k} neighbours for rows of shape {X.shape}.")
        if not -LARGEST_VALUE <= X.min() <= X.max() <= LARGEST_VALUE:
            raise ValueError(OUT_OF_RANGE)
        check_coded(X, self._tree.coded)
        search, most_rows, local = self._plan(X, k, p)
        n_chunks = math.ceil(len(X) / most_rows)
        if len(X) >= _MIN_CHUNK_ROWS * threads:
            n_chunks = math.ceil(n_chunks / threads) * threads

        def work(chunk: np.ndarray) -> int:
            found = _empty_neighbors(len(chunk), k)
            search(X.take(chunk, axis=0), *found)
            consume(chunk, *found)
            return len(chunk)

        order = self._by_locality(X, threads) if local else np.arange(len(X))
        chunks = np.array_split(order, min(n_chunks, len(X)))
        for rows_done in in_threads(work, chunks, threads):
            if on_progress:
                on_progress(rows_done)

    def nearest(
        self, X: np.ndarray, k: int, p: float, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and training rows that `search` finds, each (rows of X, k)."""
        distances, found = np.empty((len(X), k)), np.empty((len(X), k), np.intp)

        def store(rows: np.ndarray, near: np.ndarray, positions: np.ndarray) -> None:
            distances[rows], found[rows] = near, positions

        self.search(X, k, p, threads, store)
        return distances, found

    def _plan(self, X: np.ndarray, k: int, p: float) -> _Plan:
        """Return the quickest search. The walk, the regions and the scan give the same answer."""
        walk_tree, scan_cost = partial(self._walk, p), scan.cost(self._tree, len(X), k, p)
        leaves_read = self._leaves_read(X, k, p, enough=2 * scan_cost)
        if leaves_read is None:
            return _Plan(walk_tree, 1)
        if chunk_rows := regions.chunk_rows(self._tree, len(X), k, leaves_read):
            return _Plan(partial(regions.search, self._tree, p), chunk_rows)
        if leaves_read > scan_cost:
            scan_rows = partial(scan.search, self._tree, self._rounded(p), p)
            return _Plan(scan_rows, scan.chunk_rows(self._tree, k), local=False)
        most_rows = _CHUNK_VALUES_READ / (leaves_read * LEAF * self.n_features)
        return _Plan(walk_tree, math.ceil(min(_CHUNK_NEIGHBORS / k, most_rows)))

    def _leaves_read(self, X: np.ndarray, k: int, p: float, enough: float) -> float | None:
        """Estimate the leaves that the walk reads for a row of X, unless X is too short to try.

        On wide data one walk takes longer than the scan of a small batch. So the trial ends once
        the estimate is past `enough`, and the latest walk's figure serves the next few batches.
        """
        settings, leaves_read, rows_left = self._latest_walk
        rows_left -= max(len(X), _LEAST_ROWS_COUNTED)
        if settings == (k, p) and rows_left >= 0:
            self._latest_walk = settings, leaves_read, rows_left
            return leaves_read
        if len(X) < 4:
            return None
        n_trials = min(len(X) // 512 + 1, 16)
        trials = X[len(X) // (2 * n_trials) :: len(X) // n_trials]
        found = _empty_neighbors(len(trials), k)
        return self._walk(p, trials, *found, enough * len(trials)) / len(trials)

    def _walk(
        self,
        p: float,
        queries: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
        most_leaves: float = math.inf,
    ) -> int:
        k, pending = distances.shape[1], aligned((len(self._tree.level_starts), FAN), np.float64)
        queries, shortlist = frozen(queries), new_shortlist(k)
        read = walk(self._tree, queries, p, shortlist, pending, distances, rows, most_leaves)
        self._latest_walk = (k, p), read / len(queries), _ROWS_PER_TRIAL
        return read

    def _by_locality(self, X: np.ndarray, threads: int) -> np.ndarray:
        """Return an order of X that puts nearby rows together, so that they share cached leaves."""
        # A large tree's lowest level outgrows the cache, so the rows are placed one level higher.
        skipped = int(len(self._tree.level_starts) > _CACHED_LEVELS)
        top = self._tree._replace(level_starts=self._tree.level_starts[skipped:])
        step = int(np.clip(math.ceil(len(X) / threads), *_ROWS_LOCATED_AT_ONCE))

        def find_homes(start: int) -> np.ndarray:
            queries = frozen(X[start : start + step])
            homes = np.empty(len(queries), np.int64)
            locate(top, queries, homes)
            return homes * len(X) + np.arange(start, start + len(homes))

        starts = range(0, len(X), step)
        # Sorting (home, row) as one integer is several times quicker than an argsort.
        return np.sort(np.concatenate([*in_threads(find_homes, starts, threads)])) % len(X)

    @cached_property
    def _positions(self) -> np.ndarray:
        """Where each training row lies in the tree."""
        positions = np.empty(self.n_rows, np.int32)
        positions[self._tree.rows.reshape(-1)[: self.n_rows]] = np.arange(self.n_rows, dtype="i4")
        return positions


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
    """As `Index.search`, for points from a metric's `Embedding`, such as the cosine distance's.

    An embedding rounds, so equally distant rows come out a few digits apart. Distances within that
    error count as ties. It finds `width` rows, and searches again where a tie reaches past them.
    """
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

            search_embedded(index, again, k, p, 1, store, width=4 * width)
            indices[unsettled] = wider[copies]
        consume(rows, distances[:, :k], indices)

    index.search(points, width, p, threads, settle, on_progress)


def _empty_neighbors(n_queries: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((n_queries, k)), np.empty((n_queries, k), np.int32)
