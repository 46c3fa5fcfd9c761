import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from knnlab import KNNClassifier
from knnlab.commands.tune.search import tune
from knnlab.config.project import Project
from knnlab.errors import UserError

GRID = ["model.k=1,4,9", "model.weights=uniform,epanechnikov", "model.metric=manhattan"]
PEER_GRID = {
    "knnclassifier__n_neighbors": [1, 4, 9],
    "knnclassifier__weights": ["uniform", "epanechnikov"],
}


@pytest.fixture
def tuned(shared_workspace):
    def run(*overrides, rule="best", leave_one_out=False):
        return tune(
            Project(shared_workspace.root), overrides, rule=rule, leave_one_out=leave_one_out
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
        ("model=svm", False, "tunes model=knn"),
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
