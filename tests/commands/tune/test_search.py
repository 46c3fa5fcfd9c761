import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from knnlab import KNNClassifier
from knnlab.commands.tune.search import tune
from knnlab.errors import UserError
from knnlab.project import Project

GRID = ["model.k=1,4,9", "model.weights=uniform,epanechnikov", "model.metric=manhattan"]
PEER_GRID = {
    "knnclassifier__n_neighbors": [1, 4, 9],
    "knnclassifier__weights": ["uniform", "epanechnikov"],
}


@pytest.fixture
def tuned(shared_workspace):
    def run(*overrides, rule="best", leave_one_out=False, draws=None):
        return tune(
            Project(shared_workspace.root),
            overrides,
            rule=rule,
            leave_one_out=leave_one_out,
            draws=draws,
        )

    return run


def peer_scores(tuning, steps, cv, groups=None):
    data, rows = tuning.trial.data, tuning.trial.split.train
    search = GridSearchCV(
        make_pipeline(*steps, KNNClassifier(metric="manhattan")), PEER_GRID, cv=cv
    )
    search.fit(data.features.frame.iloc[rows], data.codes[rows], groups=groups)
    return search.cv_results_["mean_test_score"]


def test_scores_equal_grid_searchs(tuned):
    tuning = tuned(*GRID, "scaler=minmax")
    expected = peer_scores(tuning, [MinMaxScaler()], PredefinedSplit(tuning.trial.split.fold))
    assert tuning.table["score"].tolist() == pytest.approx(expected)


def test_leave_one_out_leaves_out_the_whole_subject(tuned, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(np.repeat(random.random((32, 2)), 3, 0) + random.random((96, 2)) / 99)
    table = table.add_prefix("f").assign(subject=np.repeat(range(32), 3))
    table.assign(label=table["subject"] % 2).to_csv(tmp_path / "t.csv", index=False)
    data = [f"data.path={tmp_path}/t.csv", "data.target=label", "data.group=subject"]
    tuning = tuned("experiment=iris", *data, *GRID, "scaler=none", leave_one_out=True)
    assert "scaler is fitted once" in tuning.notes[0]
    subjects = table["subject"][tuning.trial.split.train]
    assert tuning.table["score"].tolist() == pytest.approx(
        peer_scores(tuning, [], LeaveOneGroupOut(), subjects)
    )


def test_the_defaults_try_every_k_to_the_root_of_the_rows(tuned, run_trial):
    tuning = tuned()
    assert sorted(set(tuning.table["k"])) == list(range(1, 31))
    assert tuning.table["series"].nunique() == 3 * 2 * 5
    winner = tuning.winner
    settings = [f"model.{key}={getattr(winner.model, key)}" for key in ("k", "weights", "metric")]
    alone = run_trial(f"scaler={winner.scaler.name}", *settings)
    assert alone.metrics["val_accuracy"] == tuning.table["score"].max()


def test_the_one_standard_error_rule_takes_the_largest_k_that_is_close(tuned):
    overrides = ["model.k=range(1,400,7)", "model.weights=uniform", "model.metric=euclidean"]
    tuning = tuned(*overrides, "scaler=minmax", rule="one_se")
    best = tuning.table.loc[tuning.table["score"].idxmax()]
    close = tuning.table[tuning.table["score"] >= best["score"] - best["error"]]
    assert best["k"] < tuning.winner.model.k == close["k"].max() < 390


def test_test_rows_play_no_part(tuned, shared_workspace, tmp_path):
    lines = (shared_workspace.root / "data/samples/dating-simulated.txt").read_text().splitlines()
    spoilt = [f"{n}\t{n}.5\t9.5\t{'didntLike' if n % 2 else 'other'}" for n in range(100)]
    (tmp_path / "d.txt").write_text("\n".join(spoilt + lines[100:]))
    assert tuned(*GRID, f"data.path={tmp_path}/d.txt").table.equals(tuned(*GRID).table)


@pytest.mark.parametrize(
    ("overrides", "leave_one_out", "message"),
    [
        ("split=head,random", False, "cannot be tuned"),
        ("model=svm", True, "refitted for every row"),
        ("model=svm model.params.Cc=1,2", False, "Did you mean 'C'"),
        ("model.k=int(interval(1,999999999))", False, "Narrow the ranges"),
        ("model.k=1,5000", False, "900 training rows"),
        ("model.weights=uniform,gauss", False, "'gaussian'"),
        ("experiment=checkins", True, "from later ones"),
        ("scaler=learned", True, "would still shape the model"),
        ("model.class_weight=null,balanced", True, "would still shape the model"),
    ],
)
def test_refusals(tuned, overrides, leave_one_out, message):
    with pytest.raises(UserError, match=message):
        tuned(*overrides.split(), leave_one_out=leave_one_out)


def test_the_command_logs_curves_and_saves_the_winner(workspace):
    workspace.knnlab("tune", *GRID, "--save")
    (run,) = workspace.runs(kind="tune")
    assert workspace.metrics()["val_accuracy"] == run.data.metrics["val_accuracy"]
    assert "accuracy" not in run.data.metrics
    assert len([name for name in run.data.metrics if name.startswith("curve/")]) == 3 * 2
    assert len(list(workspace.root.glob(f"mlartifacts/*/{run.info.run_id}/**/*.png"))) == 2


def test_another_models_default_space_scores_as_in_grid_search(tuned):
    tuning = tuned("model=svm", "scaler=minmax", "split.folds=2")
    data, split = tuning.trial.data, tuning.trial.split
    grid = {"svc__C": [1, 0.1, 10, 100], "svc__gamma": ["scale", 0.01, 0.1, 1]}
    peer = GridSearchCV(make_pipeline(MinMaxScaler(), SVC()), grid, cv=PredefinedSplit(split.fold))
    peer.fit(data.features.frame.iloc[split.train], data.codes[split.train])
    assert tuning.table["score"].tolist() == pytest.approx(peer.cv_results_["mean_test_score"])
    assert tuning.winner.model.params["C"] == peer.best_params_["svc__C"]


def test_an_interval_is_sampled_and_a_failing_setting_left_out(tuned):
    space = ["model.params.C=tag(log,interval(0.001,1000))", "model.params.kernel=rbf,nope"]
    tuning = tuned("experiment=iris", "model=svm", "split.folds=2", *space, draws=12)
    strengths = {config.model.params["C"] for config in tuning.candidates}
    assert 0.001 <= min(strengths) < 1 < max(strengths) <= 1000
    assert tuning.notes[0].startswith(f"{12 - len(strengths)} of the settings failed")


def test_a_setting_that_follows_k_follows_it_in_every_candidate(tuned):
    tuning = tuned(*GRID, "scaler=none", "model.p=${model.k}")
    assert {(c.model.k, c.model.p) for c in tuning.candidates} == {(1, 1), (4, 4), (9, 9)}


def test_the_best_of_several_models_replaces_the_saved_one(workspace):
    workspace.set_params(iris={"model": {"name": "forest", "params": {"n_estimators": 7}}})
    workspace.knnlab("tune", "model=majority,svm", "scaler=none", "split.folds=2", "--save")
    (run,) = workspace.runs(kind="tune")
    assert run.data.params["model"] == "svm"
    assert workspace.metrics()["val_accuracy"] == run.data.metrics["val_accuracy"]
