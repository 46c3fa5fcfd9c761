"""Real services on loopback, started on first use and shared by the tests."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

HOST = "127.0.0.1"
# The variables of the tests' session, before any test sets its own.
ENVIRONMENT = dict(os.environ)


def _wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.05)
    return found


@pytest.fixture(scope="session")
def wait_for():
    """Polls a function until it returns something true, and returns that."""
    return _wait_for


@contextmanager
def running(command, folder, env=None, **options):
    """Yield a process that logs into `folder`; end it and its children afterwards."""
    with (folder / "log.txt").open("ab") as log:
        process = psutil.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=ENVIRONMENT | (env or {}),
            stdout=log,
            stderr=subprocess.STDOUT,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@dataclass
class Cluster:
    """A Dask scheduler, whose workers run in a folder of their own."""

    address: str
    folder: Path
    stack: ExitStack

    def start_worker(self, threads=1, env=None):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address]
        command += ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        command += ["--no-nanny", "--nthreads", threads, "--local-directory", self.folder]
        return self.stack.enter_context(running(command, self.folder, env))

    def wait_for_workers(self, count):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            _wait_for(lambda: len(client.nthreads()) == count)


@pytest.fixture(scope="session")
def dask_cluster(tmp_path_factory):
    """A scheduler and two worker processes, one of them with two threads."""
    pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("dask")
    card = folder / "scheduler.json"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", HOST, "--port", 0]
    command += ["--no-dashboard", "--dashboard-address", f"{HOST}:0", "--scheduler-file", card]
    with ExitStack() as stack:
        stack.enter_context(running(command, folder))
        _wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        cluster = Cluster(json.loads(card.read_text())["address"], folder, stack)
        cluster.start_worker(threads=1)
        cluster.start_worker(threads=2)
        cluster.wait_for_workers(2)
        yield cluster


@pytest.fixture(scope="session")
def dask_address(dask_cluster):
    return dask_cluster.address
