"""Sweeps on a real Dask cluster, logged to a real MLflow server."""

import json
import re
import shutil
import sys
import threading
from collections import defaultdict
from itertools import count
from pathlib import Path

import pandas as pd
import psutil
import pytest

import knnlab
from knnlab.commands import cluster
from knnlab.errors import UserError

GRID = ("model.k=1,3,5", "scaler=minmax,standard")
STEP = "def extra(rows):\n    return rows.iloc[:, :1].add_prefix('extra_') {}\n"


def sweep(workspace, address, *overrides, ok=True):
    launcher = ("hydra/launcher=dask", f"hydra.launcher.address={address}")
    return workspace.knnlab("run", "-m", *launcher, *overrides, ok=ok)


def owner(run):
    return int(run.data.tags["knnlab.process"].split()[-2])


def assert_same_results(first, second, trials):
    for number in map(str, range(trials)):
        scores = [json.loads((f / number / "metrics.json").read_text()) for f in (first, second)]
        assert scores[0] == scores[1]
        pd.testing.assert_frame_equal(
            *(pd.read_parquet(f / number / "predictions.parquet") for f in (first, second))
        )


@pytest.mark.slow
def test_a_sweep_on_the_cluster_equals_a_local_one(
    team_workspace, server, dask_address, monkeypatch
):
    workspace = team_workspace
    output = sweep(workspace, dask_address, *GRID, "hydra.sweep.dir=spread")
    assert sorted(re.findall(r"\[(\d)/6\] k=\d \w+ head: validation", output)) == list("123456")

    (parent,) = server.runs(workspace, kind="sweep")
    trials = server.runs(workspace, **{"mlflow.parentRunId": parent.info.run_id})
    assert [run.info.status for run in (parent, *trials)] == ["FINISHED"] * 7
    workers = defaultdict(set)
    for run in trials:
        workers[run.data.params["scaler"]].add(owner(run))
    assert [len(processes) for processes in workers.values()] == [1, 1]
    assert len(set.union(*workers.values(), {owner(parent)})) == 3

    assert sweep(workspace, dask_address, *GRID).count("done before") == 6
    assert len(server.runs(workspace)) == 7

    shutil.rmtree(workspace.root / ".knnlab")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    server.client.delete_run(parent.info.run_id)
    assert "done before" not in workspace.knnlab("run", "-m", *GRID, "hydra.sweep.dir=here")
    assert_same_results(workspace.root / "spread", workspace.root / "here", 6)


def test_more_groups_than_threads_with_one_failing_trial(team_workspace, server, dask_address):
    grid = ("model.k=3,5000", "scaler=minmax,standard,robust,none")
    output = sweep(team_workspace, dask_address, *grid, "hydra.sweep.dir=spread", ok=False)
    assert "4 of 8 trials failed" in output
    runs = server.runs(team_workspace, kind="trial")
    assert len(runs) == 8
    for run in runs:
        params = run.data.params
        assert run.info.run_name == f"k={params['model.k']} {params['scaler']} head"
        assert run.info.status == ("FINISHED" if params["model.k"] == "3" else "FAILED")


@pytest.mark.slow
def test_workers_pick_up_edits_to_the_projects_code(team_workspace, dask_address):
    workspace, grid = team_workspace, ("features.custom=[steps.extra]", "scaler=none,minmax")
    (workspace.root / "src").mkdir()
    scores = []
    for folder, arithmetic in (("first", "* 0"), ("second", "% 7 * 1e6")):
        (workspace.root / "src/steps.py").write_text(STEP.format(arithmetic))
        sweep(workspace, dask_address, *grid, f"hydra.sweep.dir={folder}")
        scores.append(json.loads((workspace.root / folder / "0/metrics.json").read_text()))
    assert scores[0]["val_accuracy"] != scores[1]["val_accuracy"]


