"""Real services on loopback, started on first use and shared by the tests."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import psutil
import pytest

HOST = "127.0.0.1"
# The variables of the tests' session, before any test sets its own.
ENVIRONMENT = dict(os.environ)
# Every secret of these tests has this word before and after its special characters.
SECRET_WORD = "hushhush"
PASSWORD = f"{SECRET_WORD}@:/ #?%&{SECRET_WORD}"
# Test machines are busy; only the tests of a silent server want a short wait.
PATIENCE = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "90"}


def _wait_for(condition, seconds=600):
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
            env=ENVIRONMENT | PATIENCE | (env or {}),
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

    scheduler: psutil.Process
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


@contextmanager
def _scheduler(folder, env=None):
    pytest.importorskip("distributed")
    card = folder / "scheduler.json"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", HOST, "--port", 0]
    command += ["--no-dashboard", "--dashboard-address", f"{HOST}:0", "--scheduler-file", card]
    with ExitStack() as stack:
        process = stack.enter_context(running(command, folder, env))
        _wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        yield Cluster(process, json.loads(card.read_text())["address"], folder, stack)


@pytest.fixture(scope="session")
def dask_cluster(tmp_path_factory):
    """A scheduler and two worker processes, one of them with two threads."""
    with _scheduler(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.start_worker(threads=1)
        cluster.start_worker(threads=2)
        cluster.wait_for_workers(2)
        yield cluster


@pytest.fixture
def own_cluster(tmp_path_factory):
    """A scheduler to break, without workers. It gives up on a task that has ended two."""
    patience = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with _scheduler(tmp_path_factory.mktemp("dask"), patience) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def dask_address(dask_cluster):
    return dask_cluster.address


def _free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@pytest.fixture
def free_port():
    return _free_port()


class Service(ExitStack):
    """A server that a test may kill with `close`, and start again."""

    def __init__(self, command, folder, is_ready, env=None, **options):
        super().__init__()
        self._running = lambda: running(command, folder, env, **options)
        self._is_ready, self._log = is_ready, folder / "log.txt"

    def start(self):
        self.process = self.enter_context(self._running())
        _wait_for(lambda: self.process.poll() is not None or self._is_ready())
        assert self.process.poll() is None, self._log.read_text()
        return self


@dataclass
class Postgres:
    programs: Path
    port: int
    password: str = PASSWORD
    service: Service = None

    def stop(self):
        """At once and without a checkpoint, like a crash, but freeing its shared memory."""
        self.service.process.send_signal(signal.SIGQUIT)
        self.service.process.wait()

    def uri(self, password=PASSWORD):
        return f"postgresql://ann:{quote(password, safe='')}@{HOST}:{self.port}/postgres"

    def dump(self):
        command = [self.programs / "pg_dump", "--data-only", self.uri()]
        return subprocess.run(command, capture_output=True, check=True).stdout


def _postgres_programs():
    """Debian keeps them off the PATH."""
    installed = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(installed):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("PostgreSQL is not installed (Debian: apt-get install postgresql)")
    return Path(next(filter(None, installed))).resolve().parent


@pytest.fixture(scope="session")
def postgres():
    database = Postgres(_postgres_programs(), _free_port())
    # PostgreSQL refuses to run as root, and other users cannot enter pytest's folders.
    user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if not os.getuid() else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            for path in (folder, folder / "password"):
                shutil.chown(path, user["user"], user["group"])
        create = [database.programs / "initdb", "data", "--username=ann", "--pwfile=password"]
        create += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)
        serve = [database.programs / "postgres", "-D", "data", "-h", HOST, "-p", database.port]
        ready = [database.programs / "pg_isready", "-q", "-h", HOST, "-p", str(database.port)]
        database.service = Service(
            [*serve, "-k", "", "-F"], folder, lambda: subprocess.run(ready).returncode == 0, **user
        )
        with database.service.start():
            yield database
            database.stop()


@dataclass
class Server:
    port: int
    artifacts: Path
    database: Postgres
    service: Service = None

    @property
    def uri(self):
        return f"http://{HOST}:{self.port}"

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.uri, self.uri)

    def runs(self, workspace, **tags):
        """The runs of the workspace's experiment, newest first."""
        experiment = self.client.get_experiment_by_name(f"{workspace.experiment}-simulated")
        terms = " AND ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
        return self.client.search_runs([experiment.experiment_id], terms) if experiment else []

    def leaks(self, workspace, *outputs):
        """Where a secret shows: in these outputs, the workspace, the artifacts or the database."""
        files = [*workspace.root.parent.rglob("*"), *self.artifacts.rglob("*")]
        places = {str(file): file.read_bytes() for file in files if file.is_file()}
        places |= {output: output.encode() for output in outputs}
        places["the database"] = self.database.dump()
        traces = (SECRET_WORD.encode(), base64.b64encode(f"ann:{SECRET_WORD}".encode()))
        return [name for name, content in places.items() if any(t in content for t in traces)]


