import shutil

import numpy as np
import pandas as pd
import pytest

from knnlab.tracking.location import Location
from knnlab.tracking.registry import champions
from knnlab.tracking.store import open_store

DATING = "data/samples/dating-simulated.txt"
RERANKED = ("experiment=checkins", "model=reranked", "model.position=[x,y]")
RERANKED += ("model.rerank.cuts=1", "model.rerank.max_rows=3000", "split.folds=1")
ROW = ("--row", "flyer_miles=40000,gaming_percent=8,ice_cream_litres=1")
GOOD, BAD = ("model.k=15",), ("scaler=none", "model.k=1")


def run(workspace, *overrides):
    workspace.job(*overrides)
    return workspace.runs()[0]


def promote(workspace, contender, *options, ok=True):
    return workspace.knnlab("promote", contender.info.run_id[:10], *options, ok=ok)


def holders(workspace):
    with open_store(Location.of(workspace.root)) as store:
        return {name: champion.run_id for name, champion in champions(store).items()}


def log_metric(workspace, contender, name, value):
    with open_store(Location.of(workspace.root)) as store:
        store.client.log_metric(contender.info.run_id, name, value, step=1)


def test_only_a_run_that_validates_no_worse_or_is_forced_takes_over(workspace):
    bad, good = run(workspace, *BAD), run(workspace, *GOOD)
    assert "first champion" in promote(workspace, bad)
    log_metric(workspace, bad, "accuracy", 1.0)  # a test score decides nothing
    printed = promote(workspace, good)
    scores = [contender.data.metrics["val_accuracy"] for contender in (good, bad)]
    assert "{:.4f} against {:.4f}".format(*scores) in printed
    assert "the champion already" in promote(workspace, good)
    assert "validates worse" in promote(workspace, bad, ok=False)
    assert holders(workspace) == {"dating-simulated": good.info.run_id}
    assert "version 3" in promote(workspace, bad, "--force")
    assert holders(workspace) == {"dating-simulated": bad.info.run_id}
    assert "version 2 again" in workspace.knnlab("promote", "--previous")
    assert holders(workspace) == {"dating-simulated": good.info.run_id}
    assert "version 4" in promote(workspace, bad, "--force")
    assert "version 2 again" in workspace.knnlab("promote", "--previous", "dating")
    assert "version 1 again" in workspace.knnlab("promote", "--previous")
    assert "is the first champion" in workspace.knnlab("promote", "--previous", ok=False)


def test_a_sweep_trial_is_rebuilt_and_opens_by_every_address(make_workspace):
    workspace = make_workspace("我的 project")
    workspace.knnlab("run", "-m", "model.k=3,9")
    (parent,), trials = workspace.runs(kind="sweep"), workspace.runs(kind="trial")
    trial = next(trial for trial in trials if trial.data.params["model.k"] == "9")
    address = f"runs:/{trial.info.run_id}/model"
    assert "holds no model" in workspace.knnlab("predict", address, *ROW, ok=False)
    assert "no result of its own" in promote(workspace, parent, ok=False)
    shutil.rmtree(workspace.root / ".knnlab")
    promote(workspace, trial)
    workspace.root = workspace.root.rename(workspace.root.with_name("moved again"))

    def answer(model, *overrides):
        printed = workspace.knnlab("predict", model, DATING, "--top", 2, *overrides)
        return printed.partition("row,top_1")[2]

    (folder,) = workspace.root.glob("mlartifacts/*/models/*/artifacts")
    versions = [f"models:/dating-simulated{end}" for end in ("@champion", "/1", "/latest")]
    expected = answer("dating", "model.k=9")
    assert expected != answer("dating")
    for model in ("champion", address, *versions, f"models:/{folder.parent.name}", folder):
        assert answer(model) == expected
    assert "rows of dating-simulated.txt" in workspace.knnlab("predict", "champion", *ROW)


def test_a_run_that_cannot_be_repeated_is_refused(workspace):
    contender = run(workspace)
    log_metric(workspace, contender, "val_accuracy", 0.999)
    assert "not the logged 0.999" in promote(workspace, contender, "--force", ok=False)
    with (workspace.root / DATING).open("a") as file:
        file.write("1\t1\t1\tdidntLike\n")
    assert f"{DATING} has changed" in promote(workspace, contender, "--force", ok=False)
    assert not holders(workspace)