def test_a_worker_killed_while_it_logs_loses_and_duplicates_no_run(
    team_workspace, server, gateway, dask_cluster
):
    uploads, killed = count(1), []

    def kill_the_sender_of_the_third_config(request):
        if request.path.endswith("/config.yaml") and next(uploads) == 3:
            run = server.client.get_run(request.path.split("/")[-3])
            killed.append(run)
            psutil.Process(owner(run)).kill()
            return True

    gateway.before = kill_the_sender_of_the_third_config
    try:
        output = sweep(team_workspace, dask_cluster.address, *GRID)
    finally:
        if killed:
            dask_cluster.start_worker(threads=2)
        dask_cluster.wait_for_workers(2)

    assert [run.info.status for run in killed] == ["RUNNING"]
    assert sorted(re.findall(r"\[(\d)/6\]", output)) == list("123456")
    trials = server.runs(team_workspace, kind="trial")
    assert len({run.info.run_name for run in trials}) == len(trials) == 6
    assert {run.info.status for run in server.runs(team_workspace)} == {"FINISHED"}
    remains = server.client.get_run(killed[0].info.run_id).info
    assert (remains.status, remains.lifecycle_stage) == ("KILLED", "deleted")


@pytest.mark.slow
def test_a_server_that_goes_down_stops_the_sweep(team_workspace, server, gateway, dask_address):
    created, down = count(1), threading.Event()

    def go_down_at_the_fourth_run(request):
        if request.path.endswith("runs/create") and next(created) == 4:
            down.set()
        return down.is_set()

    gateway.before = go_down_at_the_fourth_run
    output = sweep(team_workspace, dask_address, *GRID, ok=False)
    assert output.count("does not answer") == 1
    down.clear()
    sweep(team_workspace, dask_address, *GRID)
    assert [run.info.status for run in server.runs(team_workspace)] == ["FINISHED"] * 7


def test_a_scheduler_that_drops_the_driver_stops_the_sweep(
    team_workspace, server, gateway, dask_address, wait_for
):
    uploads, dropped = count(1), threading.Event()

    def hang_up_on_drivers(dask_scheduler):
        for client, stream in list(dask_scheduler.client_comms.items()):
            if client != bystander_id:
                stream.abort()

    def drop_the_driver_at_the_first_upload(request):
        if request.command == "PUT" and next(uploads) == 1:
            bystander.run_on_scheduler(hang_up_on_drivers)
            dropped.set()

    with cluster.connect(dask_address) as bystander:
        bystander_id, gateway.before = bystander.id, drop_the_driver_at_the_first_upload
        output = sweep(team_workspace, dask_address, "model.k=range(1,41)", ok=False)
        assert dropped.is_set() and "scheduler went away" in output
        wait_for(
            lambda: (
                not any(
                    bystander.run(lambda dask_worker: len(dask_worker.state.executing)).values()
                )
            )
        )
    # The worker ends the trial in hand, and starts no more.
    trials = server.runs(team_workspace, kind="trial")
    assert 0 < len(trials) < 40
    assert {run.info.status for run in trials} == {"FINISHED"}


def test_workers_are_not_handed_the_drivers_credentials(
    team_workspace, server, gateway, dask_cluster, monkeypatch
):
    gateway.accepted = {"Basic YW5uOmh1c2hodXNo"}  # ann:hushhush
    monkeypatch.setenv("MLFLOW_TRACKING_URI", gateway.uri.replace("://", "://ann:hushhush@"))
    output = sweep(team_workspace, dask_cluster.address, *GRID, ok=False)
    assert re.search("worker .* cannot run this sweep.* refused the credentials", output)
    assert not server.runs(team_workspace)
    assert not server.leaks(team_workspace, output, (dask_cluster.folder / "log.txt").read_text())


