"""The published and independently measured figures, on the real files."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.stages.fit import fit_model
from knnlab.stages.train import predict

DATING_COLUMNS = ["miles", "gaming", "ice_cream", "label"]


@pytest.fixture
def dating(reference_data):
    return pd.read_csv(reference_data / "datingTestSet.txt", sep="\t", names=DATING_COLUMNS)


@pytest.fixture
def window(reference_data):
    return f"data.path={reference_data / 'checkins-window.csv'}"


@pytest.mark.parametrize("file", ["datingTestSet.txt", "datingTestSet2.txt"])
def test_the_textbooks_errors(shared_workspace, reference_data, tmp_path, file):
    path = f"data.path={reference_data / file}"
    shared_workspace.knnlab("run", "-m", path, "model.k=range(1,9)", f"hydra.sweep.dir={tmp_path}")
    trials = [json.loads((tmp_path / str(n) / "metrics.json").read_text()) for n in range(8)]
    assert [round(trial["error_rate"] * 100) for trial in trials] == [8, 8, 5, 4, 5, 5, 4, 5]
    assert shared_workspace.metrics(path, "scaler=none")["error_rate"] == 0.20


@pytest.mark.slow
def test_dvc_repro_on_both_real_files(workspace, reference_data):
    workspace.set_params(
        dating={"data": {"path": str(reference_data / "datingTestSet.txt")}},
        checkins={"data": {"path": str(reference_data / "checkins-window.csv")}},
    )
    printed = workspace.shell("dvc", "repro")
    assert "datingTestSet.txt, 1,000 rows" in printed
    dating, checkins = (
        json.loads((workspace.root / "results" / name / "metrics.json").read_text())
        for name in ("dating", "checkins")
    )
    assert (dating["error_rate"], dating["n_test"]) == (0.04, 100)
    assert (checkins["n_train"], checkins["n_test"]) == (66_557, 16_640)
    assert checkins["map_at_3"] >= 0.52
    assert checkins == workspace.metrics("experiment=checkins")
    assert (workspace.root / "results/checkins/plots/data/map.png").exists()


@pytest.mark.slow
def test_the_tutorial_without_its_leak(shared_workspace, window):
    overrides = ["experiment=checkins_tutorial", window]
    printed = shared_workspace.knnlab(
        "run", "-m", *overrides, "data.window=null", "split.seed=range(5)", "split.folds=2"
    )
    runs = shared_workspace.runs(experiment="checkins_tutorial", kind="trial")
    assert np.mean([run.data.metrics["accuracy"] for run in runs]) == pytest.approx(0.364, abs=0.01)
    assert {run.data.tags["data.rows"] for run in runs} == {"80910"}
    assert "Not comparable" in runs[0].data.tags["mlflow.note.content"]
    assert "Not comparable" in printed
    assert "2.4999" in shared_workspace.knnlab("run", *overrides, ok=False)


def map_at_3(model, trial):
    test = trial.split.test
    return LabelledPredictions(
        trial.data.codes[test], predict(model, trial.data, test).codes
    ).score("map_at_3")


@pytest.mark.slow
def test_learned_weights_match_the_hand_tuned_ones(make_trial, window):
    trial = make_trial("experiment=checkins", window, "scaler=learned")
    model = fit_model(trial.data, trial.split.train, trial.config)
    hand_set = make_trial("experiment=checkins", window)
    recipe = fit_model(hand_set.data, hand_set.split.train, hand_set.config)
    assert map_at_3(model, trial) >= map_at_3(recipe, hand_set) - 0.002
    assert len(model.card.learned_weights) == 7


@pytest.mark.slow
def test_re_ranking_beats_them(make_trial, window):
    trial = make_trial("experiment=checkins_reranked", window)
    model = fit_model(trial.data, trial.split.train, trial.config)
    assert map_at_3(model, trial) >= 0.545
    in_batch = replace(model.backend, config=trial.config.with_model(batch_rounds=2).model)
    assert map_at_3(replace(model, backend=in_batch), trial) >= 0.572


def test_an_irrelevant_category_costs_dating_little(run_trial, dating):
    def accuracy(table, scaler):
        overrides = [f"scaler={scaler}", "model.k=4", "split.folds=2"]
        runs = [run_trial(*overrides, f"split.seed={seed}", table=table) for seed in range(6)]
        return np.mean([run.metrics["accuracy"] for run in runs])

    towns = np.char.add("town ", np.random.default_rng(0).integers(0, 30, 1000).astype(str))
    for scaler in ("minmax", "standard"):
        assert accuracy(dating.assign(town=towns), scaler) >= accuracy(dating, scaler) - 0.03


@pytest.mark.slow
def test_condensing_keeps_few_rows_of_dating(run_trial, dating):
    def averages(reduce):
        overrides = ["scaler=minmax", "model.k=4", "split.folds=2", f"model.reduce={reduce}"]
        runs = [run_trial(*overrides, f"split.seed={seed}", table=dating) for seed in range(10)]
        return pd.DataFrame([run.metrics for run in runs]).mean()

    whole, condensed = averages("none"), averages("condense")
    assert condensed["rows_kept"] <= 0.3 * whole["rows_kept"]
    assert condensed["accuracy"] >= whole["accuracy"] - 0.03
