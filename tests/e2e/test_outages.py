"""Real servers, databases, schedulers and workers killed in the middle of the work."""

import filecmp
import os
import subprocess
import threading

import pytest

from knnlab.commands import cluster
from knnlab.errors import UserError
from knnlab.runner.trial import Trial

SWEEP = ("run", "-m", "model.k=1,3,5,7")
DATA = "data/samples/dating-simulated.txt"
# A feature step that holds the first worker to reach it, until a test kills something.
HOLD = """
import os, pathlib, sys, time

def step(rows):
    mark = pathlib.Path(__file__).parents[1] / "held"
    if "dask_worker" in sys.argv[0] and len(rows) > 900 and rows.index[0] {} and not mark.exists():
        mark.write_text(str(os.getpid()))
        time.sleep(600)
    return rows.iloc[:, :1].add_prefix("extra_")
"""


@pytest.mark.parametrize("victim", ["server", "database", "database without a server"])
@pytest.mark.slow
def test_a_store_killed_mid_sweep(team_workspace, server, computed, count, monkeypatch, victim):
    service = server.service if victim == "server" else server.database.service
    kill, compute = (
        service.close if victim == "server" else server.database.stop,
        Trial.trained.fget,
    )

    def kill_during_the_second_trial(trial):
        if trial.config.model.k == 3:
            kill()
        return compute(trial)

    count(f"killed, {victim}")
    monkeypatch.setattr(Trial, "trained", property(kill_during_the_second_trial))
    if victim == "database without a server":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.database.uri())
    try:
        outputs = [team_workspace.knnlab(*SWEEP, ok=False) for _ in ("going down", "down")]
    finally:
        service.start()
    for output in outputs:
        assert output.count("Error: The MLflow store at") == 1 and "Traceback" not in output
    assert computed == [1, 3]
    team_workspace.knnlab(*SWEEP)
    assert computed == [1, 3, 5, 7]
    assert [run.info.status for run in server.runs(team_workspace)] == ["FINISHED"] * 5
    assert not server.leaks(team_workspace, *outputs)


def test_a_cluster_that_loses_its_workers_and_then_its_scheduler(own_cluster, capsys, count):
    count("killed, every Dask worker and the scheduler")
    own_cluster.start_worker()
    with (
        pytest.raises(UserError, match="ended one Dask worker after another"),
        cluster.connect(own_cluster.address) as client,
    ):
        fatal = client.submit(os._exit, 1)
        own_cluster.start_worker()
        fatal.result()

    capsys.readouterr()
    threading.Timer(0.5, own_cluster.start_worker).start()
    with (
        pytest.raises(UserError, match="scheduler went away"),
        cluster.connect(own_cluster.address) as client,
    ):
        assert "Waiting for a worker" in capsys.readouterr().err
        assert client.submit(abs, -1).result() == 1
        own_cluster.scheduler.kill()
        client.submit(abs, -2).result()


@pytest.mark.long
@pytest.mark.parametrize("victim", ["only worker", "scheduler"])
@pytest.mark.parametrize("job", ["sweep", "predict"])
def test_a_command_on_a_cluster_whose_process_is_killed(
    team_workspace, server, own_cluster, wait_for, count, job, victim
):
    workspace, module = team_workspace, team_workspace.experiment  # a name new to this process
    step, first_row = f"features.custom=[{module}.step]", "> 0" if job == "predict" else ">= 0"
    (workspace.root / "src").mkdir()
    (workspace.root / f"src/{module}.py").write_text(HOLD.format(first_row))
    (workspace.root / "big.txt").write_text((workspace.root / DATA).read_text() * 150)
    if job == "sweep":
        local = [*SWEEP, step]
        spread = ["hydra/launcher=dask", f"hydra.launcher.address={own_cluster.address}"]
    else:
        local = ["predict", workspace.experiment, "big.txt", step, "-o", "out.csv"]
        spread = ["--dask", own_cluster.address]
    worker = own_cluster.start_worker()
    with subprocess.Popen(
        ["knnlab", *local, *spread], cwd=workspace.root, stderr=subprocess.PIPE, text=True
    ) as command:
        wait_for(lambda: (workspace.root / "held").exists() or command.poll() is not None)
        assert command.poll() is None, command.stderr.read()
        count(f"killed, the {victim} of a Dask {job}")
        if victim == "scheduler":
            own_cluster.scheduler.kill()
        else:
            worker.kill()
            own_cluster.start_worker()
        remarks = command.stderr.read()
    assert "Traceback" not in remarks, remarks
    if victim == "scheduler":
        assert command.returncode == 1 and "scheduler went away" in remarks
        assert not (workspace.root / "out.csv").exists()
        workspace.knnlab(*local)
    else:
        assert command.returncode == 0, remarks
    if job == "sweep":
        assert [run.info.status for run in server.runs(workspace)] == ["FINISHED"] * 5
    else:
        workspace.knnlab(*local[:-1], "local.csv")
        assert filecmp.cmp(workspace.root / "out.csv", workspace.root / "local.csv", shallow=False)


@pytest.mark.long
def test_sigterm_to_a_sweep_on_a_local_cluster_leaves_no_run_running(
    team_workspace, server, gateway, count
):
    count("killed, the driver of a Dask sweep")
    launcher, ended = ("hydra/launcher=dask", "hydra.launcher.workers=1"), threading.Event()
    with subprocess.Popen(["knnlab", *SWEEP, *launcher], cwd=team_workspace.root) as driver:

        def hold_an_upload_and_signal(request):
            if request.command == "PUT":
                driver.terminate()
                return ended.wait()

        gateway.before = hold_an_upload_and_signal
    ended.set()
    assert [run.info.status for run in server.runs(team_workspace)] == ["KILLED"] * 2
