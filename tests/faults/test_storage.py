"""A full disk, a read-only folder, a moved project and many writers."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import pandas as pd
import pytest

from knnlab.runner import cache

SWEEP = ["run", "-m", "model.k=3,4", "hydra.sweep.dir=multirun"]


@pytest.fixture
def on_small_disk(workspace, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield type(workspace)(shutil.copytree(workspace.root, disk / "project"))
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leave):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - leave)


def swept(workspace):
    return json.loads((workspace.root / "multirun/1/metrics.json").read_text())


@pytest.mark.parametrize(
    "kilobytes",
    [
        pytest.param(room, marks=() if room in (0, 60, 200, 360) else pytest.mark.long)
        for room in range(0, 700, 20)
    ],
)
def test_a_sweep_on_a_full_disk_gives_a_message_and_then_the_right_result(
    on_small_disk, workspace, count, kilobytes
):
    expected, disk = workspace.metrics(), on_small_disk.root.parent
    cache._recent.clear()
    fill(disk, kilobytes * 1024)
    printed = on_small_disk.knnlab(*SWEEP, ok=None)
    assert "Traceback" not in printed
    count(f"full disk, sweep, {'message' if 'Error:' in printed else 'had room'}")
    if "Error:" in printed:
        assert "No space left" in printed or "disk is full" in printed
    else:
        assert swept(on_small_disk) == expected
    (disk / "filler").unlink()
    cache._recent.clear()
    on_small_disk.knnlab(*SWEEP)
    assert swept(on_small_disk) == expected
    assert [run.info.status for run in on_small_disk.runs()] == ["FINISHED"] * 3


@pytest.mark.long
@pytest.mark.parametrize("kilobytes", [0, 8, 24, 60, 120, 250, 400, 600, 900, 1300, 1600, 1900])
def test_a_repro_on_a_full_disk_gives_a_message_and_then_the_right_result(
    on_small_disk, workspace, count, kilobytes
):
    project, disk = on_small_disk, on_small_disk.root.parent
    project.set_params(dating={"data": {"path": "data/samples/dating-simulated.txt"}})
    (project.root / "mlflow.db").unlink()
    fill(disk, kilobytes * 1024)
    printed = project.shell("dvc", "repro", ok=None)
    count(f"full disk, repro, {'message' if 'ERROR' in printed else 'had room'}")
    reasons = ("No space left", "disk is full", "No possible cache link types")
    assert "ERROR" not in printed or any(reason in printed for reason in reasons)
    assert "Traceback" not in printed
    (disk / "filler").unlink()
    if project.knnlab("mend"):
        count("full disk, repro, needed `knnlab mend`")
    project.shell("dvc", "repro")
    metrics = json.loads((project.root / "results/dating/metrics.json").read_text())
    assert metrics == workspace.metrics()
    (run,) = project.runs()
    assert run.info.status == "FINISHED" and metrics.items() <= run.data.metrics.items()


def test_no_room_for_a_new_store_gives_a_message(on_small_disk):
    (on_small_disk.root / "mlflow.db").unlink()
    fill(on_small_disk.root.parent, 100_000)
    assert "disk is full" in on_small_disk.knnlab("run", ok=False)
    assert not (on_small_disk.root / "mlflow.db").exists()


def test_a_read_only_project_gives_a_message(on_small_disk):
    subprocess.run(["mount", "-o", "remount,ro", on_small_disk.root.parent], check=True)
    for command in (
        ["run"],
        SWEEP,
        ["tune", "model.k=1,3", "--save"],
        ["stage", "configure", "dating"],
    ):
        assert "Read-only file system" in on_small_disk.knnlab(*command, ok=False)
    assert "Read-only file system" in on_small_disk.shell("dvc", "repro", ok=False)


def test_a_file_that_is_no_store_gives_a_message_and_is_kept(workspace):
    (workspace.root / "mlflow.db").write_text("precious notes, saved under the wrong name")
    assert "mlflow.db" in workspace.knnlab("run", ok=False)
    assert (workspace.root / "mlflow.db").read_text().startswith("precious")


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_a_project_in_a_new_place_opens_its_runs_and_leaves_the_old_place_alone(workspace, how):
    def files_at_old_place():
        return {file: file.stat().st_mtime_ns for file in old.rglob("*")}

    workspace.knnlab("run")
    (run,) = workspace.runs()
    workspace.knnlab("promote", run.info.run_id)
    predict = ["predict", "champion", "data/samples/dating-simulated.txt", "-o", "out.csv"]
    workspace.knnlab(*predict)
    answers, old = pd.read_csv(workspace.root / "out.csv"), workspace.root
    (old / "out.csv").unlink()
    moved = type(workspace)(how(old, old.with_name("mon projet 项目 #1 (100%)")))
    before = files_at_old_place()

    moved.knnlab(*predict)
    assert pd.read_csv(moved.root / "out.csv").equals(answers)
    moved.knnlab("run", "model.k=5")
    moved.knnlab("compare", "dating", "--html", "report.html")
    for run in moved.runs():
        assert run.info.artifact_uri.startswith(moved.root.as_uri())
        assert list(moved.root.glob(f"mlartifacts/*/{run.info.run_id}/artifacts/config.yaml"))
    assert files_at_old_place() == before
    assert old.exists() == (how is shutil.copytree)
    assert len(list(old.parent.iterdir())) == 1 + old.exists()


@pytest.mark.long
def test_sixteen_processes_log_500_trials_to_a_new_store(make_workspace, count):
    count("16 processes, 500 trials")
    workspace = make_workspace(store=False)
    grids = [f"model.k=range({first},501,16)" for first in range(1, 17)]
    sweeps = [subprocess.Popen(["knnlab", "run", "-m", grid], cwd=workspace.root) for grid in grids]
    assert [sweep.wait() for sweep in sweeps] == [0] * 16
    runs = sorted(
        (int(r.data.params["model.k"]), r.info.status) for r in workspace.runs(kind="trial")
    )
    assert runs == [(k, "FINISHED") for k in range(1, 501)]
