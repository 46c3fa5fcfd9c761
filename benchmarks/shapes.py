"""Time knnlab on simulated tables of awkward shapes.

python benchmarks/shapes.py [SHAPE ...]  `knnlab run model=knn` against the plain tools
python benchmarks/shapes.py xlsx         `knnlab new` on a workbook against pandas' read of it
"""

import argparse
import sys
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from recipe import hardware, print_table
from workspace import Cost, measure, project, set_params

# Dense one-hot columns, which scikit-learn searches faster than sparse ones.
PLAIN = """
import sys
import mlflow
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv("table.csv")
y = X.pop("label")
one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
numbers = make_column_selector(dtype_include="number")
scaler = StandardScaler()
if sys.argv[1] == "True":
    scaler = make_pipeline(SimpleImputer(strategy="median"), scaler)
encoder = make_column_transformer((scaler, numbers), remainder=one_hot)
model = make_pipeline(encoder, KNeighborsClassifier(5, n_jobs=-1))
X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
print(cross_val_score(model, X, y, cv=5).mean(), model.fit(X, y).score(X_test, y_test))
"""


class Shape(NamedTuple):
    rows: int
    numbers: int
    levels: Sequence[int] = ()  # of each category
    compared: bool = True  # False where the plain tools take minutes
    untidy: bool = False  # whole numbers in two columns of three, and missing values in every other


LEVELS = (4, 8, 20, 50, 120, 300)
SHAPES = {
    "mixed": Shape(40_000, 12, LEVELS),
    "wide": Shape(1_500, 3_000),
    "untidy": Shape(1_500, 3_000, (3, 7, 12), untidy=True),
    "wider": Shape(300, 20_000),
    "long": Shape(100_000, 12, LEVELS, compared=False),
    "levels": Shape(40_000, 12, [5_000], compared=False),
}
WORKBOOK = Shape(100_000, 12, (4, 8, 20))


def simulate(shape: Shape) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(shape.rows, shape.numbers)).round(4)).add_prefix("x")
    signal = table["x0"] + table["x1"] + rng.normal(size=shape.rows)
    for levels in shape.levels:
        codes = rng.integers(0, levels, shape.rows)
        table[f"kind{levels}"] = np.char.add("level", codes.astype(str))
        signal += rng.normal(0, 0.5, levels)[codes]
    if shape.untidy:
        numbers = table.iloc[:, : shape.numbers]
        numbers = numbers.mask(
            (rng.random(numbers.shape) < 0.03) & (np.arange(shape.numbers) % 2 > 0)
        )
        scales = zip(numbers.items(), cycle((0, 300, 2)))
        whole = {n: (c * scale).round().astype("Int64") if scale else c for (n, c), scale in scales}
        table = pd.DataFrame(dict(table.items()) | whole)
    return table.assign(label=pd.qcut(signal, 3, False).map("class{}".format))


def cells(cost: Cost) -> list[str]:
    return [f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}"]


def categories(shape: Shape) -> dict[str, str]:
    """Left to itself, knnlab takes hundreds of numbered names for an identifier."""
    return {f"kind{levels}": "category" for levels in shape.levels}


def compare(shape: Shape) -> list[str]:
    data: dict[str, object] = {"path": "table.csv", "target": "label"}
    with project({"table": {"data": data}}) as root:
        # A small table first, which creates the store and compiles both searches.
        simulate(Shape(2_000, 40)).to_csv(root / "table.csv", index=False)
        measure(root, "knnlab", "run", "model=knn")
        simulate(shape).to_csv(root / "table.csv", index=False)
        set_params(root, {"table": {"data": data | {"columns": categories(shape) or None}}})
        ours = measure(root, "knnlab", "run", "model=knn")
        if not shape.compared:
            return [*cells(ours), "", "", ""]
        plain = measure(root, sys.executable, "-c", PLAIN, shape.untidy)
    return [*cells(ours), *cells(plain), f"{plain.seconds / ours.seconds:.1f}×"]


def compare_runs(names: Sequence[str]) -> None:
    lines = []
    for shape in (SHAPES[name] for name in names):
        levels = ", ".join(f"{count:,}" for count in shape.levels)
        numbers = f"{shape.numbers:,}" + ", untidy" * shape.untidy
        lines.append([f"{shape.rows:,}", numbers, levels, *compare(shape)])
    print("Five folds and a test set, with nothing cached.\n")
    times = ["knnlab, s", "GB", "pandas and scikit-learn, s", "GB", "Speed-up"]
    print_table(["Rows", "Numbers", "Levels of the categories", *times], lines)


def new(folder: Path, file: str) -> Cost:
    name = file.replace(".", "-")
    return measure(folder, "knnlab", "new", name, "--data", file, "--target", "label")


def compare_workbook(shape: Shape) -> None:
    with TemporaryDirectory() as scratch:
        folder, table = Path(scratch), simulate(shape)
        table.head(200).to_excel(folder / "small.xlsx", index=False)
        new(folder, "small.xlsx")  # stores the bytecode
        table.to_excel(folder / "table.xlsx", index=False)
        ours = new(folder, "table.xlsx")
        plain = measure(
            folder, sys.executable, "-c", "import pandas; pandas.read_excel('table.xlsx')"
        )
    line = [f"{table.size:,}", *cells(ours), *cells(plain), f"{ours.seconds / plain.seconds:.2f}×"]
    print_table(["Cells", "knnlab new, s", "GB", "pandas.read_excel, s", "GB", "Ratio"], [line])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=SHAPES, help=", ".join(SHAPES))
    names = parser.parse_args().names
    print(f"{hardware()}. Simulated tables.\n")
    if shapes := [name for name in names if name != "xlsx"]:
        compare_runs(shapes)
    if "xlsx" in names:
        compare_workbook(WORKBOOK)


if __name__ == "__main__":
    main()
