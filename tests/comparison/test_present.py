"""Only runs under the project's present columns, costs, objective and split are recommended."""

import html
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from knnlab import open_project
from knnlab.commands.compare.present import Present
from knnlab.commands.records import base_record
from knnlab.comparison.leaderboards import result_info
from knnlab.config.compose import compose
from knnlab.evaluation.result import INFO_FILE
from knnlab.project import Project
from knnlab.tracking.location import Location
from knnlab.tracking.runs import new_run
from knnlab.tracking.store import LoggedRun, as_logged, open_store

COLUMNS = {"x": "number", "ward": "category", "leak": "number"}
COSTS = {"costs": {"false_negative": 5, "false_positive": 1}}


def configure(workspace, data=None, **changes):
    own = {"path": "t.csv", "target": "y", "columns": COLUMNS, "group": None} | (data or {})
    workspace.set_params(t={"data": own, "model": {"name": "knn", "k": 3}} | changes)


@pytest.fixture(scope="module")
def project(make_workspace):
    """Two runs, which read a column that gives the label away."""
    workspace, rng = make_workspace(), np.random.default_rng(0)
    x = rng.normal(size=120).round(3)
    is_bad = x + rng.normal(size=120) > 0.8
    table = {
        "x": x,
        "ward": rng.choice(list("abcdefghij"), 120),
        "leak": (is_bad + rng.normal(0, 0.01, 120)).round(4),
        "y": np.where(is_bad, "bad", "good"),
    }
    pd.DataFrame(table).to_csv(workspace.root / "t.csv", index=False)
    configure(workspace)
    workspace.knnlab("run", "-m", "experiment=t", "model.k=3,5")
    return workspace


def boards(workspace, *arguments):
    return json.loads(workspace.knnlab("compare", "t", "--json", *arguments))["leaderboards"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"data": {"columns": COLUMNS | {"leak": "identifier"}}}, "It uses 'leak', which"),
        ({"data": {"columns": {"x": "number"}, "other_columns": "ignore"}}, "'ward', 'leak'"),
        ({"data": {"columns": COLUMNS | {"x": "category"}}}, "reads 'x' as another kind"),
        ({"features": {"columns": ["x"]}}, "not limited to the project's features.columns"),
        ({"data": {"target": "ward", "columns": {"x": "number"}}}, "It predicts 'y'"),
        ({"data": {"window": {"x": [0, 9]}}}, "data.window=null"),
        ({"data": {"group": "ward"}}, "the project's keeps the rows of each 'ward'"),
        ({"decision": COSTS}, "costs of 1:1 for a miss and a false alarm; the project's are 5:1"),
        ({"data": {"positive": "good"}, "decision": {"threshold": 0.5}}, "positive class is 'bad'"),
        ({"objective": "mcc"}, "objective accuracy; the project's is mcc"),
        ({"split": {"name": "tail"}}, "Its split is stratified 25%; the project's is tail"),
        ({"split": {"folds": 3}}, "split.folds=5"),
        ({"split": {"seed": 1}}, "split.seed"),
    ],
)
def test_runs_that_the_project_has_moved_on_from_are_set_apart(project, changes, reason):
    configure(project, **changes)
    found = boards(project)
    assert any(reason in " ".join(board["set_apart"]) for board in found)
    assert not any(run["recommended"] for board in found for run in board["runs"])


@pytest.mark.parametrize(
    "changes",
    [
        {"data": {"columns": None}},
        {"data": {"columns": dict(reversed(COLUMNS.items())), "other_columns": "ignore"}},
        {"data": {"group": "auto"}},
        {"data": {"positive": "bad"}, "decision": {"threshold": 0.4}},
        {"model": {"name": "linear"}, "scaler": {"name": "minmax"}},
    ],
)
def test_another_model_or_another_spelling_of_the_settings_sets_nothing_apart(project, changes):
    configure(project, **changes)
    (board,) = boards(project)
    assert board["set_apart"] == []
    assert [run["recommended"] for run in board["runs"]] == [True, False]


