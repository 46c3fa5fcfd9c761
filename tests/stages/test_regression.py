import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from knnlab import open_project
from knnlab.errors import UserError
from knnlab.stages.pipeline import Pipeline

TASK = ("task=regression", "data.time=null", "data.group=null")


def numbers(rows=400):
    """The noise grows with `b`."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((rows, 2)), columns=["a", "b"])
    return table.assign(label=10 * table["a"] + 4 * table["b"] ** 2 * random.normal(size=rows))


def test_scores_equal_scikit_learns_with_and_without_a_shared_search(make_trial, tmp_path):
    table = numbers()
    trial = make_trial(*TASK, "scaler=standard", "model.weights=distance", table=table, ks=[20])
    result, split = trial.result(tmp_path), trial.split
    model = make_pipeline(StandardScaler(), KNeighborsRegressor(5, weights="distance"))
    (X, y), (X_test, true) = (
        (table.loc[rows, ["a", "b"]], table.loc[rows, "label"])
        for rows in (split.train, split.test)
    )
    folded = cross_val_predict(model, X, y, cv=PredefinedSplit(split.fold))
    predicted = model.fit(X, y).predict(X_test)
    expected = {
        "rmse": peer.root_mean_squared_error(true, predicted),
        "mae": peer.mean_absolute_error(true, predicted),
        "r2": peer.r2_score(true, predicted),
        "val_r2": peer.r2_score(y, folded),
        "baseline_mae": (true - np.median(y)).abs().mean(),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert list(result.predictions) == ["row", "label", "prediction", "low", "high"]
    assert (
        Pipeline(trial.project, trial.config, trial.path).run_evaluate().metrics == result.metrics
    )


def test_intervals_hold_nine_in_ten_and_widen_with_the_noise(run_trial):
    table = numbers(6000)
    result = run_trial(*TASK, "model.k=15", "split.test_size=0.5", table=table)
    rows, noisy = result.predictions, table["b"][result.predictions["row"]].to_numpy() > 0.5
    assert rows["label"].between(rows["low"], rows["high"]).mean() == result.metrics["coverage"]
    assert result.metrics["coverage"] == pytest.approx(0.9, abs=0.02)
    width = rows["high"] - rows["low"]
    assert width[noisy].mean() > 2 * width[~noisy].mean()


@pytest.mark.parametrize("option", ["split=head", "split=tail", "scaler=learned", "model=linear"])
def test_test_labels_change_no_prediction(run_trial, option):
    table, overrides = numbers(), (*TASK, "split=random", option)
    before = run_trial(*overrides, table=table)
    table.loc[before.predictions["row"], "label"] *= -3
    after = run_trial(*overrides, table=table)
    assert after.predictions.drop(columns="label").equals(before.predictions.drop(columns="label"))
    assert after.metrics["val_rmse"] == before.metrics["val_rmse"]


def test_appended_rows_move_no_earlier_row(make_trial):
    table = numbers()
    table.loc[300:, "label"] += 50
    before, after = (make_trial(*TASK, table=table[:n]).split.test for n in (300, 400))
    assert before.tolist() == after[after < 300].tolist()


def test_a_copy_of_the_label_is_named(make_trial):
    table, random = numbers(), np.random.default_rng(1)
    label = table["label"] = np.exp(table["label"] / 5)
    table = table.assign(
        cents=-100 * label,
        near=label + random.normal(0, label.std() / 20, 400),
        log=np.log(label).round(1),
    )
    assert make_trial(*TASK, table=table).split.giveaways == ("cents", "near", "log")
    with pytest.raises(UserError, match="'same' only renames the label"):
        _ = make_trial(*TASK, table=table.assign(same=label)).split


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("objective=accuracy", "does not fit task=regression. Choose from: rmse, mae, r2"),
        ("decision.threshold=0.3", "decision needs classes"),
        ("model.reduce=edit", "model.reduce needs classes"),
        ("model=reranked", "model=reranked needs classes"),
        ("model=sklearn", "not a scikit-learn regressor"),
        ("model=svm model._target_=sklearn.svm.SVC", "conf/model/svm.yaml.*delete that file"),
        ("data.path=data/examples/iris.csv data.target=species", "line 2, column 'species'"),
    ],
)
def test_what_does_not_fit_is_refused(run_trial, override, message):
    with pytest.raises(UserError, match=message):
        run_trial("experiment=diabetes", *override.split())


@pytest.mark.slow
def test_from_the_pipeline_to_a_served_champion(workspace):
    import mlflow.pyfunc

    path = "data/examples/diabetes.csv"
    workspace.set_params(diabetes={"data": {"path": path}})
    workspace.build("diabetes")
    assert "baseline of the best constant prediction" in workspace.knnlab("scores")
    plots = {file.name for file in (workspace.root / "results/diabetes/plots/model").iterdir()}
    assert plots == {"predicted.png", "residuals.png", "importance.png"}
    workspace.knnlab("run", "-m", "model.k=1,15")
    compared = workspace.knnlab("compare", "--json")
    good, bad = json.loads(compared)["leaderboards"][0]["runs"]
    assert (good["params"]["model.k"], bad["verdict"]) == ("15", "worse")
    assert "Chosen: k=15" in workspace.knnlab("tune", "model.k=1,15")
    workspace.knnlab("promote", good["run_ids"][0])
    assert "validates worse" in workspace.knnlab("promote", bad["run_ids"][0], ok=False)

    assert "left out 442" in workspace.knnlab("predict", "champion", path, "-o", "out.csv")
    assert "(90% interval" in workspace.knnlab("predict", "diabetes", path, "--explain")
    rows = pd.read_csv(workspace.root / path).drop(columns="progression")
    expected = pd.read_csv(workspace.root / "out.csv").drop(columns="row")
    built = open_project(workspace.root).load_model("diabetes")
    pd.testing.assert_frame_equal(built.predict_top(rows), expected)
    (logged,) = workspace.root.glob("mlartifacts/**/MLmodel")
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(logged.parent).predict(rows), expected)


def test_an_svm_scores_alike_in_any_unit_and_is_saved(make_trial, tmp_path):
    table = numbers(200)
    scores = []
    for unit in (1e-3, 1e5):
        trial = make_trial(*TASK, "model=svm", table=table.assign(label=table["label"] * unit))
        scores.append(trial.trained.test.labelled(trial.data).score("r2"))
    assert scores[0] == pytest.approx(scores[1], abs=1e-3) and scores[0] > 0.6
    trial.save_final_model(tmp_path / "model")
    predicted = open_project(trial.project.root).load_model(tmp_path / "model").predict(table)
    assert peer.r2_score(table["label"] * unit, predicted) > 0.6


def test_the_objective_picks_the_task_to_compare(workspace):
    table = numbers(100)
    table.assign(label=table["label"] // 4).to_csv(workspace.root / "t.csv", index=False)
    data = {"path": "t.csv", "target": "label"}
    workspace.set_params(own={"data": data, "model": {"class_weight": "balanced"}})
    workspace.knnlab("run", "-m", "task=classification,regression")
    assert "Runs of task=regression left out: 1" in workspace.knnlab("compare")
    assert "rmse, ranked by" in workspace.knnlab("compare", "--objective", "rmse")
    assert len(open_project(workspace.root).leaderboard(objective="mae")) == 1
