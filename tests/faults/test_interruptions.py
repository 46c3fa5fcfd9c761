"""Signals at seeded moments of a repro or a sweep. `make faults` runs 100 rounds."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import psutil
import pytest
from sqlalchemy import Engine, event

from knnlab.tracking import runs
from knnlab.tracking.location import Location
from knnlab.tracking.store import open_store

DATING = {"data": {"path": "data/samples/dating-simulated.txt"}}
REPRO = ["dvc", "repro"]
SWEEP = ["knnlab", "run", "-m", "model.k=range(1,7)", "scaler=minmax,standard"]
SWEEP += ["hydra.sweep.dir=multirun"]
COMMANDS = {
    "first repro": REPRO,
    "repro of a new k": REPRO,
    "sweep": SWEEP,
    "joblib sweep": [*SWEEP, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
}
TURNS = ("first repro", "sweep", "sweep", "repro of a new k", "joblib sweep")
SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT")
# As a job scheduler signals, as `kill` does, and as the kernel does when memory runs out.
TARGETS = ("all processes", "the command", "its largest process")


def family(leader):
    with suppress(psutil.NoSuchProcess):
        return [leader, *leader.children(recursive=True)]
    return []


def measure(processes, how):
    values = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            values[process] = how(process)
    return values


@dataclass
class Attempt:
    """A running command, timed in CPU seconds: a clock that other load leaves alone."""

    leader: psutil.Popen
    used: float = 0.0

    @classmethod
    def start(cls, workspace, command):
        leader = psutil.Popen(
            command,
            cwd=workspace.root,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and their children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        return cls(leader)

    def reaches(self, condition):
        """Wait for the condition; return False if the command ends first."""
        while self.leader.poll() is None:
            if condition():
                return True
            time.sleep(0.01)
            times = measure(family(self.leader), lambda process: sum(process.cpu_times()[:4]))
            self.used = max(self.used, sum(times.values()))
        return False

    def interrupt(self, name, target):
        """Return the processes that the command had. Some may outlive it."""
        sizes = measure(family(self.leader), lambda process: process.memory_info().rss)
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if target == "all processes":
                os.killpg(self.leader.pid, signal.Signals[name])
            else:
                victim = self.leader if target == "the command" else max(sizes, key=sizes.get)
                victim.send_signal(signal.Signals[name])
        self.leader.wait()
        return list(sizes)


def outcome(workspace):
    files = {
        str(file.relative_to(workspace.root)): file.read_bytes()
        for pattern in ("data/stages/*/result", "multirun/[0-9]*")
        for folder in workspace.root.glob(pattern)
        for file in (folder / "metrics.json", folder / "predictions.parquet")
    }
    return files, stored_runs(workspace)


def stored_runs(workspace):
    exists = (workspace.root / "mlflow.db").exists()
    return sorted(describe(workspace, run) for run in workspace.runs()) if exists else []


def describe(workspace, run):
    folder = next(workspace.root.glob(f"mlartifacts/*/{run.info.run_id}"), None)
    artifacts = sorted(file.name for file in folder.rglob("*.*")) if folder else []
    scores = {name: value for name, value in run.data.metrics.items() if "seconds" not in name}
    models = len(run.outputs.model_outputs) if run.outputs else 0
    summary = json.dumps([run.info.run_name, scores, artifacts, models], sort_keys=True)
    return run.info.status, summary, run.data.tags.get("current", "")


@pytest.fixture(scope="module")
def fresh(make_workspace, tmp_path_factory):
    @cache
    def built():
        workspace = make("first repro")
        workspace.shell(*REPRO)
        workspace.set_params(dating=DATING | {"model": {"k": 9}})
        return workspace

    def make(case):
        if case == "repro of a new k":
            place = tmp_path_factory.mktemp("copy") / "project"
            return replace(built(), root=shutil.copytree(built().root, place))
        workspace = make_workspace(store=False)
        workspace.set_params(dating=DATING)
        return workspace

    return make


@pytest.fixture(scope="module")
def undisturbed(make_workspace, fresh):
    """The CPU seconds of a case's first write and of its end, and its outcome."""
    make_workspace().metrics()  # compiles the search, which later rounds would not repeat

    @cache
    def run(case):
        workspace = fresh(case)
        attempt = Attempt.start(workspace, COMMANDS[case])
        attempt.reaches(lambda: "repro" in case or (workspace.root / "multirun").exists())
        first_write = attempt.used
        attempt.reaches(lambda: False)
        assert attempt.leader.returncode == 0
        return first_write, attempt.used, outcome(workspace)

    return run


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=pytest.mark.long if seed > 2 else ()) for seed in range(100)]
)
@pytest.mark.slow
def test_running_again_gives_the_undisturbed_result(fresh, undisturbed, count, seed):
    case, name, draw = TURNS[seed % 5], SIGNALS[seed % 3], random.Random(seed)
    target = "all processes" if name == "SIGINT" else draw.choice(TARGETS)
    first, last, expected = undisturbed(case)
    while True:  # until the command is still running at its moment
        workspace, moment = fresh(case), draw.uniform(first, last)
        params = (workspace.root / "params.yaml").read_bytes()
        attempt = Attempt.start(workspace, COMMANDS[case])
        if attempt.reaches(lambda attempt=attempt, moment=moment: attempt.used >= moment):
            break
    processes = attempt.interrupt(name, target)
    count(f"interrupted, {case}, {name}")
    count(f"signal sent to {target}")
    if attempt.leader.returncode == 0:
        count("ended well in spite of the signal")
    try:
        if target != "the command":
            psutil.wait_procs(processes[1:], timeout=30)
        assert (workspace.root / "params.yaml").read_bytes() == params
        left = stored_runs(workspace)
        finished = {summary for state, summary, _ in left if state == "FINISHED"}
        assert finished <= {summary for _, summary, _ in expected[1]}
        if name != "SIGKILL" and target == "all processes":
            assert "RUNNING" not in [state for state, _, _ in left]

        if workspace.knnlab("mend"):
            count("interrupted, needed `knnlab mend`")
        workspace.shell(*COMMANDS[case])
        assert outcome(workspace) == expected
    finally:
        measure(processes, psutil.Process.kill)
    shutil.rmtree(workspace.root)


