"""How well `knnlab errors --suspects` finds labels that were made wrong on purpose.

    python benchmarks/suspects.py TABLE... [--seeds 20 21 22] [--rows 1700]

Each TABLE is a CSV file whose label is the column `target`, and is a number if its folder is named
regression. A tenth of the classes are changed to another at random; one number in a hundred is
multiplied by 10, 100, 0.1, 0.01 or -1. The figures are average precisions among the validation
rows. The exit status is 1 if a random forest finds a table's wrong classes better.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from workspace import project

from knnlab.commands.errors import validated
from knnlab.diagnosis.suspects import suspects
from knnlab.project import Project


def spoiled(labels: pd.Series, is_number: bool, rng: np.random.Generator) -> pd.Series:
    chosen = rng.permutation(len(labels))[: len(labels) // (100 if is_number else 10)]
    if is_number:
        factors = np.ones(len(labels))
        factors[chosen] = np.resize([10, 100, 0.1, 0.01, -1], len(chosen))
        return labels * factors
    codes, classes = pd.factorize(labels)
    codes[chosen] = (codes[chosen] + rng.integers(1, len(classes), len(chosen))) % len(classes)
    return pd.Series(classes[codes])


def forest_doubts(table: pd.DataFrame, seed: int) -> np.ndarray:
    """One minus a random forest's out-of-fold probability of each row's label."""
    X, y = pd.get_dummies(table.drop(columns="target")), pd.factorize(table["target"])[0]
    forest = RandomForestClassifier(random_state=seed)
    folds = StratifiedKFold(shuffle=True, random_state=seed)
    shares = cross_val_predict(forest, X, y, cv=folds, method="predict_proba")
    return 1 - shares[np.arange(len(y)), y]


def measure(path: Path, size: int, seed: int) -> dict[str, float]:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    table = table.sample(min(size, len(table)), random_state=seed, ignore_index=True)
    is_number, true = path.parent.name == "regression", table["target"]
    table["target"] = spoiled(true, is_number, np.random.default_rng(seed))
    is_wrong = (table["target"] != true).to_numpy()
    data = {"path": "table.csv", "target": "target", "group": None, "time": None}
    task = "regression" if is_number else "classification"
    settings = {"nca": []} | ({} if is_number else {"balanced": ["model.class_weight=balanced"]})
    scores = {}
    with project({"main": {"task": task, "data": data, "model": "nca"}}) as root:
        table.to_csv(root / "table.csv", index=False)
        for name, overrides in settings.items():
            found = suspects(validated(Project(root), "main", overrides).rows)
            scores[name] = average_precision_score(is_wrong[found["row"]], -np.arange(len(found)))
    found = found.sort_values("row")
    if is_number:
        rival, doubts = "largest error", found["residual"].abs()
    else:
        rival, doubts = "forest", forest_doubts(table.iloc[found["row"]], seed)
    return scores | {rival: average_precision_score(is_wrong[found["row"]], doubts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[20, 21, 22])
    parser.add_argument("--rows", type=int, default=1700, help="the most to take of a table")
    arguments, missed = parser.parse_args(), False
    for path in arguments.tables:
        runs = [measure(path, arguments.rows, seed) for seed in arguments.seeds]
        means = pd.DataFrame(runs).mean()
        figures = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        print(f"{path.name.partition('.')[0]}: {figures}", flush=True)
        missed |= bool(means.get("forest", 0) > means.min())
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
