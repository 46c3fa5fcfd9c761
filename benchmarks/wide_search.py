"""Time the exact search on wide simulated rows against faiss' flat index, on one thread.

    pip install faiss-cpu
    OPENBLAS_CORETYPE=SkylakeX python benchmarks/wide_search.py [-k K] [--shapes 20000x128 ...]

faiss' OpenBLAS may pick a slow kernel by itself. SkylakeX is its best with AVX-512, and Haswell
with AVX2. The exit status is 1 if knnlab searches a large batch more slowly than faiss.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import faiss
import numpy as np
from recipe import hardware, print_table
from threadpoolctl import threadpool_info, threadpool_limits

from knnlab import KNNClassifier

SHAPES = "20000x128", "20000x384", "20000x768", "200000x128", "200000x768"
DECAYS = {"equal": 0.0, "decaying": 0.5}  # column j has the standard deviation j ** -decay
QUERIES, ROUNDS = 1000, 3
SMALL_BATCHES = {16: 4, 1: 33}  # the rows in a batch, and the batches that are timed together
Search = Callable[[np.ndarray], np.ndarray]


def knnlab_index(X: np.ndarray, k: int, metric: str) -> Search:
    model = KNNClassifier(k, metric=metric, n_jobs=1).fit(X, np.zeros(len(X), int))
    return partial(model.kneighbors, return_distance=False)


def faiss_index(X: np.ndarray, k: int, metric: str) -> Search:
    if metric == "cosine":
        flat, X = faiss.IndexFlatIP(X.shape[1]), X.copy()
        faiss.normalize_L2(X)
    else:
        flat = faiss.IndexFlatL2(X.shape[1])
    flat.add(X)

    def search(queries: np.ndarray) -> np.ndarray:
        # Matrix products are its quicker way for all but lone queries.
        faiss.cvar.distance_compute_blas_threshold = 0 if len(queries) > 1 else 2**30
        return flat.search(queries, k)[1]

    return search


def time_round(build: Callable[[], Search], queries: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Return the CPU seconds to build and search, to search again, and for each small batch."""
    start = time.process_time()
    search = build()
    found = search(queries)
    seconds = [time.process_time() - start]
    for rows, batches in {QUERIES: 1, **SMALL_BATCHES}.items():
        start = time.process_time()
        for batch in queries[: rows * batches].reshape(batches, rows, -1):
            search(batch)
        seconds.append((time.process_time() - start) / batches)
    return seconds, found


def compare(table: np.ndarray, k: int, metric: str) -> tuple[np.ndarray, float]:
    """Return the best seconds of knnlab and of faiss, and the share of equal sets of neighbours."""
    # Each library gets the floats that it works in. They take turns, so a busy spell hits both.
    contenders = (knnlab_index, table.astype(np.float64)), (faiss_index, table)
    seconds, found = [], []
    for _, (build, rows) in product(range(ROUNDS), contenders):
        times, neighbors = time_round(partial(build, rows[QUERIES:], k, metric), rows[:QUERIES])
        seconds.append(times)
        found.append(np.sort(neighbors))
    return np.reshape(seconds, (ROUNDS, 2, -1)).min(axis=0), (found[0] == found[1]).all(1).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, help="each as ROWSxCOLUMNS")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    threadpool_limits(1)
    lines, leads = [], []
    for shape in arguments.shapes:
        rows, columns = map(int, shape.split("x"))
        normal = rng.standard_normal((QUERIES + rows, columns), np.float32)
        for metric, variance in product(("euclidean", "cosine"), DECAYS):
            table = normal * np.arange(1, columns + 1, dtype=np.float32) ** -DECAYS[variance]
            (ours, theirs), same = compare(table, arguments.k, metric)
            times = (
                f"{1e3 * a:.1f} / {1e3 * b:.1f} = {a / b:.1f}×"
                for a, b in zip(theirs, ours, strict=True)
            )
            lines.append([f"{rows:,} × {columns}", metric, variance, *times, f"{same:.1%}"])
            leads.append(theirs[1] / ours[1])
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"{hardware()}; OpenBLAS kernels: {', '.join(sorted(kernels))}; k = {arguments.k}.")
    print(f"CPU milliseconds, best of {ROUNDS}, as faiss / knnlab = knnlab's lead.\n")
    batches = [f"Batch of {rows:,}" for rows in (QUERIES, *SMALL_BATCHES)]
    header = ["Rows", "Metric", "Variances", f"Build and {QUERIES:,} queries", *batches]
    print_table([*header, "Same neighbours"], lines)
    sys.exit(int(min(leads) < 1))


if __name__ == "__main__":
    main()