def test_a_list_of_columns_that_mlflow_cuts_short_is_still_the_projects(project):
    many = [f"measurement_{n}" for n in range(500)]
    configure(project, {"columns": dict.fromkeys(many, "number")}, features={"columns": many})
    own = Project(project.root)
    record = base_record(own, compose(own, ["experiment=t"]), "tune", {})
    with open_store(Location.of(project.root)) as store:
        with new_run(store, record) as run:
            logged = as_logged(store.client.get_run(run.info.run_id))
        store.client.delete_run(logged.run_id)
        assert "cut from" in logged.params["data.columns"]
        assert Present(own, store).why_apart(logged) == ()


def test_ranking_by_another_score_sets_nothing_apart(project):
    configure(project)
    assert boards(project, "--objective", "mcc")[0]["set_apart"] == []


def test_the_terminal_the_json_and_the_api_prefer_the_honest_run_to_the_leak(project):
    configure(project, {"columns": COLUMNS | {"leak": "identifier"}})
    assert "No run on t.csv, 120 rows is recommended" in project.knnlab("compare", "t")
    project.knnlab("run", "experiment=t")
    honest, leaky = boards(project)
    (best,) = honest["runs"]
    assert best["recommended"] and best["validation"] < leaky["runs"][0]["validation"]
    printed = project.knnlab("compare", "t")
    assert f"run {best['run_ids'][0][:8]} (" in " ".join(printed.split())
    assert printed.count("(set apart)") == 1
    frame = open_project(project.root).leaderboard("t")
    assert frame["recommended"].tolist() == [True, False, False]
    assert frame["set_apart"].isna().tolist() == [True, False, False]


def report(workspace, *arguments):
    workspace.knnlab("compare", "t", "--html", "report.html", *arguments)
    return html.unescape((workspace.root / "report.html").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_report_sets_a_leaky_champion_and_its_tuning_apart(project):
    configure(project, objective="mcc")
    project.knnlab("run", "experiment=t")
    project.knnlab("promote", boards(project)[0]["runs"][0]["run_ids"][0])
    project.knnlab("tune", "experiment=t", "model.k=1,3")
    configure(project, {"columns": COLUMNS | {"leak": "identifier"}}, objective="mcc")
    assert "No model can be recommended" in report(project)
    project.knnlab("run", "experiment=t")
    opening, _, rest = report(project).partition("Every setting that was run")
    assert f"run {boards(project)[0]['runs'][0]['run_ids'][0][:8]}" in opening
    assert "Version 1 cannot be compared. It uses 'leak'" in opening
    assert "The model now in use has settings that are no longer" in opening
    assert "No tuning was run under these settings" in opening and "1.0000" not in opening
    assert "set apart from the recommendation. It uses 'leak'" in rest


def test_a_run_whose_feature_step_read_the_leak_is_set_apart_once_it_is_edited(project, workspace):
    def reasons(column):
        step = f"def step(rows):\n    return rows[[{column!r}]].astype(float).add_prefix('own_')\n"
        (workspace.root / "src" / "steps.py").write_text(step)
        own.run("experiment=t")
        return own.leaderboard("t")["set_apart"].fillna("").tolist()

    (workspace.root / "src").mkdir(exist_ok=True)
    (workspace.root / "t.csv").write_bytes((project.root / "t.csv").read_bytes())
    columns = COLUMNS | {"leak": "identifier"}
    configure(workspace, {"columns": columns}, features={"custom": ["steps.step"]})
    own = open_project(workspace.root)
    assert reasons("leak") == [""]
    assert reasons("x") == ["", "Its feature steps read 'leak', which the project now leaves out."]


def test_a_damaged_file_of_a_run_counts_as_a_lost_one(project, logged, tmp_path):
    (tmp_path / INFO_FILE).write_text("{")
    with open_store(Location.of(project.root)) as store:
        assert result_info(store, replace(logged(), artifact_uri=str(tmp_path))) is None


def test_a_run_that_dropped_other_rare_classes_is_set_apart(project):
    dropping = {"drop_rare_before_split": True, "min_class_rows": 2}
    configure(project, dropping)
    own = Project(project.root)
    record = base_record(own, compose(own, ["experiment=t"]), "run", {})
    run = LoggedRun("", "", "", 0, "", dict(record.tags), dict(record.params), {})
    configure(project, dropping | {"min_class_rows": 5})
    with open_store(Location.of(project.root)) as store:
        reasons = Present(own, store).why_apart(run)
    assert reasons == ("It has data.min_class_rows=2; the project has 5.",)
