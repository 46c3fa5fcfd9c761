import os
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace

import pytest

from knnlab.cli.main import main
from knnlab.config.identity import STAGES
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
    assert workspace.knnlab("predict", "champion", "--row", "height=1.6").endswith("short,false\n")


def test_a_run_computes_under_hydras_env_set(workspace):
    (workspace.root / "src").mkdir()
    step = "import os\ndef add(rows): return rows.add_prefix('own') * int(os.environ['BY'])"
    (workspace.root / "src/env_step.py").write_text(step)
    asked = "experiment=heights", "features.custom=[env_step.add]"
    assert workspace.metrics(*asked, "+hydra.job.env_set.BY='2'")["n_test"]
