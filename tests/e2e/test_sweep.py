import json
import subprocess

import pandas as pd
import pytest

from knnlab.runner import artifacts


def trial_metrics(folder, count):
    return [json.loads((folder / str(n) / "metrics.json").read_text()) for n in range(count)]


def test_a_sweep_is_a_parent_with_a_child_per_trial(workspace, tmp_path):
    grid = ["model.k=1,3,5", "scaler=minmax,standard", "split=head,random"]
    printed = workspace.knnlab("run", "-m", *grid, f"hydra.sweep.dir={tmp_path}")
    (parent,) = workspace.runs(kind="sweep")
    children = workspace.runs(**{"mlflow.parentRunId": parent.info.run_id})
    assert [run.info.status for run in [parent, *children]] == ["FINISHED"] * 13
    (summary,) = workspace.root.glob(f"mlartifacts/*/{parent.info.run_id}/artifacts/sweep.md")
    assert parent.info.run_id in printed.split()[-1]
    assert all(run.info.run_id in summary.read_text() for run in children)
    assert children[0].info.run_name == "k=5 standard random"
    stored = [file.name for file in (workspace.root / "mlartifacts").rglob("*")]
    assert "score_by_k.png" in stored
    assert "model.json" not in stored
    alone = workspace.job("model.k=3", "scaler=standard", "split=random", "cache.max_gb=0")
    assert json.loads((alone / "metrics.json").read_text()) == trial_metrics(tmp_path, 12)[7]
    swept, single = (pd.read_parquet(f / "predictions.parquet") for f in (tmp_path / "7", alone))
    assert swept.equals(single)


@pytest.mark.slow
def test_an_interrupted_sweep_does_only_the_missing_trials(workspace, monkeypatch):
    evaluated, evaluate = [], artifacts.write_evaluation

    def interrupt_third(*arguments):
        evaluated.append(arguments)
        if len(evaluated) == 3:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    monkeypatch.setattr(artifacts, "write_evaluation", interrupt_third)
    sweep = ["run", "-m", "model.k=1,3,5,7", "cache.max_gb=0"]
    workspace.knnlab(*sweep, ok=False)
    assert sorted(run.info.status for run in workspace.runs()) == ["FINISHED", "FINISHED", "KILLED"]
    workspace.knnlab(*sweep)
    assert len(evaluated) == 3 + 2
    assert [run.info.status for run in workspace.runs()] == ["FINISHED"] * 5

    with (workspace.root / "data/samples/dating-simulated.txt").open("a") as file:
        file.write("1\t2.5\t1.5\tdidntLike\n")
    workspace.knnlab(*sweep)
    assert len(evaluated) == 5 + 4
    assert len(workspace.runs(kind="sweep")) == 2


def test_a_failing_trial_is_recorded_and_the_others_finish(workspace):
    for _ in range(2):
        printed = workspace.knnlab("run", "-m", "model.k=1,5000,3", ok=False)
        assert "1 of 3 trials failed" in printed
        runs = workspace.runs(kind="trial")
        states = sorted((run.data.params["model.k"], run.info.status) for run in runs)
        assert states == [("1", "FINISHED"), ("3", "FINISHED"), ("5000", "FAILED")]
    assert "900 training rows" in runs[0].data.tags["error"]


@pytest.mark.parametrize(
    ("override", "message"),
    [("scaler=minmax,nope", "no scaler=nope"), ("model.k=range(1,10000000000)", "10,000 trials")],
)
def test_a_mistake_in_the_grid_runs_nothing(shared_workspace, override, message):
    assert message in shared_workspace.knnlab("run", "-m", override, ok=False)
    assert shared_workspace.runs() == []


@pytest.mark.slow
def test_the_joblib_launcher_gives_the_same_numbers(workspace, tmp_path):
    sweep = ["run", "-m", "model.k=1,4", "scaler=glob(m*)", "split=head,random"]
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    workspace.shell("knnlab", *sweep, *launcher, f"hydra.sweep.dir={tmp_path}")
    assert [run.info.status for run in workspace.runs()] == ["FINISHED"] * 5
    assert trial_metrics(tmp_path, 4)[2] == workspace.metrics("cache.max_gb=0")


@pytest.mark.slow
def test_eight_jobs_at_once_on_a_new_store_all_log_their_run(make_workspace):
    workspace = make_workspace(store=False)
    jobs = [
        subprocess.Popen(["knnlab", "run", f"model.k={1 + n // 2}"], cwd=workspace.root)
        for n in range(8)
    ]
    assert [job.wait() for job in jobs] == [0] * 8
    runs = sorted((run.data.params["model.k"], run.info.status) for run in workspace.runs())
    assert runs == [(k, "FINISHED") for k in "11223344"]
    assert len(list(workspace.root.glob("outputs/*/*/metrics.json"))) == 8
