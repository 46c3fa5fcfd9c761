"""A new project's first `dvc repro` on 5,000 rows, with model=nca against model=knn.

    python benchmarks/first_run.py [TABLE]

TABLE is a CSV file whose last column is the label; without one, a table is simulated.
The exit status is 1 if nca takes over twice as long, or over 1.6 times once compiled.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from recipe import hardware, print_table
from sklearn.datasets import make_classification
from workspace import ENVIRONMENT, measure

ROWS = 5000
MAX_RATIOS = {"fresh install": 2, "already compiled": 1.6}


def table() -> pd.DataFrame:
    if sys.argv[1:]:
        return pd.read_csv(sys.argv[1]).sample(ROWS, random_state=0)
    X, y = make_classification(ROWS, 20, n_informative=8, n_classes=3, random_state=0)
    return pd.DataFrame(X).add_prefix("x").assign(label=y)


def main() -> None:
    rows, lines, missed = table(), [], False
    with TemporaryDirectory() as name:
        scratch = Path(name)
        rows.to_csv(scratch / "table.csv", index=False)
        for state, max_ratio in MAX_RATIOS.items():
            costs = []
            for model in ("knn", "nca"):
                root = scratch / f"{model} {state}"
                ENVIRONMENT["NUMBA_CACHE_DIR"] = str(scratch / f"numba-{model}")
                options = "--data", "table.csv", "--target", rows.columns[-1], f"model={model}"
                measure(scratch, "knnlab", "new", root, *options)
                costs.append(measure(root, "dvc", "repro"))
            missed |= costs[1].seconds > max_ratio * costs[0].seconds
            for clock in ("seconds", "cpu_seconds"):
                knn, nca = (getattr(cost, clock) for cost in costs)
                lines.append([state, clock, f"{knn:.1f}", f"{nca:.1f}", f"{nca / knn:.2f}×"])
    print(f"{hardware()}.\n")
    print_table(["numba's code", "Clock", "knn", "nca", "Ratio"], lines)
    sys.exit(missed)


if __name__ == "__main__":
    main()
