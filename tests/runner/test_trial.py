import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from knnlab.config.compose import ProjectLoader
from knnlab.errors import UserError
from knnlab.model.backends.knn import KnnBackend
from knnlab.runner import cache
from knnlab.stages import train
from knnlab.stages.pipeline import Pipeline


@pytest.mark.parametrize(
    "overrides",
    [
        "model.k=1",
        "model.k=6 model.class_weight=balanced",
        "model.k=9 model.weights=triangular",
        "model.k=7 model.weights=distance model.power=3 model.metric=chebyshev",
        "model.k=900 model.weights=gaussian",
        "experiment=checkins model.k=20",
    ],
)
def test_a_vote_on_a_wider_search_equals_a_model_fitted_alone(make_trial, monkeypatch, overrides):
    trial = make_trial(*overrides.split(), ks=[30])
    monkeypatch.setattr(train, "fit_and_predict", None)  # so the search must serve
    shared = trial.trained
    monkeypatch.undo()
    alone = Pipeline(trial.project, trial.config, trial.path).run_evaluate().trained
    assert shared.fit == alone.fit
    for left, right in [(shared.test, alone.test), (shared.validation, alone.validation)]:
        assert np.array_equal(left.codes, right.codes)
        assert np.array_equal(left.shares, right.shares)


@pytest.mark.parametrize("ks", [(), (3, 5)], ids=["single run", "sweep"])
@pytest.mark.parametrize("edited", ["stage", "backend"])
def test_an_edit_of_predict_reaches_every_run(make_trial, monkeypatch, ks, edited):
    def of_other_rows(model, data, positions, predict=train.predict):
        return replace(predict(model, data, positions[::-1]), positions=positions)

    def backwards(backend, rows, *rest, predict=KnnBackend.predict):
        return predict(backend, replace(rows, positions=rows.positions[::-1]), *rest)

    if edited == "stage":
        monkeypatch.setattr(train, "predict", of_other_rows)
    else:
        monkeypatch.setattr(KnnBackend, "predict", backwards)
    trial = make_trial("model.k=3", "split.seed=91", "cache.max_gb=0", ks=ks)
    assert trial.run_evaluate().metrics["accuracy"] < 0.6  # 0.9 without the edit
    cache._recent.clear()


def test_a_sweep_of_regressions_shares_its_searches(make_trial, monkeypatch):
    overrides = "experiment=diabetes", "model.weights=distance"
    alone = make_trial(*overrides).run_evaluate().metrics
    monkeypatch.setattr(train, "fit_and_predict", None)
    assert make_trial(*overrides, ks=[40]).run_evaluate().metrics == alone


def test_trials_search_once_per_fold_even_across_processes(make_trial, monkeypatch, tmp_path):
    searches, search = [], train.fit_and_search
    monkeypatch.setattr(train, "fit_and_search", lambda *a: searches.append(a) or search(*a))
    for k in (3, 1, 5):
        for weights in ("uniform", "gaussian"):
            cache._recent.clear()  # as in a new process
            overrides = ["split.seed=77", f"model.k={k}", f"model.weights={weights}"]
            make_trial(*overrides, ks=[1, 3, 5]).result(tmp_path)
    assert len(searches) == 5 + 1


def test_a_corrupt_cache_is_recomputed(make_trial, shared_workspace, tmp_path):
    shutil.rmtree(shared_workspace.root / ".knnlab", ignore_errors=True)
    cache._recent.clear()
    expected = make_trial().result(tmp_path / "first").metrics
    entries = list(shared_workspace.root.glob(".knnlab/cache/*.zip"))
    assert len(entries) == 3 + 1
    for entry in entries:
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 0xFF
        entry.write_bytes(content)
    cache._recent.clear()
    assert make_trial().result(tmp_path / "second").metrics == expected


