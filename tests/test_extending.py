"""Runs the examples of docs/extending.md, as the page writes them."""

import json
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.tree import DecisionTreeClassifier

import knnlab
from knnlab.evaluation.result import Result
from knnlab.project import Project

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^##? (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))
IN_COPY = """
import json, sys
sys.path.insert(0, "src")
from knnlab import open_project
print(json.dumps([str(open_project().run(*words).folder) for words in json.loads(sys.argv[1])]))
"""


def passengers(rows, seed):
    """Simulated. The fare tells something of the label, and the title in the name tells more."""
    random = np.random.default_rng(seed)
    titles, fare = random.choice(["Mr", "Mrs", "Miss"], rows), random.uniform(5, 95, rows)
    family, given = (map("".join, random.choice([*"adeilnorst"], (rows, 6))) for _ in range(2))
    return pd.DataFrame(
        {
            "name": [f"{f}, {t}. {g}" for f, t, g in zip(family, titles, given, strict=True)],
            "age": random.uniform(1, 80, rows).round(3),
            "fare": fare.round(3),
            "deck": random.choice([*"ABC"], rows),
            "survived": np.where(fare + 45 * (titles != "Mr") > 80, "yes", "no"),
        }
    )


def follow(workspace, heading):
    """Write a section's files, and return the arguments of its commands."""
    commands = []
    for language, text in re.findall(r"```(\w+)\n(.*?)```", SECTIONS[heading], re.DOTALL):
        if language == "sh":
            commands += [shlex.split(line)[1:] for line in text.splitlines()]
        else:
            with (workspace.root / re.match(r"# ([\w/.]+)", text)[1]).open("a") as file:
                file.write(text)
    return commands


def run(workspace, command):
    with Project(workspace.root).fresh_modules():  # as a new process would
        return Result.read(workspace.job(*command[1:]))


def reference(workspace, estimator):
    """scikit-learn's predictions of the test rows, from the unscaled features."""
    rows = knnlab.open_project(workspace.root).data("main")
    X, y = pd.get_dummies(rows.loc[:, :"deck"], dtype=float), rows["label"].astype(str)
    train = rows["side"] == "train"
    return estimator.fit(X[train], y[train]).predict(X[~train]).tolist()


@pytest.fixture(scope="module")
def voyage(make_workspace, tmp_path_factory):
    template = make_workspace()
    outside = replace(template, root=tmp_path_factory.mktemp("outside"))
    passengers(240, seed=0).to_csv(outside.root / "passengers.csv", index=False)
    new, (folder,) = follow(outside, "Extending")
    outside.knnlab(*new)
    shutil.copy(template.root / "mlflow.db", outside.root / folder)  # making one takes seconds
    return replace(template, root=outside.root / folder)


def test_a_scaler(voyage):
    (command,) = follow(voyage, "A scaler")
    expected = reference(voyage, make_pipeline(PCA(2, whiten=True), KNeighborsClassifier()))
    assert run(voyage, command).predictions["top_1"].tolist() == expected


def test_an_estimator_inside_another(voyage, tmp_path):
    (command,) = follow(voyage, "An estimator inside another")
    voyage.knnlab(*command, "scaler=none", f"hydra.sweep.dir={tmp_path}")
    for number, depth in enumerate((1, 4)):
        bagged = BaggingClassifier(DecisionTreeClassifier(max_depth=depth), 5, random_state=0)
        predicted = Result.read(tmp_path / str(number)).predictions["top_1"]
        assert predicted.tolist() == reference(voyage, bagged)


def test_your_own_classifier(voyage):
    (command,) = follow(voyage, "Your own classifier")
    before = run(voyage, command).metrics["accuracy"]
    helper = voyage.root / "src/closeness.py"
    helper.write_text(helper.read_text().replace("return ", "return -"))
    assert before > 0.6
    assert run(voyage, command).metrics["accuracy"] == pytest.approx(1 - before)


def test_your_own_objective(voyage):
    (command,) = follow(voyage, "Your own objective")
    result = run(voyage, command)
    wrong = result.predictions.astype(str).query("label != top_1")["label"]
    cost = wrong.map({"yes": 5, "no": 1}).sum() / len(result.predictions)
    assert result.metrics["goals.payoff"] == pytest.approx(-cost)


def test_a_feature_from_a_text_column(voyage):
    (command,) = follow(voyage, "A feature from a text column")
    assert run(voyage, command).metrics["val_accuracy"] > 0.85
    rows = [f"--row=name=Lind, {title}. Kim,age=30,fare=58,deck=B" for title in ("Mr", "Mrs")]
    with Project(voyage.root).fresh_modules():
        voyage.knnlab("promote", voyage.runs()[0].info.run_id, "--force")
        voyage.knnlab("predict", "champion", *rows, "-o", "out.csv")
    assert pd.read_csv(voyage.root / "out.csv")["top_1"].tolist() == ["no", "yes"]


def test_a_separate_test_file(voyage):
    (command,) = follow(voyage, "A separate test file")
    holdout = passengers(33, seed=1)
    holdout.to_csv(voyage.root / "data/raw/holdout.csv", index=False)
    assert run(voyage, command).predictions["label"].tolist() == holdout["survived"].tolist()


@pytest.mark.slow
def test_adding_to_knnlab_itself(voyage, tmp_path):
    clone = replace(voyage, root=shutil.copytree(voyage.root, tmp_path / "clone"))
    shutil.copytree(Path(knnlab.__file__).parent, clone.root / "src/knnlab")
    rows, backend = (words[1:] for words in follow(clone, "Adding to knnlab itself"))
    runs = json.dumps([[*rows, "features.columns=[age,fare]"], [*backend, "scaler=none"]])
    printed = clone.shell(sys.executable, "-c", IN_COPY, runs).splitlines()[-1]
    cubic, centroid = (Result.read(Path(folder)) for folder in json.loads(printed))

    numbers = ColumnTransformer([("scale", MaxAbsScaler(), ["age", "fare"])])
    expected = reference(voyage, make_pipeline(numbers, KNeighborsClassifier(p=3)))
    assert cubic.predictions["top_1"].tolist() == expected
    assert cubic.metrics["error_rate"] == pytest.approx(1 - cubic.metrics["accuracy"])
    assert centroid.predictions["top_1"].tolist() == reference(voyage, NearestCentroid())