@pytest.mark.parametrize(
    ("model", "elsewhere", "accepted"),
    [(RERANKED, 0.002, True), (RERANKED, 0.02, False), (("experiment=checkins",), 0.002, False)],
)
@pytest.mark.slow
def test_only_a_network_may_score_a_little_differently_on_another_processor(
    workspace, tmp_path, model, elsewhere, accepted
):
    contender = run(workspace, *model)
    for name in ("val_map_at_3", "map_at_3", "accuracy"):
        log_metric(workspace, contender, name, contender.data.metrics[name] + elsewhere)
    assert ("Promoted" if accepted else "not the logged") in promote(
        workspace, contender, ok=accepted
    )
    workspace.knnlab("compare", "checkins", "--rows", "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("Its least sure answer" if accepted else "not the logged") in page


def test_new_code_that_gives_the_same_scores_is_fine(workspace):
    contender = run(workspace)
    (workspace.root / "src").mkdir()
    (workspace.root / "src/notes.py").write_text("# new\n")
    assert run(workspace).data.tags["fingerprint"] != contender.data.tags["fingerprint"]
    assert "Promoted" in promote(workspace, contender)


def test_on_another_split_the_champion_is_validated_again(workspace):
    promote(workspace, run(workspace, *GOOD))
    other = ("split=random", "split.test_size=0.5", "split.seed=3")
    there = run(workspace, *GOOD, *other).data.metrics["val_accuracy"]
    printed = promote(workspace, run(workspace, *BAD, *other), ok=False)
    assert f"against {there:.4f}" in printed and "rerun" in printed


def test_the_champion_is_validated_with_the_new_runs_groups(workspace):
    rows = (f"P{row % 30},{row % 30 + row / 1000},{row % 30 % 2}\n" for row in range(600))
    (workspace.root / "visits.csv").write_text("patient_id,x,label\n" + "".join(rows))
    workspace.set_params(visits={"data": {"path": "visits.csv", "target": "label"}})
    promote(workspace, run(workspace, "split=group"))
    ungrouped = run(workspace, "data.group=null", "split=stratified")
    assert "1.0000 against 1.0000" in promote(workspace, ungrouped)


@pytest.mark.slow
def test_a_batch_mode_score_does_not_count(workspace):
    alone, batch = run(workspace, *RERANKED), run(workspace, *RERANKED, "model.batch_rounds=2")
    score = f"{alone.data.metrics['val_map_at_3']:.4f}"
    assert f"{batch.data.metrics['val_map_at_3']:.4f}" != score
    promote(workspace, alone)
    assert f"is {score}, with the same settings" in promote(workspace, batch)
    assert f"is {score}, with the same settings" in promote(workspace, alone)


def test_champions_of_experiments_and_of_simulated_data_are_kept_apart(workspace):
    promote(workspace, run(workspace, *GOOD))
    shutil.copyfile(workspace.root / DATING, workspace.root / "own.txt")
    workspace.set_params(dating={"data": {"path": "own.txt"}})
    assert "simulated data" in workspace.knnlab("predict", "champion", *ROW, ok=False)
    assert "first champion" in promote(workspace, run(workspace, *BAD))
    assert "models:/dating@champion" in workspace.knnlab("predict", "champion", *ROW)
    promote(workspace, run(workspace, "experiment=heights"))
    refusal = workspace.knnlab("predict", "champion", *ROW, ok=False)
    assert "experiment=dating or experiment=heights" in refusal
    printed = workspace.knnlab("predict", "champion", "experiment=heights", "--row", "height=1.6")
    assert printed.endswith("0,short,false\n")


@pytest.mark.parametrize(("name", "cause"), [("dating", "dvc repro"), ("x'y", "start of a run")])
def test_a_name_without_a_run_is_refused(workspace, name, cause):
    assert cause in workspace.knnlab("promote", name, ok=False)


def test_a_failed_run_is_refused(workspace):
    workspace.knnlab("run", "model.k=5000", ok=False)
    assert "is FAILED" in promote(workspace, workspace.runs()[0], ok=False)


def simulated(rows, seed, task):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=["a", "b", "c"])
    number = table.a + table.b + random.normal(0, 0.3, rows)
    return table.assign(label=number if task == "regression" else np.where(number > 0, "y", "n"))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_sound_month_is_promoted_and_a_spoilt_file_leaves_the_champion(workspace, task):
    def attempt(*parts, ok=True):
        table = pd.concat(parts).sample(frac=1, random_state=0)
        table.to_csv(workspace.root / "own.csv", index=False)
        return promote(workspace, run(workspace), ok=ok)

    def ruined(table):
        return table.assign(label=np.roll(table.label, 1))

    data = {"path": "own.csv", "target": "label"}
    workspace.set_params(own={"task": task, "data": data, "model": {"name": "knn", "k": 15}})
    old, new = simulated(400, 0, task), simulated(300, 1, task)
    attempt(old)
    first = holders(workspace)
    assert "the 300 new rows. The labels hardly follow" in attempt(old, ruined(new), ok=False)
    assert "it has 45 labelled rows, and the champion had 400" in attempt(old[:45], ok=False)
    assert holders(workspace) == first
    printed = attempt(old, new)
    assert "On 140 new rows that neither was fitted on" in printed and "same settings" in printed
