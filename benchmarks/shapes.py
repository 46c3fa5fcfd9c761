"""Time `knnlab run model=knn` on simulated tables of awkward shapes, against the plain tools.

python benchmarks/shapes.py [SHAPE ...]
"""

import argparse
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from recipe import hardware, print_table
from workspace import Cost, measure, project, set_params

# Dense one-hot columns, which scikit-learn searches faster than sparse ones.
PLAIN = """
import mlflow
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv("table.csv")
y = X.pop("label")
one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
numbers = make_column_selector(dtype_include="number")
encoder = make_column_transformer((StandardScaler(), numbers), remainder=one_hot)
model = make_pipeline(encoder, KNeighborsClassifier(5, n_jobs=-1))
X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
print(cross_val_score(model, X, y, cv=5).mean(), model.fit(X, y).score(X_test, y_test))
"""


class Shape(NamedTuple):
    rows: int
    numbers: int
    levels: Sequence[int] = ()  # of each category
    compared: bool = True  # False where the plain tools take minutes


LEVELS = (4, 8, 20, 50, 120, 300)
SHAPES = {
    "mixed": Shape(40_000, 12, LEVELS),
    "wide": Shape(1_500, 3_000),
    "long": Shape(100_000, 12, LEVELS, compared=False),
    "levels": Shape(40_000, 12, [5_000], compared=False),
}


def simulate(shape: Shape) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(shape.rows, shape.numbers)).round(4)).add_prefix("x")
    signal = table["x0"] + table["x1"] + rng.normal(size=shape.rows)
    for levels in shape.levels:
        codes = rng.integers(0, levels, shape.rows)
        table[f"kind{levels}"] = np.char.add("level", codes.astype(str))
        signal += rng.normal(0, 0.5, levels)[codes]
    return table.assign(label=pd.qcut(signal, 3, ["low", "middle", "high"]))


def cells(cost: Cost) -> list[str]:
    return [f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}"]


def compare(shape: Shape) -> list[str]:
    data: dict[str, object] = {"path": "table.csv", "target": "label"}
    with project({"table": {"data": data}}) as root:
        # A small table first, which creates the store and compiles both searches.
        simulate(Shape(2_000, 40)).to_csv(root / "table.csv", index=False)
        measure(root, "knnlab", "run", "model=knn")
        simulate(shape).to_csv(root / "table.csv", index=False)
        # Left to itself, knnlab takes hundreds of numbered names for an identifier.
        kinds = {f"kind{levels}": "category" for levels in shape.levels}
        set_params(root, {"table": {"data": data | {"columns": kinds or None}}})
        ours = measure(root, "knnlab", "run", "model=knn")
        if not shape.compared:
            return [*cells(ours), "", "", ""]
        plain = measure(root, sys.executable, "-c", PLAIN)
    return [*cells(ours), *cells(plain), f"{plain.seconds / ours.seconds:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=", ".join(SHAPES))
    lines = []
    for shape in (SHAPES[name] for name in parser.parse_args().shapes):
        levels = ", ".join(f"{count:,}" for count in shape.levels)
        lines.append([f"{shape.rows:,}", f"{shape.numbers:,}", levels, *compare(shape)])
    print(f"{hardware()}. Simulated tables; five folds and a test set, with nothing cached.\n")
    times = ["knnlab, s", "GB", "pandas and scikit-learn, s", "GB", "Speed-up"]
    print_table(["Rows", "Numbers", "Levels of the categories", *times], lines)


if __name__ == "__main__":
    main()
