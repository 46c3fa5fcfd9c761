"""Time knnlab's exact search against its peers, all on the same number of threads.

pip install pynanoflann pykdtree faiss-cpu scikit-learn-intelex napf pynear ironforest flannrust
KNNLAB_REFERENCE_DATA=folder python benchmarks/search.py [--threads N] [--avx2] [--peers-only]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import faiss
import flannrust
import ironforest
import napf
import numpy as np
import pynanoflann
import pynear
from joblib import cpu_count
from pykdtree.kdtree import KDTree
from recipe import POWER, K, Split, hardware, load_window, print_table
from scipy.spatial import cKDTree
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier
from sklearnex.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from knnlab import KNNClassifier

ORDERS = {"manhattan": 1, "euclidean": 2}
LEAF_SIZES = (16, 32, 64)
ROUNDS, SECONDS_PER_CONTENDER = 10, 1.0
AVX2 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2"}
Work = Callable[[], Any]

FIRST_USE = """
import time
from knnlab import KNNClassifier
start = time.perf_counter()
KNNClassifier(1).fit([[0], [1]], [0, 1]).predict([[0]])
print(time.perf_counter() - start)
"""


def race(contenders: Sequence[Work]) -> list[tuple[float, np.ndarray]]:
    """Return each one's best time and result. They take turns, so a busy spell hits them alike."""
    times: list[list[float]] = [[] for _ in contenders]
    results = {}
    for _ in range(ROUNDS):
        for place, work in enumerate(contenders):
            if sum(times[place]) < SECONDS_PER_CONTENDER:
                start = time.perf_counter()
                results[place] = work()
                times[place].append(time.perf_counter() - start)
    return [(min(times[place]), result) for place, result in results.items()]


def peers(X: np.ndarray, queries: np.ndarray, metric: str, threads: int) -> dict[str, list[Work]]:
    """Return, for each peer that has the metric, its settings as calls that build and search."""
    p = ORDERS[metric]

    def scipy(leaf: int) -> np.ndarray:
        tree = cKDTree(X, leaf, balanced_tree=False)
        return tree.query(queries, K, p=p, workers=threads)[1]

    def nanoflann(leaf: int) -> np.ndarray:
        tree = pynanoflann.KDTree(K, metric=f"l{p}", leaf_size=leaf)
        tree.fit(X)
        return tree.kneighbors(queries, n_jobs=threads)[1]

    def pykdtree(leaf: int) -> np.ndarray:
        return KDTree(X, leaf).query(queries, K)[1]

    def napf_tree(leaf: int) -> np.ndarray:
        return napf.KDT(X, p, leaf, threads).knn_search(queries, K, threads)[1]

    def flann(leaf: int) -> np.ndarray:
        return flannrust.KDTree(X, leaf, f"l{p}", threads).query(queries, K, workers=threads)[1]

    def iron(leaf: int) -> Any:
        return ironforest.spatial.KDTree(X, leaf, metric).query_knn(queries, K).indices

    def vantage_points() -> np.ndarray:
        tree = pynear.VPTreeL2Index() if p == 2 else pynear.VPTreeL1Index()
        tree.set(centred(X))
        return tree.searchKNN_arrays(centred(queries), K)[0]

    def centred(rows: np.ndarray) -> np.ndarray:
        # FAISS and pynear work in float32 only. Centring leaves them more digits.
        return (rows - X.mean(axis=0)).astype(np.float32)

    def faiss_flat() -> np.ndarray:
        flat = faiss.IndexFlat(X.shape[1], faiss.METRIC_L2 if p == 2 else faiss.METRIC_L1)
        flat.add(centred(X))
        return flat.search(centred(queries), K)[1]

    def intelex(algorithm: str) -> np.ndarray:
        model = NearestNeighbors(n_neighbors=K, algorithm=algorithm, metric=metric, n_jobs=threads)
        return model.fit(X).kneighbors(queries)[1]

    found: dict[str, list[Work]] = {
        "SciPy cKDTree": [partial(scipy, leaf) for leaf in LEAF_SIZES],
        "pynanoflann": [partial(nanoflann, leaf) for leaf in LEAF_SIZES],
        "napf": [partial(napf_tree, leaf) for leaf in LEAF_SIZES],
        "flannrust": [partial(flann, leaf) for leaf in LEAF_SIZES],
        "ironforest": [partial(iron, leaf) for leaf in LEAF_SIZES],
        "pynear": [vantage_points],
        "FAISS flat": [faiss_flat],
        "scikit-learn-intelex": [partial(intelex, name) for name in ("kd_tree", "brute")],
    }
    if p == 2:
        found["pykdtree"] = [partial(pykdtree, leaf) for leaf in LEAF_SIZES]
    return found


