"""Where kNN in a learned space beats plain kNN, which sets the limits that `knnlab new` applies.

    python benchmarks/default_model.py FOLDER

FOLDER holds classification/*.csv.gz and regression/*.csv.gz, whose last column is the label.
Small tables are samples of those; tables of many classes or columns are simulated.
"""

import math
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from recipe import print_table
from sklearn.datasets import make_classification

from knnlab import KNNClassifier, KNNRegressor, NCAClassifier, NCARegressor

SMALL = (15, 30, 60, 120)
QUERIES = 500


def compare(X: pd.DataFrame, y: np.ndarray, rows: int) -> np.ndarray:
    """Fit to the first rows; return [kNN, NCA] x [accuracy or RMSE on the next ones, seconds]."""
    X, y, classify = X[: rows + QUERIES], y[: rows + QUERIES], y.dtype.kind != "f"
    numbers = X.select_dtypes("number")
    scaled = (numbers - numbers[:rows].mean()) / numbers[:rows].std().replace(0, np.nan)
    scaled = pd.get_dummies(scaled.fillna(0).join(X.drop(columns=numbers.columns)), dtype=float)
    kinds = (KNNClassifier, NCAClassifier) if classify else (KNNRegressor, NCARegressor)
    models = kinds[0](min(5, math.isqrt(rows)), n_jobs=1), kinds[1](n_jobs=1)
    results = []
    for model, table in zip(models, (scaled, X), strict=True):
        start = time.process_time()
        made = model.fit(table[:rows], y[:rows]).predict(table[rows:])
        score = np.mean(made == y[rows:]) if classify else math.dist(made, y[rows:])
        results.append((score, time.process_time() - start))
    return np.array(results)


def small_tables(folder: Path) -> None:
    lines = []
    for task, kind in (("classification", str), ("regression", float)):
        tables = [pd.read_csv(path) for path in sorted((folder / task).glob("*.csv.gz"))]
        for rows in SMALL:
            samples = (table.sample(frac=1, random_state=rows) for table in tables)
            knn, nca = np.array(
                [compare(s.iloc[:, :-1], s.iloc[:, -1].to_numpy(kind), rows)[:, 0] for s in samples]
            ).T
            lead, wins = f"{100 * np.mean(nca - knn):+.1f} points", nca > knn
            if kind is float:
                lead, wins = f"{np.exp(np.log(nca / knn).mean()):.2f}× the RMSE", nca < knn
            lines.append([task, str(rows), lead, f"{wins.sum()} of {len(wins)}"])
    print_table(["Task", "Training rows", "NCA against kNN", "Tables won"], lines)


def simulated_tables() -> None:
    rng, tables = np.random.default_rng(0), {}
    for classes in (30, 100, 300, 1000):
        for noise in (0, 4):
            y = rng.integers(classes, size=6000 + QUERIES)
            X = rng.normal(size=(classes, 6))[y] + rng.normal(0, 0.35, (len(y), 6))
            X = np.hstack([X, rng.normal(size=(len(y), noise))])
            tables[f"6,000 rows, {classes:,} classes, {noise} of {6 + noise} columns noise"] = X, y
    for classes, rows in ((300, 900), (3000, 18_000)):
        y = np.resize(rng.permutation(classes), rows + QUERIES)
        X = rng.normal(size=(classes, 6))[y] + rng.normal(0, 0.35, (len(y), 6))
        tables[f"{rows:,} rows, {classes:,} classes, 0 of 6 columns noise"] = X, y
    for width in (500, 2000, 5000):
        tables[f"1,000 rows, {width:,} columns"] = make_classification(
            1000 + QUERIES, width, n_informative=20, n_redundant=width // 10, random_state=0
        )
    lines = []
    for name, (X, y) in tables.items():
        scores, seconds = compare(pd.DataFrame(X), y, len(y) - QUERIES).T
        lines.append([name, *(f"{s:.3f}" for s in scores), *(f"{s:.1f}" for s in seconds)])
    print_table(["Simulated", "Accuracy, kNN", "NCA", "CPU seconds, kNN", "NCA"], lines)


if __name__ == "__main__":
    small_tables(Path(sys.argv[1]))
    simulated_tables()