@pytest.mark.slow
def test_without_an_address_a_cluster_starts_on_loopback(
    team_workspace, server, gateway, monkeypatch, tmp_path
):
    """Its worker inherits the credentials. An audit hook sees every socket of both processes."""
    sockets = tmp_path / "sockets.txt"
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def note(event, details):\n"
        "    if event in ('socket.bind', 'socket.connect') and isinstance(details[1], tuple):\n"
        f"        with open({str(sockets)!r}, 'a') as file:\n"
        "            print(details[1][0], file=file)\n"
        "        if details[1][0] not in ('127.0.0.1', '::1'):\n"
        "            raise OSError('not loopback')\n"
        "sys.addaudithook(note)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    gateway.accepted = {"Basic YW5uOmh1c2hodXNo"}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", gateway.uri.replace("://", "://ann:hushhush@"))
    output = team_workspace.shell(
        "knnlab", "run", "-m", "hydra/launcher=dask", "hydra.launcher.workers=1", "model.k=1,3"
    )
    assert re.findall(r"\[(\d)/2\]", output) == ["1", "2"]
    assert "Traceback" not in output and "Warning" not in output
    assert {"127.0.0.1"} <= set(sockets.read_text().split()) <= {"127.0.0.1", "::1"}
    assert not server.leaks(team_workspace, output)


def test_a_cluster_with_a_sqlite_store_is_refused(make_workspace, dask_address):
    workspace = make_workspace(store=False)
    output = sweep(workspace, dask_address, *GRID, ok=False)
    assert "SQLite" in output and "MLFLOW_TRACKING_URI" in output
    assert not list(workspace.root.glob("mlflow.db*"))


@pytest.fixture
def private_data(team_workspace, monkeypatch):
    """A path that leads each process into its own working folder, like a disk not shared."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs /proc")
    shutil.copy(
        team_workspace.root / "data/samples/dating-simulated.txt", team_workspace.root / "own.txt"
    )
    return "data.path=/proc/self/cwd/own.txt"


def test_workers_whose_data_is_missing_or_differs_are_refused(
    team_workspace, server, dask_cluster, private_data
):
    output = sweep(team_workspace, dask_cluster.address, private_data, *GRID, ok=False)
    assert "lacks the data file /proc/self/cwd/own.txt" in output
    rows = (team_workspace.root / "own.txt").read_text().splitlines(keepends=True)
    (dask_cluster.folder / "own.txt").write_text("".join(rows[1:]))
    output = sweep(team_workspace, dask_cluster.address, private_data, *GRID, ok=False)
    assert "differs from the driver in the data file" in output
    assert not server.client.get_experiment_by_name(team_workspace.experiment)


def test_workers_that_do_not_share_the_folder_are_refused(
    team_workspace, dask_address, private_data
):
    output = sweep(
        team_workspace, dask_address, *GRID, "hydra.sweep.dir=/proc/self/cwd/sweep", ok=False
    )
    assert "does not see the driver's folder" in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("# edited", "differs from the driver in knnlab's code"),
        ("raise ModuleNotFoundError('knnlab')", "Install the driver's knnlab"),
    ],
)
def test_a_worker_with_other_code_is_refused(
    team_workspace, server, dask_cluster, tmp_path, change, message
):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(knnlab.__file__).parent, tmp_path / "knnlab", ignore=ignored)
    with (tmp_path / "knnlab/__init__.py").open("a") as file:
        print(change, file=file)
    stranger = dask_cluster.start_worker(env={"PYTHONPATH": str(tmp_path)})
    try:
        dask_cluster.wait_for_workers(3)
        assert message in sweep(team_workspace, dask_cluster.address, *GRID, ok=False)
    finally:
        stranger.kill()
        dask_cluster.wait_for_workers(2)
    assert not server.runs(team_workspace)


def test_a_scheduler_that_does_not_answer(free_port, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    for address in (f"tcp://127.0.0.1:{free_port}", "tcp://127.0.0.1:port"):
        with pytest.raises(UserError, match="No Dask scheduler answers"), cluster.connect(address):
            pass


def test_dask_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UserError, match="Dask is not installed"), cluster.connect(None):
        pass


def test_hydra_finds_the_launcher_without_heavy_imports(workspace):
    script = (
        "import sys; from hydra.core.plugins import Plugins; Plugins.instance(); "
        "print(*sys.modules)"
    )
    modules = set(workspace.shell(sys.executable, "-c", script).split())
    assert "hydra_plugins.knnlab_dask.launcher" in modules
    assert not modules & {"distributed", "dask", "mlflow", "pandas", "knnlab.stages"}