def search_rows(data: Split, metric: str, threads: int) -> list[list[str]]:
    # Trees are quicker on queries sorted by locality. The peers get that order for free.
    order = cKDTree(data.X_test).indices
    others = peers(data.X_train, data.X_test[order], metric, threads)
    model = KNNClassifier(K, metric=metric, n_jobs=threads)

    def knnlab() -> np.ndarray:
        return model.fit(data.X_train, data.y_train).kneighbors(data.X_test)[1]

    results = iter(race([knnlab, *chain(*others.values())]))
    ours, exact = next(results)
    rows = [[metric, "knnlab", f"{ours:.3f}", "", ""]]
    for name, settings in others.items():
        seconds, found = min(islice(results, len(settings)), key=lambda result: result[0])
        same = (np.sort(np.asarray(found)) == np.sort(exact[order])).all(axis=1).mean()
        rows.append([metric, name, f"{seconds:.3f}", f"{seconds / ours:.1f}×", f"{same:.2%}"])
    return rows


def predict_row(name: str, data: Split, k: int, metric: str, threads: int) -> list[str]:
    shared = {"n_neighbors": k, "metric": metric, "n_jobs": threads}
    models = [
        KNNClassifier(weights="distance", power=POWER, **shared),
        KNeighborsClassifier(weights=lambda distances: distances**-POWER, **shared),
    ]

    def predict(model: KNNClassifier | KNeighborsClassifier) -> np.ndarray:
        return model.fit(data.X_train, data.y_train).predict(data.X_test)

    (ours, labels), (theirs, their_labels) = race([partial(predict, model) for model in models])
    same = (labels == their_labels).mean()
    times = f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}×"
    return [name, metric, str(k), *times, f"{same:.2%}"]


def wide_tables() -> dict[str, Split]:
    X, y = load_digits(return_X_y=True)
    tables = {"digits, 1,347 × 64": Split(X[:1347], y[:1347], X[1347:], y[1347:])}
    rng = np.random.default_rng(0)
    for n_features in (20, 128):
        X, y = rng.normal(size=(51_000, n_features)), rng.integers(0, 10, 51_000)
        split = Split(X[:50_000], y[:50_000], X[50_000:], y[50_000:])
        tables[f"simulated, 50,000 × {n_features}"] = split
    return tables


def first_use_seconds() -> list[float]:
    """Time a first fit and predict in two new processes: one compiles, the next finds the cache."""
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", FIRST_USE], {**os.environ, "NUMBA_CACHE_DIR": cache}
        return [float(subprocess.check_output(command, env=env)) for _ in range(2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--avx2", action="store_true", help="compile knnlab without AVX-512")
    parser.add_argument("--peers-only", action="store_true", help="print the first table only")
    arguments = parser.parse_args()
    threads = arguments.threads
    # Libraries read these as they load, so the script starts again.
    settings = {"RAYON_NUM_THREADS": str(threads), **(AVX2 if arguments.avx2 else {})}
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **settings})
    window, wide = load_window(), wide_tables()
    KNNClassifier(K).fit(window.X_train, window.y_train).predict(window.X_test)
    for data in wide.values():  # With the line above, this compiles every search before any timing.
        KNNClassifier().fit(data.X_train, data.y_train).predict(data.X_test[:50])
    machine = hardware() + "; knnlab compiled for AVX2" * arguments.avx2
    print(f"{machine}; {threads} threads; best of up to {ROUNDS} runs, in seconds.\n")
    with threadpool_limits(threads):
        print(f"Build and search on the check-in window, k = {K}, each peer at its best setting:\n")
        print_table(
            ["Metric", "Library", "Time", "knnlab's speed-up", "Same neighbours"],
            [row for metric in ORDERS for row in search_rows(window, metric, threads)],
        )
        if arguments.peers_only:
            return
        print("Fit and distance-weighted predict:\n")
        cases = [("check-in window", window, K)]
        cases += [(name, data, k) for name, data in wide.items() for k in (5, K)]
        print_table(
            ["Data", "Metric", "k", "knnlab", "scikit-learn", "Speed-up", "Same labels"],
            [predict_row(*case, metric, threads) for case in cases for metric in ORDERS],
        )
    compiling, cached = first_use_seconds()
    print(f"First use: {compiling:.1f} s to compile, then {cached:.2f} s in each new process.")


if __name__ == "__main__":
    main()
