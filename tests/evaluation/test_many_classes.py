import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as peer

from knnlab import load_model, open_project
from knnlab.errors import UserError
from knnlab.evaluation.calibration import ManyClasses
from knnlab.evaluation.predictions import ClassPredictions
from knnlab.evaluation.probabilities import Priors
from knnlab.report.describe import notes
from knnlab.stages.calibrate import Calibrator
from knnlab.stages.evaluate import reliability
from knnlab.stages.train import predict_folds

PLAIN = ("data.time=null", "data.group=null", "model=knn", "model.k=7")


def cases(rows=400, seed=0):
    """Five overlapping classes of uneven size, which sort differently as text and as numbers."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    angles = np.arange(5) * 2 * np.pi / 5
    chances = softmax(2 * table.to_numpy() @ [np.cos(angles), np.sin(angles)] - angles / 3, axis=1)
    drawn = (chances.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    return table.assign(label=np.array([1, 2, 3, 10, 20])[drawn])


@pytest.mark.parametrize("model", ["model=knn", "model=linear", "model=majority"])
def test_probabilities_are_true_rates_under_balanced_votes(make_trial, model):
    options = model, "model.class_weight=balanced", "split.test_size=0.5"
    trial = make_trial(*PLAIN[:2], *options, table=cases(5000))
    rows = trial.trained.test.labelled(trial.data)
    matrix = rows.probabilities.matrix(range(5))
    assert matrix.min() > 0
    assert matrix.sum(axis=1) == pytest.approx(1)
    assert matrix.mean(axis=0) == pytest.approx(np.bincount(rows.true) / len(matrix), abs=0.02)
    means, rates, _ = reliability(rows.probability_of(rows.prediction), rows.right, 5)
    assert np.abs(means - rates).mean() < 0.04
    expected = peer.roc_auc_score(rows.true, matrix, multi_class="ovr")
    assert rows.score("roc_auc") == pytest.approx(expected)


def test_the_fit_finds_the_numbers_that_drew_the_labels():
    random, rows, sizes = np.random.default_rng(0), 3000, [1, 2, 4, 8, 16, 32]
    shares = -np.sort(-random.dirichlet([0.4] * 6, rows))
    codes = random.permuted(np.tile(np.arange(6), (rows, 1)), axis=1)
    made, priors = ClassPredictions(np.arange(rows), codes, shares), Priors.of(sizes, rows)
    unfitted = ManyClasses(sizes=sizes, candidates=3)
    truth = unfitted.model_copy(update={"power": 2.0, "size_power": 0.5, "floor": -2.5})
    matrix = truth.apply_with(made, priors).probabilities.matrix(range(6))
    true = (matrix.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    found = (
        unfitted.fitted(made, true, priors).apply_with(made, priors).probabilities.matrix(range(6))
    )
    assert np.abs(found - matrix).mean() < 0.005


@pytest.mark.parametrize("split", ["stratified", "tail"])
def test_a_validation_row_is_not_calibrated_by_its_own_label(make_trial, split):
    trial = make_trial(*PLAIN, f"split={split}", table=cases())
    data, split, config = trial.data, trial.split, trial.config
    votes = predict_folds(data, split, config)
    labels, row = data.labels.copy(), votes.positions[-1]
    best = votes.codes[-1, 0]
    labels.iloc[row] = data.classes[best - 1 if best == data.codes[row] else best]
    before, after = (
        Calibrator(each, split, config).cross_fitted(votes).probabilities.matrix(range(5))
        for each in (data, replace(data, labels=labels))
    )
    # The label is among the class sizes of the other folds' models, which barely moves the fit.
    assert after[-1] == pytest.approx(before[-1], rel=0.005)
    assert not np.allclose(after, before, rtol=1e-4)


def test_a_class_that_a_model_never_saw_has_no_probability(make_trial, tmp_path):
    table = cases()
    table.loc[[300, 399], "label"] = [77, 99]  # a validation row and a test row
    trial = make_trial(*PLAIN, "split=tail", "objective=log_loss", table=table)
    for side in (trial.trained.validation, trial.trained.test):
        rows = side.labelled(trial.data)
        assert (rows.given == 0).tolist() == np.isin(side.positions, [300, 399]).tolist()
    result = trial.result(tmp_path)
    matrix, metrics = rows.probabilities.matrix(range(7)), result.metrics
    assert "never saw the class of 1 test row" in " ".join(notes(trial.config, result))
    assert metrics["log_loss"] == pytest.approx(peer.log_loss(rows.true, matrix, labels=range(7)))
    assert metrics["log_loss"] < metrics["baseline_log_loss"]
    assert np.isfinite(list(metrics.values())).all()


def test_a_third_class_that_only_the_deployed_model_knows_has_a_probability(make_trial, tmp_path):
    table = cases().assign(label=lambda rows: np.where(rows["a"] > 0.5, "rare", "usual"))
    table.loc[370:, ["b", "label"]] = 50, "new"
    make_trial(*PLAIN, "split=tail", table=table).save_final_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    given = model.predict_proba(table)
    assert given["new"][370:].min() > 0.9 and not given["new"][:370].any()
    assert given["rare"].tolist() == model.predict_top(table)["probability"].tolist()
    assert given.sum(axis=1).to_numpy() == pytest.approx(1)


def test_thousands_of_classes_take_a_few_numbers_a_row(make_trial, tmp_path):
    random, label = np.random.default_rng(0), np.arange(6000) // 3
    table = pd.DataFrame({"a": label + random.normal(size=6000), "label": label})
    trial = make_trial(*PLAIN, "split=random", table=table)
    stored = trial.trained.validation.probabilities.to_arrays().values()
    assert sum(array.size for array in stored) < 100 * len(trial.trained.validation.positions)
    assert {"log_loss", "brier", "roc_auc"} - trial.result(tmp_path).metrics.keys() == {"roc_auc"}


def test_the_second_score_is_that_of_a_run_under_its_split(run_trial):
    table = cases().assign(site=np.arange(400) // 10)
    options = "data.time=null", "model=knn", "objective=brier"
    grouped = run_trial(*options, "data.group=site", "split=group", table=table).metrics
    mixed = run_trial(*options, "data.group=null", "split=stratified", table=table).metrics
    assert grouped["brier_random"] == pytest.approx(mixed["brier"])


def test_the_best_classes_probabilities_are_those_of_all_classes(workspace):
    table = cases()
    table.to_csv(workspace.root / "cases.csv", index=False)
    data = {"path": "cases.csv", "target": "label"}
    workspace.set_params(main={"data": data, "model": {"name": "knn"}})
    workspace.knnlab("predict", "main", "cases.csv", "--probabilities", "--top", 2, "-o", "out.csv")
    project, written = open_project(workspace.root), pd.read_csv(workspace.root / "out.csv")
    given = project.load_model("main").predict_proba(table)
    expected = [given.at[row, label] for row, label in written["top_1"].items()]
    assert written["top_1_probability"].tolist() == pytest.approx(expected)
    with pytest.raises(UserError, match="predicts a number"):
        project.load_model("main", "task=regression").predict_proba(table)


def test_mape_is_refused_before_a_fit_if_a_label_is_zero(make_trial):
    table = cases().assign(label=lambda rows: rows["a"].clip(lower=0))
    with pytest.raises(UserError, match="mape divides by the label, which is 0 in"):
        _ = make_trial(*PLAIN, "task=regression", "objective=mape", table=table).trained


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["log_loss", "brier", "roc_auc"])
def test_from_a_sweep_to_the_champions_probabilities(workspace, objective):
    import mlflow.pyfunc

    cases().to_csv(workspace.root / "cases.csv", index=False)
    data = {"path": "cases.csv", "target": "label"}
    workspace.set_params(main={"objective": objective, "data": data, "model": {"name": "knn"}})
    workspace.knnlab("run", "-m", "model.k=1,30")
    (board,) = json.loads(workspace.knnlab("compare", "--json"))["leaderboards"]
    assert [line["verdict"] for line in board["runs"]] == ["best", "worse"]
    assert "k=30" in workspace.knnlab("tune", "model.k=1,30", "model.weights=uniform")
    workspace.knnlab("promote", workspace.runs(kind="trial")[0].info.run_id)

    new = cases(200, seed=1).set_axis(range(500, 700))
    new.to_csv(workspace.root / "new.csv", index=False)
    given = open_project(workspace.root).load_model("champion").predict_proba(new)
    assert given.columns.tolist() == [1, 2, 3, 10, 20]
    assert given.index.equals(new.index)
    assert given.sum(axis=1).to_numpy() == pytest.approx(1)
    expected = {
        "log_loss": peer.log_loss(new["label"], given),
        "brier": peer.brier_score_loss(new["label"], given),
        "roc_auc": peer.roc_auc_score(new["label"], given, multi_class="ovr"),
    }
    assert f"{objective} {expected[objective]:.4f}" in workspace.knnlab(
        "check", "champion", "new.csv"
    )

    workspace.knnlab("predict", "champion", "new.csv", "--probabilities", "-o", "out.parquet")
    names = [f"probability_{label}" for label in given]
    assert np.array_equal(pd.read_parquet(workspace.root / "out.parquet")[names], given)
    (packed,) = workspace.root.glob("mlartifacts/**/MLmodel")
    served = mlflow.pyfunc.load_model(str(packed.parent))
    assert np.array_equal(served.predict(new, params={"probabilities": True})[names], given)
    assert not served.predict(new).columns.str.startswith("probability").any()

    pd.concat([cases(), new]).to_csv(workspace.root / "cases.csv", index=False)
    workspace.knnlab("run", "model.k=30")
    assert f"neither was fitted on, {objective} is" in workspace.knnlab(
        "promote", workspace.runs()[0].info.run_id
    )
