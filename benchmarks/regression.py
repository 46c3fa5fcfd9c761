"""Time KNNRegressor against scikit-learn's, on simulated rows of eight correlated columns.

python benchmarks/regression.py [--rows N] [--threads N]
"""

import argparse
import time

import numpy as np
from joblib import cpu_count
from recipe import hardware, print_table
from sklearn.neighbors import KNeighborsRegressor

from knnlab import KNNRegressor

COLUMNS, K, ROUNDS = 8, 15, 3


def simulate(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, COLUMNS)) @ rng.normal(size=(COLUMNS, COLUMNS))
    X /= X.std(axis=0)
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.1, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="a fifth of them are predicted")
    parser.add_argument("--threads", type=int, default=cpu_count())
    arguments = parser.parse_args()
    (X, y), cut = simulate(arguments.rows), arguments.rows * 4 // 5
    KNNRegressor(K).fit(X[:100], y[:100]).predict(X[:100])  # Compile before any timing.
    lines = []
    for weights in ("uniform", "distance"):
        seconds, predictions = np.empty((ROUNDS, 2)), {}
        # They take turns, so that a busy spell hits them alike.
        for turn, place in np.ndindex(seconds.shape):
            kind = (KNNRegressor, KNeighborsRegressor)[place]
            model, start = kind(K, weights=weights, n_jobs=arguments.threads), time.perf_counter()
            predictions[place] = model.fit(X[:cut], y[:cut]).predict(X[cut:])
            seconds[turn, place] = time.perf_counter() - start
        ours, theirs = seconds.min(axis=0)
        difference = np.abs(predictions[0] - predictions[1]).max()
        times = f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}×"
        lines.append([weights, *times, f"{difference:.0e}"])
    print(f"{hardware()}; {arguments.threads} threads; best of {ROUNDS} runs, in seconds.\n")
    print(f"Fit on {cut:,} simulated rows and predict {len(X) - cut:,}, k = {K}:\n")
    print_table(["Weights", "knnlab", "scikit-learn", "Speed-up", "Largest difference"], lines)


if __name__ == "__main__":
    main()