def test_only_a_run_whose_process_here_is_dead_is_marked_as_killed(workspace):
    with (
        subprocess.Popen(["sleep", "60"]) as victim,
        open_store(Location.of(workspace.root)) as store,
    ):
        dead = runs._process(victim.pid)
        victim.kill()
        owners = {
            "dead": dead,
            "alive": runs._process(os.getppid()),
            "in another container": dead.replace("/", "/0", 1),
        }
        for name, owner in owners.items():
            run = runs.start_run(store, runs.Record("other", name, {"kind": "other"}))
            store.client.set_tag(run.info.run_id, "knnlab.process", owner)
    with socket.create_server(("127.0.0.1", 0)) as taken:  # which stops the UI short of serving
        assert "in use" in workspace.knnlab("ui", "--port", taken.getsockname()[1], ok=False)
    found = {run.info.run_name: run.info.status for run in workspace.runs(kind="other")}
    assert found == dict.fromkeys(owners, "RUNNING") | {"dead": "KILLED"}


def test_ctrl_c_just_after_a_run_is_made_leaves_it_killed(workspace, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(runs, "Param", interrupt)
    assert "Interrupted" in workspace.knnlab("run", ok=False)
    assert [run.info.status for run in workspace.runs()] == ["KILLED"]


def assert_run_ends_killed(workspace, hook, interrupt):
    event.listen(Engine, hook, interrupt)
    try:
        assert "Interrupted" in workspace.knnlab("run", ok=False)
    finally:
        event.remove(Engine, hook, interrupt)
    assert [run.info.status for run in workspace.runs()] == ["KILLED"]


def test_ctrl_c_inside_a_read_leaves_the_store_unlocked(workspace):
    stopped = []

    def interrupt(cursor, statement, parameters, _):
        if not stopped and re.match(r"SELECT .*FROM tags", statement, re.DOTALL):
            cursor.execute(statement, parameters)
            if cursor.fetchone():  # of a run's several tags, so that the read stays open
                stopped.append(cursor)
                raise KeyboardInterrupt

    assert_run_ends_killed(workspace, "do_execute", interrupt)


def test_ctrl_c_inside_a_write_leaves_the_store_unlocked(workspace):
    def interrupt(cursor, statement, parameters, _):
        if statement.startswith("INSERT INTO params"):
            cursor.executemany(statement, parameters)
            raise KeyboardInterrupt

    assert_run_ends_killed(workspace, "do_executemany", interrupt)
