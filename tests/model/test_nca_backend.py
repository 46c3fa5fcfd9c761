import json

import numpy as np
import pandas as pd
import pytest

from knnlab.errors import UserError
from knnlab.model.backends.nca import _frame
from knnlab.nca.columns import record_hashes
from knnlab.stages.fit import fit_model

QUICK = ("model=nca", "model.effort=0.2")


def table(rows=300):
    """`x` and `kind` decide the label, which is noisy only where `x` is positive."""
    random = np.random.default_rng(0)
    x, kind = random.uniform(-1, 1, rows).round(3), random.choice(["a", "b", "other"], rows)
    label = 4 * x + 2 * (kind == "a") + (x > 0) * random.normal(size=rows)
    noise = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    return pd.DataFrame({"x": x, "kind": kind, "noise": noise, "label": label.round(3)})


def classes(rows=300):
    return table(rows).assign(label=lambda t: np.where(t["label"] > 2, "high", "low"))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_stored_models_votes_reproduce_its_predictions(workspace, task):
    is_number, root = task == "regression", workspace.root
    rows = table() if is_number else classes()
    rows[5:].to_csv(root / "t.csv", index=False)
    rows[:5].drop(columns="label").to_csv(root / "new.csv", index=False)
    model = {"name": "nca", "effort": 0.2, "class_weight": None if is_number else "balanced"}
    data = {"path": "t.csv", "target": "label"}
    workspace.set_params(main={"task": task, "data": data, "model": model})
    workspace.build("main")
    assert {f.suffix for f in (root / "data/stages/main/model/arrays").iterdir()} == {".npy"}

    top = [] if is_number else ["--top", 1]
    workspace.knnlab("predict", "main", "new.csv", "--explain", *top, "-o", "votes.parquet")
    votes = pd.read_parquet(root / "votes.parquet")
    assert len(votes) == 5 * 128
    assert votes["x"].tolist() == rows["x"][5 + votes["training_row"]].tolist()
    said = votes["label"] if is_number else votes["label"] == votes["top_1"]
    answers = votes.groupby("row")["prediction" if is_number else "share_1"].first()
    assert (said * votes["vote"]).groupby(votes["row"]).sum().tolist() == pytest.approx([*answers])

    printed = workspace.knnlab("predict", "main", "new.csv", "--explain")
    assert printed.count("other 123 neighbours") == 5 and len(printed.splitlines()) < 110

    info = json.loads((root / "data/stages/main/result/result.json").read_text())
    assert list(info["importances"]) == ["x", "kind", "noise"]
    across, _, labels = info["space"]
    assert abs(np.corrcoef(across, labels if is_number else np.equal(labels, "low"))[0, 1]) > 0.7
    assert (root / "results/main/plots/model/space.png").exists()


def test_intervals_widen_where_the_voters_disagree(run_trial):
    rows = table(600)
    made = run_trial(*QUICK, "task=regression", "split.folds=2", table=rows).predictions
    width, x = made["high"] - made["low"], rows["x"].to_numpy()[made["row"]]
    assert width[x > 0.2].mean() > 1.3 * width[x < -0.2].mean()


def test_no_probability_is_certain_and_k_may_exceed_the_rows(run_trial):
    rows = table(100).assign(label=lambda t: t["kind"].eq("a") & t["x"].lt(0.9))
    made = run_trial(*QUICK, "objective=log_loss", "split.folds=2", table=rows).predictions
    assert made["probability"].between(0.005, 0.995).all()
    share = np.where(made["top_1"] == "True", made["share_1"], 1 - made["share_1"])
    assert made["probability"].tolist() == pytest.approx(share, abs=0.1)


def test_a_rare_event_without_a_voter_gets_the_rate_of_such_rows(run_trial):
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    rows = pd.DataFrame({"x": x, "label": random.random(6000) < np.where(x > 1, 0.2, 0.012)})
    made = run_trial("model=nca", "model.effort=0.05", "split.folds=2", table=rows).predictions
    unvoted = made.loc[made["share_1"] > 1 - 1e-9, "probability"]
    assert len(unvoted) > 50
    assert unvoted.between(0.004, 0.024).all()


def test_it_learns_with_the_splits_groups_and_order(make_trial):
    rows = classes(140).assign(site=np.arange(140) // 5)
    trial = make_trial(*QUICK, "split=tail", "data.group=site", table=rows)
    model = fit_model(trial.data, train := trial.split.train, trial.config)
    nca, frame = model.backend.nca, _frame(model.encode(trial.data.features, train))
    places = np.searchsorted(nca.space_.records, record_hashes(nca.columns_.read(frame)))
    folds = nca.space_.folds[places]
    assert (np.diff(folds) >= 0).all() and folds.max() == 4
    assert pd.Series(folds).groupby(train // 5).nunique().max() == 1


def test_missing_values_are_refused_on_request(run_trial):
    with pytest.raises(UserError, match="'noise' has a missing value in data row"):
        run_trial(*QUICK, "features.missing_numbers=refuse", table=classes(60))


def test_k_does_not_carry_over_from_plain_knn(make_trial):
    assert make_trial("experiment=dating", "model=nca").config.model.k == 128
    assert make_trial("experiment=dating", "model=sklearn_knn").config.model.k == 4