def test_all_scores_equal_a_scikit_learn_pipelines(make_trial, tmp_path):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    y = y.map({0: "malignant", 1: "benign"})
    trial = make_trial("scaler=standard", "model.k=7", table=X.assign(label=y))
    result, split = trial.result(tmp_path), trial.split
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(7))
    X_train, y_train, X_test, y_test = (
        part.iloc[rows] for rows in (split.train, split.test) for part in (X, y)
    )
    folded = cross_val_predict(peer, X_train, y_train, cv=PredefinedSplit(split.fold))
    share = peer.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    expected = {
        "accuracy": peer.score(X_test, y_test),
        "val_accuracy": (folded == y_train).mean(),
        "roc_auc": roc_auc_score(y_test == "malignant", share),
        "average_precision": average_precision_score(y_test == "malignant", share),
        "baseline_accuracy": (y_test == "benign").mean(),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert result.info.positive_class == "malignant"
    predictions = pd.read_parquet(tmp_path / "predictions.parquet")
    assert list(predictions.columns) == [
        *("row", "label", "top_1", "top_2", "top_3", "share_1", "share_2", "share_3", "probability")
    ]
    assert predictions["label"].tolist() == y[predictions["row"]].tolist()
    assert predictions["top_1"].tolist() == peer.predict(X_test).tolist()
    assert predictions["top_2"].isna().tolist() == np.isin(share, [0, 1]).tolist()


def test_scikit_learns_algorithms_agree_with_ours_without_ties(run_trial):
    settings = ["model.k=5", "model.weights=distance", "model.power=2"]
    ours = run_trial(*settings).metrics
    for algorithm in ("auto", "ball_tree", "kd_tree", "brute"):
        theirs = run_trial("model=sklearn_knn", f"model.algorithm={algorithm}", *settings).metrics
        assert theirs == pytest.approx(ours, abs=1e-12)


def test_the_majority_model_scores_the_baseline(run_trial):
    metrics = run_trial("model=majority").metrics
    assert metrics["accuracy"] == metrics["baseline_accuracy"]


def test_rare_classes_leave_the_training_rows_but_every_test_row_is_scored(make_trial, tmp_path):
    trial = make_trial("experiment=checkins")
    metrics = trial.result(tmp_path).metrics
    sizes = trial.data.labels.iloc[trial.split.train].value_counts()
    assert (metrics["n_train"], metrics["n_test"]) == (8000, 2000)
    assert metrics["rows_kept"] == sizes[sizes >= 5].sum() < 8000


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.k=901", "more than the 900 training rows. Set model.k to 900 or less"),
        ("experiment=checkins model=forest model.memory_gb=1", "rows x classes.*Use model=knn"),
        ("model=sklearn model._target_=os.system", "not a scikit-learn estimator"),
        ("model=svm model.params.c=2", "not a parameter of SVC"),
        ("model=svm model.params.C=-1", "cannot be fitted"),
        ("data.path=nowhere.csv", "nowhere.csv does not exist"),
        ("data.min_class_rows=5000", "Lower data.min_class_rows"),
    ],
)
def test_refusals(run_trial, overrides, message):
    with pytest.raises(UserError, match=message):
        run_trial(*overrides.split())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("experiment", ["heights", "dating"])
@pytest.mark.parametrize("group", ["features", "split", "scaler", "model"])
def test_every_option_runs_or_says_why_not(make_trial, run_trial, experiment, group):
    needs = {
        "features=calendar": "time column",
        "features=checkins": "time column",
        "split=group": "data.group",
        "split=time": "data.time",
        "split=file": "split.path",
        "scaler=weighted": "scaler.weights",
        "model=reranked": "data.time",
    }
    for option in ProjectLoader(make_trial().project).get_group_options(group):
        override = f"{group}={option}"
        if override in needs:
            with pytest.raises(UserError, match=needs[override]):
                run_trial(f"experiment={experiment}", override)
        else:
            assert run_trial(f"experiment={experiment}", override).metrics["n_test"] > 0
