"""Signals at seeded moments of a repro or a sweep. `make faults` runs 100 rounds."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache

import psutil
import pytest

ROUNDS = 100 if os.environ.get("KNNLAB_LONG_FAULTS") else 3
SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT")
COMMANDS = {
    "repro": ["dvc", "repro"],
    "sweep": [
        "knnlab",
        "run",
        "-m",
        "model.k=range(1,7)",
        "scaler=minmax,standard",
        "hydra.sweep.dir=multirun",
    ],
}
RESULTS = {"repro": "data/stages/*/result", "sweep": "multirun/[0-9]*"}


def fresh(make_workspace):
    workspace = make_workspace(store=False)
    workspace.set_params(dating={"data": {"path": "data/samples/dating-simulated.txt"}})
    return workspace


def family(leader):
    with suppress(psutil.NoSuchProcess):
        return [leader, *leader.children(recursive=True)]
    return []


def cpu_seconds(leader):
    total = 0.0
    for process in family(leader):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def run_until(workspace, command, moment=float("inf"), name=None):
    """Signal the command once it has used `moment` seconds of CPU, a clock that load leaves alone.

    Return its exit status, the CPU seconds used, and those before its first write.
    """
    leader = psutil.Popen(
        COMMANDS[command],
        cwd=workspace.root,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A shell's background jobs ignore Ctrl-C, and their children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    used, idle = 0.0, None
    while leader.poll() is None and used < moment:
        time.sleep(0.01)
        used = max(used, cpu_seconds(leader))
        if idle is None and any(workspace.root.glob(".knnlab")):
            idle = used
    members = family(leader)
    if leader.poll() is None:
        os.killpg(leader.pid, getattr(signal, name))
    status = leader.wait()
    psutil.wait_procs(members[1:], timeout=5)
    return status, used, idle if command == "sweep" else 0.0


def outcome(workspace, command):
    files = {
        str(file.relative_to(workspace.root)): file.read_bytes()
        for folder in workspace.root.glob(RESULTS[command])
        for file in (folder / "metrics.json", folder / "predictions.parquet")
    }
    return files, stored_runs(workspace)


def stored_runs(workspace):
    return sorted(describe(workspace, run) for run in workspace.runs())


def describe(workspace, run):
    folder = next(workspace.root.glob(f"mlartifacts/*/{run.info.run_id}"), None)
    artifacts = sorted(file.name for file in folder.rglob("*.*")) if folder else []
    scores = {name: value for name, value in run.data.metrics.items() if "seconds" not in name}
    models = len(run.outputs.model_outputs) if run.outputs else 0
    summary = json.dumps([run.info.run_name, scores, artifacts, models], sort_keys=True)
    return run.info.status, summary, run.data.tags.get("current")


@pytest.fixture(scope="module")
def undisturbed(make_workspace):
    make_workspace().metrics()  # compiles the search, which later rounds would not repeat

    @cache
    def run(command):
        workspace = fresh(make_workspace)
        return *run_until(workspace, command), outcome(workspace, command)

    return run


@pytest.mark.parametrize(
    ("seed", "command", "name"),
    [(seed, "repro" if seed % 4 == 0 else "sweep", SIGNALS[seed % 3]) for seed in range(ROUNDS)],
)
def test_running_again_gives_the_undisturbed_result(
    make_workspace, undisturbed, record_property, seed, command, name
):
    status, length, idle, expected = undisturbed(command)
    assert status == 0
    workspace = fresh(make_workspace)
    params = (workspace.root / "params.yaml").read_bytes()
    moment = random.Random(seed).uniform(idle, 0.95 * length)
    status, _, _ = run_until(workspace, command, moment, name)
    record_property("interrupted", status != 0)

    assert (workspace.root / "params.yaml").read_bytes() == params
    if (workspace.root / "mlflow.db").exists():
        finished = {summary for state, summary, _ in stored_runs(workspace) if state == "FINISHED"}
        assert finished <= {summary for _, summary, _ in expected[1]}
    if command == "repro":
        workspace.shell(*COMMANDS[command])
    else:
        workspace.knnlab(*COMMANDS[command][1:])
    assert outcome(workspace, command) == expected
    shutil.rmtree(workspace.root)