@pytest.fixture(scope="session")
def server(postgres, tmp_path_factory):
    """An MLflow server on PostgreSQL that proxies artifacts."""
    folder = tmp_path_factory.mktemp("server")
    started = Server(_free_port(), folder / "artifacts", postgres)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", started.port]
    command += ["--workers", 1, "--artifacts-destination", started.artifacts]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": postgres.uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, started.port)) == 0

    started.service = Service(command, folder, listens, settings)
    with started.service.start():
        yield started


@pytest.fixture
def team_workspace(make_workspace, server, monkeypatch):
    """A workspace that logs to the server, with one small experiment that no other test has."""
    for name, value in (PATIENCE | {"MLFLOW_TRACKING_URI": server.uri}).items():
        monkeypatch.setenv(name, value)
    workspace = make_workspace(store=False)
    workspace.experiment = f"dating_{uuid4().hex[:8]}"
    section = {
        "data": {"name": "dating", "path": "data/samples/dating-simulated.txt"},
        "split": {"name": "head", "test_size": 0.1},
        "model": {"k": 4},
    }
    workspace.set_params(**{workspace.experiment: section})
    workspace.commit()
    return workspace


@pytest.fixture
def computed(monkeypatch):
    """The k of each trial that this process computes."""
    from knnlab.runner.trial import Trial

    ks, compute = [], Trial.trained.func
    counted = property(lambda trial: ks.append(trial.config.model.k) or compute(trial))
    monkeypatch.setattr(Trial, "trained", counted)
    return ks


class Gateway(ThreadingHTTPServer):
    """Stands before the server, as a team's proxy would: asks for credentials, and fails on cue.

    `before(request)` runs first; if it returns something true, the connection is dropped.
    """

    def __init__(self, server):
        super().__init__((HOST, 0), _Forward)
        self.behind, self.uri = server, f"http://{HOST}:{self.server_port}"
        self.accepted = None  # Authorization headers; None lets everyone in
        self.before = lambda request: False

    def handle_error(self, request, client_address):
        """Tests kill clients, and clients give up."""


class _Forward(BaseHTTPRequestHandler):
    def forward(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.before(self):
            return
        given = self.headers.get("Authorization")
        if self.server.accepted is not None and given not in self.server.accepted:
            self.send_error(401, explain=f"Not known: {given}")
            return
        connection = HTTPConnection(HOST, self.server.behind.port)
        connection.request(self.command, self.path, self.body, dict(self.headers))
        with connection.getresponse() as reply:
            content = reply.read()
        connection.close()
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.getheader("Content-Type", "text/plain"))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway(server, team_workspace, monkeypatch):
    """Sends the workspace's requests through a Gateway."""
    with Gateway(server) as started:
        threading.Thread(target=started.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", started.uri)
        yield started
        started.shutdown()
