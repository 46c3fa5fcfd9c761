"""MLflow's UI, as a child process on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

import psutil

from knnlab.errors import UserError, hide_secrets
from knnlab.tracking.location import Location

_HOST = "127.0.0.1"


@contextmanager
def serve(location: Location, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server once it listens, and end it afterwards."""
    if _listens(port):
        raise UserError(f"Port {port} is in use. Choose another with `knnlab ui --port`.")
    command = [sys.executable, "-m", "uvicorn", "--host", _HOST, "--port", str(port)]
    command += ["--workers", "1", "--factory", "knnlab.tracking.app:create_app"]
    # In the environment, so that a database password stays out of the process list.
    settings = {"MLFLOW_TRACKING_URI": location.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with TemporaryFile() as log:
        server = subprocess.Popen(
            command, env=os.environ | settings, stdout=log, stderr=log, cwd=location.root
        )
        try:
            while not _listens(port):
                if server.poll() is not None:
                    log.seek(0)
                    last_words = hide_secrets(log.read().decode(errors="replace")[-1500:])
                    raise UserError(f"MLflow's server did not start:\n{last_words}")
                time.sleep(0.2)
            yield server
        finally:
            _end(server)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.NoSuchProcess):
        launcher = psutil.Process(server.pid)
        family = [*launcher.children(recursive=True), launcher]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        for process in psutil.wait_procs(family, timeout=5)[1]:
            process.kill()
    server.wait()
