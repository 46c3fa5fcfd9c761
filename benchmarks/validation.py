"""Does validation order four check-in models as the rows after it do? The test rows are not read.

    python benchmarks/validation.py [--shares 0.8 1] [--area 0.2]

Each cut takes the earliest share of the real window's training rows as a file of its own, and runs
the models on it as a user would. That file's latest fifth stands in for the test rows.
"""

import argparse
import os
from itertools import permutations

import numpy as np
import pandas as pd
from recipe import print_table, window_path
from workspace import ENVIRONMENT, project

MODELS = {
    "Hand-set": ["experiment=checkins"],
    "Learned": ["experiment=checkins", "scaler=learned"],
    "Alone": ["experiment=checkins_reranked"],
    "Batch": ["experiment=checkins_reranked", "model.batch_rounds=2"],
}


def training_rows(area: float) -> pd.DataFrame:
    """Return the earliest four fifths of the rows in a square of this share of the window."""
    rows = pd.read_csv(window_path()).sort_values("time", kind="stable")
    rows = rows.iloc[: int(0.8 * len(rows))]
    offsets = (rows[["x", "y"]] - rows[["x", "y"]].min()) / np.ptp(rows[["x", "y"]], axis=0)
    return rows[(offsets <= np.sqrt(area)).all(axis=1)]


def scores(rows: pd.DataFrame) -> np.ndarray:
    """Return each model's MAP@3 on the validation rows and on the later ones."""
    from knnlab import open_project

    with project({"checkins": {"data": {"path": "cut.csv"}}}) as root:
        rows.to_csv(root / "cut.csv", index=False)
        results = [open_project(root).run(*overrides).metrics for overrides in MODELS.values()]
    return np.array([[found["val_map_at_3"], found["map_at_3"]] for found in results])


def worst_reversal(found: np.ndarray) -> float:
    """Return the most that the later rows lose by following validation between two models."""
    return max(b[1] - a[1] if a[0] > b[0] else 0 for a, b in permutations(found, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.7, 0.8, 0.9, 1])
    parser.add_argument("--area", type=float, default=1, help="the share of the window to use")
    arguments = parser.parse_args()
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    rows, table = training_rows(arguments.area), []
    for share in arguments.shares:
        found = scores(rows.iloc[: int(share * len(rows))])
        cells = [f"{validation:.4f} / {later:.4f}" for validation, later in found]
        table.append([f"{share:.0%}", *cells, f"{worst_reversal(found):.4f}"])
    print("MAP@3, validation / later rows\n")
    print_table(["Training rows used", *MODELS, "Worst reversal"], table)


if __name__ == "__main__":
    main()
