"""Is the check-in simulator a fair stand-in? Compare its 0.5 km windows with the real one.

    python benchmarks/simulator.py [--seeds 5] [--rounds 9] [--large FILE]

One kind of window is a file of as many rows as the real window; the other is cut from a larger
simulated file. The exit status is 1 if the score or the search cost is more than 20% off.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from grid_baseline import MIN_ROWS_PER_PLACE, map_at_3
from recipe import (
    MINUTES_A_DAY,
    POWER,
    K,
    hardware,
    print_table,
    weighted_features,
    window_path,
)

from knnlab import KNNClassifier
from knnlab.data.simulate.checkins import write_checkins

WINDOW_KM = 0.5
LARGE_ROWS = 2_911_802
REGULAR_ROWS = 60  # places with fewer rows in the window say little about offsets and rhythms
TOLERANCE = 0.2
SCORE, COST = "MAP@3", "Search, µs a query"


class Recipe:
    """The best public recipe, fitted to all but the latest fifth of a window's rows."""

    def __init__(self, window: pd.DataFrame) -> None:
        window = window.sort_values("time", kind="stable")
        cut = int(0.8 * len(window))
        train, test = window.iloc[:cut], window.iloc[cut:]
        common = train[train.groupby("place_id")["x"].transform("size") >= MIN_ROWS_PER_PLACE]
        self.model = KNNClassifier(K, weights="distance", power=POWER, metric="manhattan", n_jobs=1)
        self.model.fit(weighted_features(common), common["place_id"])
        self.queries, self.places = weighted_features(test), test["place_id"].to_numpy()
        self.unseen = ~test["place_id"].isin(train["place_id"])

    def scores(self) -> dict[str, float]:
        return {
            SCORE: map_at_3(self.places, self.model.predict_top(self.queries, 3)),
            "Test rows at unseen places, %": 100 * self.unseen.mean(),
        }

    def search_microseconds(self) -> float:
        start = time.process_time()
        self.model.kneighbors(self.queries)
        return (time.process_time() - start) / len(self.queries) * 1e6


def describe(window: pd.DataFrame) -> dict[str, float]:
    sizes = window["place_id"].value_counts()
    regular = window[window["place_id"].map(sizes) >= REGULAR_ROWS]
    centres = regular.groupby("place_id")[["x", "y"]].transform("median")
    metres = 1000 * (regular[["x", "y"]] - centres).abs()
    return {
        "Rows": len(window),
        "Places": len(sizes),
        "Places with at most 3 rows": (sizes <= 3).sum(),
        "Median offset in x, m": metres["x"].median(),
        "Median offset in y, m": metres["y"].median(),
        "Offsets in x beyond 100 m, %": 100 * (metres["x"] > 100).mean(),
        "Accuracy of 45 to 84, %": 100 * window["accuracy"].between(45, 84).mean(),
        "Daily concentration": median_concentration(regular, MINUTES_A_DAY),
        "Weekly concentration": median_concentration(regular, 7 * MINUTES_A_DAY),
    }


def median_concentration(checkins: pd.DataFrame, period: int) -> float:
    """Return 0 if places are equally busy all through the period, 1 if at one moment only."""
    phase = np.exp(2j * np.pi * checkins["time"] / period)
    return float(phase.groupby(checkins["place_id"]).mean().abs().median())


def measure(windows: list[pd.DataFrame], rounds: int) -> pd.DataFrame:
    """Return a row of figures for each window."""
    recipes = [Recipe(window) for window in windows]
    table = pd.DataFrame([recipe.scores() for recipe in recipes])
    # The windows take turns, so that a busy spell on the machine slows them all alike.
    timings = [[recipe.search_microseconds() for recipe in recipes] for _ in range(rounds)]
    table.insert(1, COST, np.median(timings, axis=0))
    return table.join(pd.DataFrame(map(describe, windows)))


def simulate(rows: int, seed: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "checkins-simulated.csv"
        write_checkins(path, rows, seed)
        return pd.read_csv(path)


def cut_windows(checkins: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """Cut windows at even steps along the diagonal of the area."""
    x, y = checkins["x"] - checkins["x"].min(), checkins["y"] - checkins["y"].min()
    corners = np.linspace(0, min(x.max(), y.max()) - WINDOW_KM, count)
    return [checkins[x.between(c, c + WINDOW_KM) & y.between(c, c + WINDOW_KM)] for c in corners]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5, help="windows of each kind to average")
    parser.add_argument("--rounds", type=int, default=9, help="timings of each window")
    parser.add_argument("--large", type=Path, help="a simulated file to cut the windows from")
    args = parser.parse_args()

    window = pd.read_csv(window_path())
    large = pd.read_csv(args.large) if args.large else simulate(LARGE_ROWS, seed=0)
    simulated = [simulate(len(window), seed) for seed in range(args.seeds)]
    figures = measure([window, *simulated, *cut_windows(large, args.seeds)], args.rounds)
    real = figures.iloc[0]
    whole, cut = figures.iloc[1 : -args.seeds].mean(), figures.iloc[-args.seeds :].mean()
    table = pd.concat([real, whole, whole / real, cut, cut / real], axis=1)

    print(f"{hardware()}. Simulated figures are means of {args.seeds} windows.\n")
    print_table(
        ["", "Real", "Simulated", "Ratio", f"Cut from {len(large):,} simulated rows", "Ratio"],
        [
            [name, *(f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" for value in values)]
            for name, values in table.iterrows()
        ],
    )
    ratios = pd.concat([whole / real, cut / real]).loc[[SCORE, COST]]
    if (ratios - 1).abs().max() > TOLERANCE:
        sys.exit(f"The score or the search cost is more than {TOLERANCE:.0%} off the real one.")


if __name__ == "__main__":
    main()
