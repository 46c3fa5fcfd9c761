"""The usual script for the check-ins: pandas, then scikit-learn on each cell of a grid.

    python benchmarks/grid_baseline.py train.csv --cells 40

Cells are 0.5 x 0.25 km, which makes 20 x 40 of them on the whole file. Reading, features and the
sorting of rows into cells are timed in full; fitting and predicting, on a sample of the cells.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from recipe import POWER, weighted_features
from sklearn.neighbors import KNeighborsClassifier

CELL_WIDTH, CELL_HEIGHT = 0.5, 0.25
X_OVERLAP, Y_OVERLAP = 0.03, 0.015
MIN_ROWS_PER_PLACE = 5
THREADS = 2


@dataclass(frozen=True)
class BaselineResult:
    read_seconds: float  # reading, features and the time split
    train_predict_seconds: float  # extrapolated from the sampled cells to all of them
    sampled_cells: int
    total_cells: int
    test_rows: np.ndarray  # the sampled cells' test rows, as zero-based data rows of the file
    map_at_3: float  # over `test_rows`


class Cell(NamedTuple):
    """File positions of the training rows in and around a cell, and of the test rows in it."""

    train: np.ndarray
    test: np.ndarray


def run_baseline(csv: Path, cells: int, seed: int) -> BaselineResult:
    """Run the recipe on a random `cells` of the cells, with the latest 20% of rows as the test."""
    start = time.perf_counter()
    checkins = pd.read_csv(csv, usecols=["x", "y", "accuracy", "time", "place_id"])
    features, places = weighted_features(checkins), checkins["place_id"].to_numpy()
    is_test = np.zeros(len(checkins), dtype=bool)
    is_test[np.argsort(checkins["time"].to_numpy(), kind="stable")[int(0.8 * len(places)) :]] = True
    read = time.perf_counter()

    grid = make_grid(checkins["x"].to_numpy(), checkins["y"].to_numpy(), is_test)
    sample = [grid[i] for i in np.random.default_rng(seed).permutation(len(grid))[:cells]]
    gridded = time.perf_counter()

    # Cells run side by side, as `n_jobs` would leave the fit and the vote on one core.
    with ThreadPoolExecutor(THREADS) as pool:
        guesses = np.vstack(list(pool.map(lambda c: predict_cell(c, features, places), sample)))
    sample_seconds = time.perf_counter() - gridded

    test_rows = np.concatenate([cell.test for cell in sample])
    return BaselineResult(
        read_seconds=read - start,
        train_predict_seconds=gridded - read + sample_seconds * is_test.sum() / len(test_rows),
        sampled_cells=len(sample),
        total_cells=len(grid),
        test_rows=test_rows,
        map_at_3=map_at_3(places[test_rows], guesses),
    )


def make_grid(x: np.ndarray, y: np.ndarray, is_test: np.ndarray) -> list[Cell]:
    """Cut the area into strips and those into cells, so that no cell scans the whole table."""
    cells = []
    y_edges = _edges(y, CELL_HEIGHT)
    for west, east in _edges(x, CELL_WIDTH):
        strip = np.flatnonzero((x >= west - X_OVERLAP) & (x < east + X_OVERLAP))
        train = strip[~is_test[strip]]
        test = strip[is_test[strip] & (x[strip] >= west) & (x[strip] < east)]
        train_y, test_y = y[train], y[test]
        for south, north in y_edges:
            near = (train_y >= south - Y_OVERLAP) & (train_y < north + Y_OVERLAP)
            cells.append(Cell(train[near], test[(test_y >= south) & (test_y < north)]))
    return [cell for cell in cells if len(cell.test)]


def predict_cell(cell: Cell, features: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the three likeliest places for each of the cell's test rows."""
    _, place, sizes = np.unique(places[cell.train], return_inverse=True, return_counts=True)
    train = cell.train[sizes[place] >= MIN_ROWS_PER_PLACE]
    model = KNeighborsClassifier(
        n_neighbors=int(np.sqrt(len(train)) / 5.8),
        weights=lambda distances: np.maximum(distances, 1e-9) ** -POWER,
        metric="manhattan",
        algorithm="kd_tree",
    )
    shares = model.fit(features[train], places[train]).predict_proba(features[cell.test])
    return model.classes_[np.argsort(-shares, axis=1)[:, :3]]


def map_at_3(places: np.ndarray, guesses: np.ndarray) -> float:
    """Score guesses of shape (rows, 3): 1, 1/2 or 1/3 for the true place at that rank."""
    return float(((guesses == places[:, None]) / [1, 2, 3]).sum(axis=1).mean())


def _edges(values: np.ndarray, size: float) -> list[tuple[float, float]]:
    """Split the range of `values` into equal intervals of about `size`, the last one open."""
    low, high = values.min(), values.max()
    starts = np.linspace(low, high, max(round((high - low) / size), 1), endpoint=False)
    return list(zip(starts, [*starts[1:], np.inf], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", type=Path)
    parser.add_argument("--cells", type=int, default=40, help="how many cells to time")
    parser.add_argument("--seed", type=int, default=0)
    result = run_baseline(**vars(parser.parse_args()))
    print(f"Read, features and split: {result.read_seconds:.1f} s")
    print(
        f"Train and predict: {result.train_predict_seconds:.1f} s, "
        f"extrapolated from {result.sampled_cells} of {result.total_cells} cells"
    )
    print(f"MAP@3: {result.map_at_3:.4f} on their {len(result.test_rows):,} test rows")


if __name__ == "__main__":
    main()
