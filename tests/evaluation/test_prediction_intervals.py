"""The 90% intervals follow the noise, and stay within the labels' limits."""

import numpy as np
import pandas as pd
import pytest

from knnlab.evaluation.prediction_intervals import Conformal, Cut
from knnlab.evaluation.predictions import NumberPredictions
from knnlab.features.dataset import Features
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer
from knnlab.report.describe import notes

TASK = ("task=regression", "data.time=null", "data.group=null", "split=random")


def table_of(label, rows=2400):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    table["kind"] = random.choice(["calm", "quiet", "wild"], rows, p=[0.45, 0.45, 0.1])
    table["gappy"] = np.where(random.random(rows) < 0.15, np.nan, random.random(rows))
    return table.assign(label=label(table, random.normal(size=rows)))


SEGMENTS = {
    "level": lambda table: table["kind"] == "wild",
    "corner": lambda table: (table["b"] > 0.3) & (table["c"] > 0.3),
    "missing": lambda table: table["gappy"].isna(),
}


@pytest.mark.parametrize(
    ("segment", "model"),
    [("level", "nca"), ("level", "knn"), ("corner", "linear"), ("missing", "linear")],
)
def test_a_noisy_segment_and_the_rest_are_both_held(run_trial, segment, model):
    is_noisy = SEGMENTS[segment]
    table = table_of(lambda table, noise: table["a"] + noise * np.where(is_noisy(table), 3, 0.2))
    rows = run_trial(*TASK, f"model={model}", "split.test_size=0.5", table=table).predictions
    held = rows["label"].between(rows["low"], rows["high"])
    assert held.groupby(is_noisy(table)[rows["row"]].to_numpy()).mean().between(0.8, 0.97).all()


def test_even_noise_has_one_width(make_trial):
    table = table_of(lambda table, noise: table["a"] + noise)
    assert not isinstance(
        make_trial(*TASK, "model=linear", table=table).trained.calibration.factor, Cut
    )


def test_a_saved_model_gives_each_row_the_width_of_its_segment(make_trial, tmp_path):
    table = table_of(lambda t, noise: t["a"] + noise * np.where(t["kind"] == "wild", 3, 0.2), 800)
    make_trial(*TASK, "model=linear", table=table).save_final_model(tmp_path / "model")
    predictor, rows = Predictor.load(tmp_path / "model", None), table.drop(columns="label")
    for kind, width in (("wild", 10), ("calm", 0.66)):
        made = answer(predictor, rows.head(1).assign(kind=kind))
        assert (made["high"] - made["low"]).item() == pytest.approx(width, rel=0.3)
    assert answer(predictor, rows.head(0)).empty


def test_the_pipeline_builds_a_model_with_segments(workspace):
    table = table_of(lambda t, noise: t["a"] + noise * np.where(t["kind"] == "wild", 3, 0.2), 800)
    table.to_csv(workspace.root / "table.csv", index=False)
    data = {"path": "table.csv", "target": "label"}
    workspace.set_params(own={"data": data, "task": "regression", "model": {"name": "linear"}})
    workspace.build("own")
    assert "90% prediction intervals hold" in workspace.knnlab("scores")


@pytest.mark.parametrize(
    ("label", "limits"),
    [
        (lambda x: np.maximum(x - 1, 0) * 500, (0, None)),
        (lambda x: -np.exp(x), (None, 0)),
        (lambda x: 1 / (1 + np.exp(-2 * x)), (0, 1)),
        (lambda x: 100 / (1 + np.exp(-2 * x)), (0, 100)),
        (lambda x: np.clip(3 + x, 1, 5), (1, 5)),
        (lambda x: x, (None, None)),
    ],
)
def test_no_bound_crosses_a_limit_of_the_labels(make_trial, label, limits):
    table = table_of(lambda table, noise: label(table["a"] + noise), 800)
    trained = make_trial(*TASK, "model=linear", table=table).trained
    assert (trained.calibration.lowest, trained.calibration.highest) == limits
    bounds, true = np.array([trained.test.low, trained.test.high]), table["label"].to_numpy()
    assert np.array_equal(np.clip(bounds, *limits), bounds)
    true = true[trained.test.positions]
    assert np.mean((bounds[0] <= true) & (true <= bounds[1])) > 0.84


def test_a_label_that_rises_with_time_may_pass_100(run_trial):
    table = table_of(lambda table, noise: 20 + table.index / 4 + noise, 400)
    table["b"] = table.index + table["b"]
    result = run_trial(*TASK, "split=tail", "model=linear", table=table)
    assert result.predictions["high"].max() > 115


def test_the_final_model_drops_a_limit_that_a_test_row_crosses(make_trial, tmp_path):
    table = table_of(lambda table, noise: 1 / (1 + np.exp(-table["a"] - noise)), 200)
    table.loc[199, "label"] = 1.5
    trial = make_trial(*TASK, "split=tail", table=table)
    assert trial.trained.calibration.highest == 1
    trial.save_final_model(tmp_path / "model")
    stored = Predictor.load(tmp_path / "model", None).card.calibration
    assert (stored.lowest, stored.highest) == (0, None)


def test_intervals_stored_by_an_earlier_release_are_as_before():
    made = NumberPredictions(np.arange(2), np.array([1.0, 5.0]), np.array([0.0, 1.0]))
    features = Features(pd.DataFrame({"a": [0.0, 1.0]}), None)
    made = Conformal.model_validate({"floor": 1.0, "factor": 2.0}).apply(made, features)
    assert (made.low.tolist(), made.high.tolist()) == ([-1, 1], [3, 9])


@pytest.mark.parametrize("rows", [8, 200])
def test_too_few_rows_are_named(make_trial, tmp_path, rows):
    table = table_of(lambda table, noise: table["a"] + noise, rows)[["a", "label"]]
    trial = make_trial(*TASK, "model.k=3", table=table)
    said = " ".join(notes(trial.config, trial.result(tmp_path)))
    assert ("too few for 90% prediction intervals" in said) == (rows == 8)
    assert ("cannot give a useful 95% interval" in said) == (rows == 8)
