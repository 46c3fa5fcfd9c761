import json
import sys

import numpy as np
import pytest

from knnlab import open_project
from knnlab.errors import UserError
from knnlab.evaluation.metrics import LabelledPredictions

GOALS = """
from sklearn.metrics import make_scorer, zero_one_loss

def hits(y_true, y_pred):
    assert y_true.dtype.kind == "U"
    return {sign}(y_true == y_pred).mean()

misses = make_scorer(zero_one_loss, greater_is_better=False)

def found(y_true, y_pred):
    return y_pred[y_true == True].mean()

def broken(y_true, y_pred):
    return y_true / 2
"""


@pytest.fixture
def goals(workspace, monkeypatch):
    """Writes src/goals.py, as if before a new process starts."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (workspace.root / "src").mkdir()

    def write(sign=""):
        (workspace.root / "src/goals.py").write_text(GOALS.format(sign=sign))
        sys.modules.pop("goals", None)

    write()
    yield write
    sys.modules.pop("goals", None)


@pytest.mark.slow
def test_it_ranks_tunes_and_promotes_and_an_edit_counts(workspace, goals):
    data = {"path": "data/samples/dating-simulated.txt"}
    workspace.set_params(dating={"objective": "goals.hits", "data": data})
    workspace.knnlab("run", "-m", "scaler=none,standard")
    (board,) = json.loads(workspace.knnlab("compare", "--json"))["leaderboards"]
    good, bad = board["runs"]
    assert (good["params"]["scaler"], bad["verdict"]) == ("standard", "worse")
    tuned = workspace.knnlab("tune", "scaler=none,standard", "model.k=5", "model.weights=uniform")
    assert "Chosen: k=5 scaler=standard" in tuned
    workspace.knnlab("promote", good["run_ids"][0])
    assert "validates worse" in workspace.knnlab("promote", bad["run_ids"][0], ok=False)
    workspace.knnlab("simulate", "dating", "--rows", 300, "--seed", 2, "-o", "next.txt")
    assert "goals.hits 0.9" in workspace.knnlab("predict", "champion", "next.txt")

    goals(sign="-")
    assert "No run was scored by goals.hits as it is now" in workspace.knnlab("compare", ok=False)
    workspace.knnlab("promote", bad["run_ids"][0])
    metrics = workspace.metrics()
    assert metrics["val_hits"] == metrics["val_goals.hits"] == -metrics["val_accuracy"]


def test_a_scorer_has_its_own_sign_and_mistakes_are_named(workspace, goals):
    project = open_project(workspace.root)
    own = project.run("scaler=none", "split.test_size=0.4", "objective=goals.misses").metrics
    assert own["misses"] == pytest.approx(-own["error_rate"])
    width = 2 * 1.96 * (own["accuracy"] * own["error_rate"] / own["n_test"]) ** 0.5
    assert own["goals.misses_high"] - own["goals.misses_low"] == pytest.approx(width, rel=0.3)
    for name, message in {
        "goals.broken": "goals.broken failed: .*TypeError",
        "goals.absent": "cannot be loaded",
        "sklearn.metrics.zero_one_loss": "not a function of this project's src/",
        "average_precision": "needs a label with two classes",
    }.items():
        with pytest.raises(UserError, match=message):
            project.run(f"objective={name}")


@pytest.mark.parametrize("classes", [("FALSE", "TRUE"), ("False", "True"), ("false", "true")])
def test_truth_values_arrive_as_such(workspace, goals, classes):
    sys.path.insert(0, str(workspace.root / "src"))
    rows = LabelledPredictions(np.array([0, 1, 1]), np.array([[0], [1], [0]]), classes=classes)
    assert rows.score("goals.found") == 0.5
