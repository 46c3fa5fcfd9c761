import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer

from knnlab import open_project
from knnlab.errors import UserError
from knnlab.stages.calibrate import Calibrator
from knnlab.stages.evaluate import reliability

PLAIN = ("data.time=null", "data.group=null", "model.k=15")
COSTS = "decision.costs={false_negative:5,false_positive:1}"


def cases(rows=600):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    ill = random.random(rows) < 1 / (1 + np.exp(1.5 - 1.5 * table["a"]))
    return table.assign(label=np.where(ill, "ill", "well"))


@pytest.mark.parametrize("model", ["model=knn", "model=linear"])
def test_probabilities_are_true_rates_under_balanced_votes(run_trial, model):
    options = model, "model.class_weight=balanced", "split.test_size=0.5"
    result = run_trial(*PLAIN[:2], *options, table=cases(6000))
    rows = result.predictions
    true, given = rows["label"] == "ill", rows["probability"]
    shares = np.where(rows["top_1"] == "ill", rows["share_1"], rows["share_2"])
    assert abs(given.mean() - true.mean()) < 0.02 < 0.1 < shares.mean() - true.mean()
    means, rates, _ = reliability(given.to_numpy(), true.to_numpy(), 5)
    assert np.abs(means - rates).mean() < 0.03
    expected = {
        "roc_auc": peer.roc_auc_score(true, given),
        "average_precision": peer.average_precision_score(true, given),
        "log_loss": peer.log_loss(true, given),
        "brier": peer.brier_score_loss(true, given),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)


def test_costs_and_auto_beat_a_threshold_of_a_half(run_trial):
    options = *PLAIN, COSTS, "objective=cost", "split.test_size=0.5"
    half, *others = (
        run_trial(*options, f"decision.threshold={cut}", table=cases(2000))
        for cut in ("0.5", "null", "auto")
    )
    for result in others:
        rows = result.predictions
        flagged, true = rows["top_1"] == "ill", rows["label"] == "ill"
        assert flagged.equals(rows["probability"] >= result.info.threshold)
        cost = (5 * (true & ~flagged) + (flagged & ~true)).mean()
        assert result.metrics["cost"] == pytest.approx(cost)
        assert cost < 0.8 * half.metrics["cost"]


@pytest.mark.parametrize("split", ["stratified", "tail"])
def test_no_validation_row_is_calibrated_or_decided_by_its_own_label(make_trial, split):
    options = f"split={split}", "decision.threshold=auto", "data.positive=well"
    trial = make_trial(*PLAIN, *options, table=cases())
    data, votes = trial.data, make_trial(*PLAIN, options[0], table=cases()).trained.validation
    before = Calibrator(data, trial.split, trial.config).cross_fitted(votes)
    for row in range(0, len(votes.positions), len(votes.positions) // 7):
        labels = data.labels.copy()
        labels.iloc[votes.positions[row]] = data.classes[1 - data.codes[votes.positions[row]]]
        after = Calibrator(replace(data, labels=labels), trial.split, trial.config).cross_fitted(
            votes
        )
        assert after.probability[row] == before.probability[row]
        assert after.codes[row, 0] == before.codes[row, 0]
    assert (after.probability != before.probability).any()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.positive=sick", "no class 'sick'"),
        ("decision.threshold=1.5", "neither a probability"),
        ("decision.costs.false_negativ=2", "Did you mean .*false_negative"),
        ("decision.threshold=auto objective=brier", "no threshold changes"),
        ("objective=rmse", "does not fit task=classification"),
        (f"{COSTS} data.path=data/examples/iris.csv data.target=species", "needs a label with two"),
    ],
)
def test_refusals(run_trial, overrides, message):
    with pytest.raises(UserError, match=message):
        run_trial(*overrides.split(), table=cases(100))


def test_the_decision_and_a_giveaway_follow_the_model(workspace):
    table = cases()
    table["ward"] = np.where((table["label"] == "ill") ^ (table.index % 60 == 0), "w1", "w2")
    table.to_csv(workspace.root / "cases.csv", index=False)
    data = {"path": "cases.csv", "target": "label"}
    decision = {"costs": {"false_negative": 5}}
    workspace.set_params(main={"objective": "cost", "decision": decision, "data": data})
    workspace.build("main")
    assert "false negatives) and wrongly predicted in" in workspace.knnlab("scores")
    workspace.knnlab("stage", "track")
    assert {"curve/roc", "curve/calibration"} <= workspace.runs()[0].data.metrics.keys()
    assert (workspace.root / "results/main/plots/model/precision_recall.png").exists()
    named = "'ward' all but gives the label away"
    assert named in (tuned := workspace.knnlab("tune", "model.k=5", "model.weights=uniform"))
    assert "Without it, the validation score is 0." in tuned
    assert named in workspace.knnlab("promote", "main")
    assert named in workspace.knnlab("predict", "champion", "cases.csv")
    number = table.select_dtypes(float).columns[0]
    table[number] += 0.001  # only rows that the model has not seen are scored
    table.to_csv(workspace.root / "new.csv", index=False)
    printed = workspace.knnlab("predict", "champion", "new.csv", "-o", "out.csv")
    assert named in printed
    assert "per row" in printed
    rows = pd.read_csv(workspace.root / "out.csv")
    assert (rows["top_1"] == "ill").equals(rows["probability"] >= 1 / 6)
    served = open_project(workspace.root).load_model("champion").predict_top(table)
    assert served["top_1"].tolist() == rows["top_1"].tolist()

    workspace.knnlab("run", "decision.costs.false_negative=2")
    assert len(json.loads(workspace.knnlab("compare", "--json"))["leaderboards"]) == 2
    assert "was rerun" in workspace.knnlab("promote", workspace.runs()[0].info.run_id, ok=None)
