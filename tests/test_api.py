import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from knnlab import load_model, open_project
from knnlab.config import identity
from knnlab.errors import UserError

IRIS = "experiment=iris"
CLASSIFIER = """
from sklearn.neighbors import KNeighborsClassifier
from .helper import relabel

class Mine(KNeighborsClassifier):
    def fit(self, X, y):
        return super().fit(X, relabel(y))
"""


@pytest.fixture
def project(shared_workspace):
    return open_project(shared_workspace.root / "conf")


def test_the_documented_example_runs_and_its_pipeline_can_be_champion(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    page, made = (Path(__file__).parents[1] / "docs/python-api.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], made)
    assert made["result"].metrics == workspace.metrics(IRIS, "model.k=9")
    board = made["project"].leaderboard("iris")
    (printed,) = json.loads(workspace.knnlab("compare", "iris", "--json"))["leaderboards"]
    assert board["validation"].tolist() == [line["validation"] for line in printed["runs"]]
    (run_ids,) = board.loc[board["model"] == "Pipeline", "run_ids"]
    workspace.knnlab("promote", run_ids[0])
    workspace.knnlab("predict", "champion", "data/examples/iris.csv", "-o", "out.csv")
    rows = pd.read_csv("data/examples/iris.csv")[::-1]
    expected = pd.read_csv("out.csv")["top_1"]
    assert load_model("champion").predict(rows).to_dict() == expected.to_dict()


def test_an_estimator_gets_the_rows_and_folds_that_data_shows(project):
    weights = {project.data("iris")["label"].iloc[-1]: 9}
    estimator = make_pipeline(StandardScaler(), LogisticRegression(class_weight=weights))
    result = project.run(IRIS, "scaler=none", model=estimator)
    assert not hasattr(estimator, "classes_")
    rows = project.data("iris")
    train, test = (rows[rows["side"] == side] for side in ("train", "test"))
    X, y = train.iloc[:, :4], train["label"].astype(str)
    folded = cross_val_predict(estimator, X, y, cv=PredefinedSplit(train["fold"]))
    assert result.metrics["val_accuracy"] == (folded == y).mean()
    assert result.predictions["row"].tolist() == test.index.tolist()
    predicted = estimator.fit(X, y).predict(test.iloc[:, :4])
    assert result.predictions["top_1"].tolist() == predicted.tolist()


def test_a_notebooks_estimator_never_gets_an_earlier_score(project, shared_workspace):
    class Constant:
        __module__ = "__main__"

        def fit(self, X, y):
            pass

        def predict(self, X):
            return np.full(len(X), answer)

    predicted = []
    for answer in (0, 1, 0):  # noqa: B007
        predicted += [
            *set(project.run("experiment=heights", model=Constant()).predictions["top_1"])
        ]
    assert predicted[0] == predicted[2] != predicted[1]
    first, _second = project.leaderboard("heights")["run_ids"]
    assert "Move its class into src/" in shared_workspace.knnlab("promote", first[0], ok=False)


def test_an_edit_of_a_classifiers_helper_counts_without_a_restart(project):
    (folder := project.root / "src/own").mkdir(parents=True)
    (folder / "classifier.py").write_text(CLASSIFIER)
    scores = []
    for formula in ("0 + y", "2 - y"):
        (folder / "helper.py").write_text(f"def relabel(y):\n    return {formula}\n")
        result = project.run(IRIS, "model=sklearn", "model._target_=own.classifier.Mine")
        scores.append(result.metrics["accuracy"])
    assert scores[0] > 0.85 > 0.45 > scores[1]
    assert "own" not in sys.modules


def test_a_feature_named_like_an_added_column_is_kept(project, tmp_path):
    table = pd.read_csv(project.root / "data/examples/iris.csv")
    table.columns = ["side", "side_", "fold", "label", table.columns[-1]]
    table.to_csv(tmp_path / "t.csv", index=False)
    rows = project.data("iris", f"data.path={tmp_path / 't.csv'}")
    assert list(rows.columns[:4]) == ["side__", "side_", "fold_", "label_"]
    assert rows["label"].tolist() == table.iloc[:, -1].tolist()


def test_refusals(project, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="not inside a knnlab project"):
        open_project(tmp_path)
    for model in ("svm", LogisticRegression):
        with pytest.raises(UserError, match="takes an estimator such as"):
            project.run(model=model)
    monkeypatch.setitem(identity.loaded_files(), "model/model.py", "as it was before an edit")
    with pytest.raises(UserError, match=r"model/model\.py has changed.*Restart Python"):
        project.run()


def test_data_numbers_a_test_files_rows_as_predictions_do(project, tmp_path):
    table = pd.read_csv(project.root / "data/examples/iris.csv")
    table[::-3].to_csv(tmp_path / "test.csv", index=False)
    rows = project.data("iris", "split=file", f"split.path={tmp_path / 'test.csv'}")
    assert rows.index.tolist() == [*range(len(table)), *range(len(table[::-3]))]
    assert rows.query("side == 'test'")["label"].tolist() == table.iloc[::-3, -1].tolist()


def test_two_projects_in_one_process_each_get_their_own_module(make_workspace):
    from knnlab.project import Project

    projects = [Project(make_workspace(store=False).root) for _ in range(2)]
    for number, project in enumerate(projects):
        project.src.mkdir()
        (project.src / "namesake.py").write_text(f"NUMBER = {number}\n")
    for number in (0, 1, 0):
        projects[number].make_importable()
        assert number == __import__("namesake").NUMBER
    with projects[1].fresh_modules():
        assert __import__("namesake").NUMBER == 1
