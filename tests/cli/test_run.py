import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from multiprocessing import active_children, get_context

import psutil
import pytest

from knnlab.cli.main import main
from knnlab.commands.run import ahead
from knnlab.config.compose import compose
from knnlab.config.identity import STAGES
from knnlab.errors import UserError
from knnlab.neighbors.threads import thread_count
from knnlab.project import Project
from knnlab.runner.trial import Trial
from knnlab.tracking.location import Location
from knnlab.tracking.models import model_of
from knnlab.tracking.store import open_store


def test_job_folders_are_in_the_projects_root_unless_given(workspace):
    inside = replace(workspace, root=workspace.root / "src")
    inside.root.mkdir()
    inside.knnlab("run", "experiment=heights")
    inside.knnlab("run", "-m", "experiment=heights", "model=majority")
    assert list(inside.root.iterdir()) == []
    assert len(list(workspace.root.glob("outputs/*/*/metrics.json"))) == 1
    assert len(list(workspace.root.glob("multirun/*/*/0/metrics.json"))) == 1
    inside.knnlab("run", "experiment=heights", "hydra.run.dir=here")
    assert (inside.root / "here/metrics.json").exists()


def test_a_mistake_inside_a_job_is_the_only_message(shared_workspace):
    output = shared_workspace.knnlab("run", "experiment=heights", "model.k=99", ok=False)
    assert output.startswith("Error: model.k=99")


def test_a_run_is_tagged_with_its_column_of_subjects(workspace):
    rows = [f"{n * 7 % 31}.5,p{n // 3},{'ab'[n // 3 % 2]}" for n in range(90)]
    (workspace.root / "t.csv").write_text("\n".join(["x,patient,class", *rows]))
    workspace.job("experiment=heights", "data.path=t.csv", "data.group=patient")
    assert "by patient" in workspace.knnlab("compare", "heights", "--all")


def test_raising_the_limit_adds_the_model_to_the_finished_run(workspace):
    def tracked(limit, stages):
        workspace.set_params(heights={"tracking": {"max_model_mb": limit}})
        for stage in ("configure", *stages, "track"):
            workspace.knnlab("stage", stage, "heights")
        (run,) = workspace.runs(kind="pipeline")
        with open_store(Location.of(workspace.root)) as store:
            return run, model_of(store, run.info.run_id)

    first, model = tracked(0, STAGES)
    assert model is None
    assert first.data.tags["model.left_in"] == "data/stages/heights/model"
    second, model = tracked(1, ())
    assert model.source_run_id == first.info.run_id
    assert "model.left_in" not in second.data.tags


def test_an_interpolation_takes_its_value_in_each_trial(workspace):
    seeds = ["split.seed=1,2", "model.params.random_state=${split.seed}"]
    workspace.knnlab("run", "-m", "experiment=heights", "model=majority", *seeds)
    logged = [run.data.params for run in workspace.runs(kind="trial")]
    pairs = sorted((params["split.seed"], params["model.params.random_state"]) for params in logged)
    assert pairs == [("1", "1"), ("2", "2")]


def test_nothing_is_lost_when_the_reader_of_the_output_has_gone(workspace):
    def unread(*arguments):
        reader, writer = os.pipe()
        os.close(reader)
        with (
            os.fdopen(writer, "w", buffering=1) as pipe,
            chdir(workspace.root),
            redirect_stdout(pipe),
            redirect_stderr(pipe),
            pytest.raises(SystemExit),
        ):
            main(arguments)

    workspace.set_params(heights={"data": {"path": "data/examples/heights.csv"}})
    unread("run")
    unread("run", "-m", "model.k=1,3")
    unread("tune", "model.k=2", "scaler=none", "model.metric=chebyshev", "--save")
    assert "chebyshev" in (workspace.root / "params.yaml").read_text()
    logged = sorted((run.data.tags["kind"], run.info.status) for run in workspace.runs())
    assert logged == [(kind, "FINISHED") for kind in ("run", "sweep", "trial", "trial", "tune")]
    unread("promote", workspace.runs(kind="run")[0].info.run_id)
    assert workspace.knnlab("predict", "champion", "--row", "height=1.6").endswith("short\n")


@pytest.mark.skipif(sys.platform != "linux" or thread_count(None) < 2, reason="needs two cores")
def test_a_second_process_computes_the_result_or_leaves_its_error_to_the_first(
    workspace, monkeypatch, tmp_path
):
    monkeypatch.setattr(ahead, "MIN_BYTES", 0)
    project, others = Project(workspace.root), active_children()  # earlier tests' idle workers
    config = compose(project, ["experiment=heights"])
    with ahead.computing_ahead(project, config) as make_trial:
        result = (trial := make_trial(project, config)).result(tmp_path / "ahead")
    assert "data" not in vars(trial)
    alone = compose(project, ["experiment=heights", "cache.max_gb=0"])
    shutil.rmtree(project.scratch / "cache")
    assert result.metrics == Trial(project, alone).result(tmp_path / "alone").metrics
    config = compose(project, ["experiment=heights", "model.k=99"])
    with (
        pytest.raises(UserError, match=r"model\.k=99"),
        ahead.computing_ahead(project, config) as make_trial,
    ):
        make_trial(project, config).result(tmp_path / "failed")
    assert set(active_children()) <= set(others)


@pytest.mark.skipif(sys.platform != "linux" or thread_count(None) < 2, reason="needs two cores")
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_second_process_stops_its_own_workers(workspace, monkeypatch, is_interrupted):
    pids, pools = workspace.root / "pids", []

    def compute_in_workers(trial, folder):
        pools.append(ProcessPoolExecutor(2, get_context("fork")))  # left open, as joblib's is
        pools[0].submit(os.getpid).result()
        (draft := folder / "pids").write_text(" ".join(str(p.pid) for p in active_children()))
        draft.replace(pids)
        time.sleep(30 * is_interrupted)

    monkeypatch.setattr(ahead, "MIN_BYTES", 0)
    monkeypatch.setattr(Trial, "result", compute_in_workers)
    project, others = Project(workspace.root), active_children()
    with ahead.computing_ahead(project, compose(project, ["experiment=heights"])):
        (second,) = set(active_children()) - set(others)
        while second.is_alive() and not pids.exists():
            time.sleep(0.01)
        second.join(0 if is_interrupted else 30)
        assert second.is_alive() == is_interrupted
    workers = list(map(int, pids.read_text().split()))
    assert len(workers) == 2
    assert not any(map(psutil.pid_exists, workers))
