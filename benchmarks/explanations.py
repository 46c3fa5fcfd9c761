"""Are explanations faithful to the model, and are the listed neighbours like the row?

    python benchmarks/explanations.py [FOLDER] [--only NAME ...] [--seeds N]

Without FOLDER it uses simulated tables in which two columns of twenty decide the label. FOLDER
holds classification/*.csv.gz and regression/*.csv.gz, whose last column is the label. Each table
gets model=nca, fitted on up to 1,500 rows, and 200 other rows are explained. The exit status is 1
if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from workspace import project

from knnlab.config.compose import compose
from knnlab.evaluation.predictions import ClassPredictions
from knnlab.inference.description import LISTED
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import parsed
from knnlab.project import Project
from knnlab.runner.trial import Trial

TRAINING_ROWS, EXPLAINED_ROWS, CHANGES = 1_500, 200, 5
MIN_LEADS, MIN_LIKENESS = 0.85, 0.8
RULES = ("sum", "both", "either but not both", "category and number", "number as label")


def simulated(rule: str, seed: int) -> tuple[pd.DataFrame, set[str]]:
    """Fifteen numbers, five categories and a label; and the two columns that decide the label."""
    rng, rows = np.random.default_rng(seed), TRAINING_ROWS + EXPLAINED_ROWS
    table = pd.DataFrame(rng.normal(size=(rows, 15)).round(3)).add_prefix("x")
    table = table.assign(**{f"c{place}": rng.choice([*"abcd"], rows) for place in range(5)})
    first, second = rng.choice(table.columns[:15], 2, replace=False)
    a, b = (table[name] + rng.normal(0, 0.3, rows) for name in (first, second))
    labels = {
        "sum": a + b > 0,
        "both": (a > -0.5) & (b > -0.5),
        "either but not both": (a > 0) ^ (b > 0),
        "category and number": a + np.where(table["c2"] < "c", 1, -1) > 0,
        "number as label": a + b**2,
    }
    deciding = {first, "c2" if rule == "category and number" else second}
    return table.assign(target=labels[rule]), deciding


@contextmanager
def fitted(table: pd.DataFrame, task: str) -> Iterator[tuple[Explainer, pd.DataFrame]]:
    """Yield the explainer of a model of the table's last rows, and the table's inputs as read."""
    inputs = table.drop(columns="target")
    kinds = {name: "number" if inputs[name].dtype.kind in "if" else "category" for name in inputs}
    data = {"name": "table", "path": "t.csv", "target": "target", "columns": kinds}
    data |= {"group": None, "time": None, "second_score": False}
    settings = {"task": task, "data": data, "model": {"name": "nca"}, "split": {"folds": 2}}
    with project({"main": settings}) as root:
        table[EXPLAINED_ROWS:].to_csv(root / "t.csv", index=False)
        Trial(Project(root), compose(Project(root), [])).save_final_model(root / "model")
        predictor = Predictor.load(root / "model", None)
        yield Explainer(predictor), parsed(predictor, inputs, None)


def answers(predictor: Predictor, rows: pd.DataFrame) -> np.ndarray:
    """A line per row: each class's share of the vote, or the number."""
    classes = range(len(predictor.card.classes))
    made = predictor.predict(rows, max(len(classes), 3))
    if isinstance(made, ClassPredictions):
        return np.column_stack([made.share_of(code) for code in classes])
    return predictor.columns(made, 1)["prediction"].to_numpy()[:, None]


def moves(predictor: Predictor, inputs: pd.DataFrame) -> pd.DataFrame:
    """How far each explained row's answer moves when a column gets random training rows' values."""
    rng, rows = np.random.default_rng(0), pd.concat([inputs[:EXPLAINED_ROWS]] * CHANGES)
    before, moved = answers(predictor, rows), {}
    for name in inputs:
        donors = rng.integers(EXPLAINED_ROWS, len(inputs), len(rows))
        after = answers(predictor, rows.assign(**{name: inputs[name].array.take(donors)}))
        moved[name] = np.abs(after - before).sum(axis=1).reshape(CHANGES, -1).mean(axis=0)
    return pd.DataFrame(moved)


def gower(inputs: pd.DataFrame) -> np.ndarray:
    """The distance of each explained row from each training row, computed apart from knnlab's."""
    total = np.zeros((EXPLAINED_ROWS, len(inputs) - EXPLAINED_ROWS))
    for _, cells in inputs.items():
        is_number = cells.dtype.kind == "f"
        values = (cells.rank(pct=True).fillna(0.5) if is_number else cells.cat.codes).to_numpy()
        gaps = np.abs(values[:EXPLAINED_ROWS, None] - values[EXPLAINED_ROWS:])
        total += gaps if is_number else gaps > 0
    return total


def likeness(distances: np.ndarray, rows: np.ndarray) -> float:
    """How near these training rows are: 0 for random ones, and 1 for as many truly nearest."""
    nearest = np.sort(distances, axis=1)[:, : rows.shape[1]].mean()
    chosen = np.take_along_axis(distances, rows, axis=1).mean()
    return (distances.mean() - chosen) / (distances.mean() - nearest)


def measure_real(path: Path) -> dict[str, float]:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    table = table.sample(frac=1, random_state=0)[: TRAINING_ROWS + EXPLAINED_ROWS]
    with fitted(table, path.parent.name) as (explainer, inputs):
        voters = explainer.voters(inputs[:EXPLAINED_ROWS])
        moved = moves(explainer.predictor, inputs)
    named = [row for row, shared in enumerate(voters.shared) if shared]
    leading = np.mean([moved[voters.shared[row][0].column][row] for row in named])
    figures, distances = {}, gower(inputs)
    for name, order in (("likeness", voters.likeness), ("of the heaviest", voters.votes)):
        first = np.argsort(-order, axis=1, kind="stable")[:, :LISTED]
        figures[name] = likeness(distances, np.take_along_axis(voters.rows, first, axis=1))
    figures["leading / random"] = leading / moved.iloc[named].to_numpy().mean()
    return figures | {"names a column": len(named) / EXPLAINED_ROWS}


def measure_simulated(rule: str, seed: int) -> dict[str, float]:
    table, deciding = simulated(rule, seed)
    task = "regression" if rule == "number as label" else "classification"
    with fitted(table, task) as (explainer, inputs):
        shared = explainer.voters(inputs[:EXPLAINED_ROWS]).shared
    decides = [[one.column in deciding for one in row] for row in shared]
    return {
        "a deciding column leads": np.mean([any(row[:1]) for row in decides]),
        "another column is named": np.mean([not all(row) for row in decides]),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    arguments, lines = parser.parse_args(), {}
    if arguments.folder:
        for task in ("classification", "regression"):
            for path in sorted((arguments.folder / task).glob("*.csv.gz")):
                name = path.name.removesuffix(".csv.gz")
                if name in (arguments.only or [name]):
                    lines[name] = measure_real(path)
        figures = pd.DataFrame(lines).T
        met = (figures["likeness"] >= MIN_LIKENESS) & (figures["leading / random"] > 1)
    else:
        for rule in RULES:
            runs = [measure_simulated(rule, seed) for seed in range(arguments.seeds)]
            lines[f"simulated: {rule}"] = pd.DataFrame(runs).mean().to_dict()
        figures = pd.DataFrame(lines).T
        met = figures["a deciding column leads"] >= MIN_LEADS
    print(figures.round(2).to_string())
    return int(not met.all())


if __name__ == "__main__":
    sys.exit(main())
