"""Nothing that learns sees a test label, and there is nothing to learn from random labels."""

import numpy as np
import pandas as pd
import pytest

SPLITS = ["head", "random", "stratified", "group", "time"]
OPTIONS = [
    *(f"split={name}" for name in SPLITS),
    *(f"scaler={name}" for name in ("minmax", "standard", "robust", "learned")),
    "model.weights=distance",
    "model.class_weight=balanced",
    "model.reduce=edit",
    "model.reduce=condense",
    "model=sklearn_knn",
    "model=nca model.effort=0.1",
]


def noise(kind):
    """300 records or subjects, four rows each, whose labels are coin flips."""
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(300, 4)), columns=list("abcd"))
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(300), "D")
    table["label"] = random.choice(["heads", "tails"], 300)
    table = table.loc[random.permutation(np.repeat(table.index, 4))]
    if kind == "subjects":
        table[list("abcd")] += random.normal(0, 0.01, (1200, 4))
        table["patient_id"] = table.index
    return table


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", ["subjects", "duplicates"])
def test_random_labels_score_at_chance(run_trial, kind, option):
    if (kind, option) == ("duplicates", "split=group"):
        option = "split=random"  # there are no subjects
    overrides = ["model.k=1", "split.test_size=0.25", "features.calendar=[]", "data.time=day"]
    metrics = run_trial(*overrides, *option.split(), table=noise(kind)).metrics
    assert metrics["accuracy"] == pytest.approx(0.5, abs=0.17)
    assert metrics["val_accuracy"] == pytest.approx(0.5, abs=0.17)


@pytest.mark.parametrize("model", ["model=knn", "model=nca model.effort=0.1"])
def test_the_same_subjects_are_recognised_once_the_guard_is_off(run_trial, model):
    overrides = [*model.split(), "model.k=1", "features.calendar=[]", "data.group=null"]
    assert run_trial(*overrides, table=noise("subjects")).metrics["accuracy"] > 0.95


@pytest.mark.parametrize(
    "overrides",
    [
        "experiment=checkins",
        "experiment=checkins split=random model.class_weight=balanced model.reduce=edit",
        "experiment=checkins scaler=learned",
        "experiment=checkins model=sklearn_knn",
        "experiment=checkins model=nca model.effort=0.05",
        "experiment=checkins_reranked scaler=standard",
        "experiment=checkins_reranked scaler=standard model.batch_rounds=2",
    ],
)
def test_test_labels_change_no_prediction(make_trial, shared_workspace, tmp_path, overrides):
    table = pd.read_csv(shared_workspace.root / "data/samples/checkins-simulated.csv").head(4000)

    def predictions(name):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        trial = make_trial(*overrides.split(), f"data.path={tmp_path / name}.csv")
        metrics = trial.result(tmp_path / name).metrics
        return pd.read_parquet(tmp_path / name / "predictions.parquet"), metrics

    before, scores = predictions("true")
    shuffled = np.random.default_rng(0).permutation(table.loc[before["row"], "place_id"])
    shuffled[::5] = 1  # a new class, which sorts first and outnumbers the rest
    table.loc[before["row"], "place_id"] = shuffled
    after, spoilt = predictions("shuffled")
    assert after.drop(columns="label").equals(before.drop(columns="label"))
    assert spoilt["val_map_at_3"] == scores["val_map_at_3"]
    assert spoilt["map_at_3"] < scores["map_at_3"] / 2
