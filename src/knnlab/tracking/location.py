"""The store's address, and links into its UI. This module does not import MLflow."""

import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlencode

from knnlab.errors import UserError, hide_secrets
from knnlab.project import Project

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"
SIMULATED = "-simulated"  # ends the name of an MLflow experiment on the shipped samples
HOST = "127.0.0.1"
_SQLITE = "sqlite:///"


@dataclass(frozen=True, repr=False)
class Location:
    root: Path
    uri: str

    @classmethod
    def of(cls, root: Path) -> Self:
        uri = os.environ.get("MLFLOW_TRACKING_URI") or _SQLITE + DATABASE
        if re.match(r"sqlite(\+\w+)?:", uri):
            uri = _absolute_sqlite_uri(root, uri)
        elif "@" in uri and not re.fullmatch(r"[\w+]+://[^/?#@\[\]\\\s]*@[^@]*", uri):
            # Part of the password would be read as the host name, then printed and sent to DNS.
            raise UserError(
                "MLFLOW_TRACKING_URI must read scheme://user:password@host. Percent-encode "
                "special characters in the user and password: %40 for @, %2F for /, %23 for #."
            )
        return cls(root, uri)

    @property
    def database(self) -> Path | None:
        """The SQLite file, if the store is one."""
        path = unquote(self.uri.removeprefix(_SQLITE).partition("?")[0])
        return Path(path) if self.uri.startswith(_SQLITE) else None

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def artifacts(self) -> Path:
        """Where artifacts go, unless a server keeps them."""
        return (self.database.parent if self.database else self.root) / ARTIFACTS

    def __str__(self) -> str:
        return str(self.database or hide_secrets(self.uri))

    def ui(self, port: int | None = None, view: str | None = None) -> str:
        """The UI's address. `view` is an experiment's id, whose columns `knnlab ui` then sets."""
        if self.is_server:
            return without_credentials(self.uri).split("?")[0].rstrip("/") + "/"
        return f"http://{HOST}:{port or self._ui_port()}/" + (f"?view={view}" if view else "")

    def announce(self, subject: str, experiment_id: str, run_id: str, file: str) -> str:
        """Two lines for the terminal: how to open this file of a run, and its link."""
        start = ""
        if not self.is_server:
            option = "" if self._ui_port() == default_port() else f" --port {self._ui_port()}"
            start = f" (start it with `knnlab ui{option}`)"
        link = run_link(self.ui(view=experiment_id), experiment_id, run_id, file)
        return f"{subject} in MLflow{start}:\n{link}"

    def remember_port(self, port: int) -> None:
        """Note the port of `knnlab ui`, for the links that other commands print."""
        with suppress(OSError):  # The UI also serves a project that the user may only read.
            self._port_file.parent.mkdir(exist_ok=True)
            self._port_file.write_text(str(port))

    def _ui_port(self) -> int:
        """The port that `knnlab ui` last had. Once that has stopped, MLFLOW_PORT comes first."""
        with suppress(OSError, ValueError):
            last = int(self._port_file.read_text())
            if not os.environ.get("MLFLOW_PORT") or listens(last):
                return last
        return default_port()

    @property
    def _port_file(self) -> Path:
        return Project(self.root).scratch / "ui_port"


def without_credentials(uri: str) -> str:
    """Drop the user and password, and keep settings that protect the connection.

    >>> without_credentials("postgresql://ann:s3cret@db/runs?password=x&sslmode=require")
    'postgresql://db/runs?sslmode=require'
    """
    address, _, query = re.sub(r"://[^/]*@", "://", uri).partition("?")
    kept = [p for p in query.split("&") if not re.search("(?i)password=|token=|secret=|key=", p)]
    return f"{address}?{'&'.join(kept)}".rstrip("?/")


def _absolute_sqlite_uri(root: Path, uri: str) -> str:
    """Resolve a SQLite address against `root`, keeping driver options such as ?timeout=30."""
    path, mark, options = uri.partition(":///")[2].partition("?")
    if path in ("", ":memory:") or path.startswith("file:"):
        raise UserError("MLFLOW_TRACKING_URI must name a SQLite file as sqlite:///PATH.")
    file = root / unquote(path)
    misnamed = Path(f"{file}?{unquote(options)}")  # an older knnlab took options for the name
    if mark and misnamed.is_file():
        raise UserError(
            f"MLFLOW_TRACKING_URI names {file}, but there are runs in {misnamed}. Rename that "
            "file, or write %3F for the ? to go on using it."
        )
    return sqlite_uri(file) + mark + options


def sqlite_uri(database: Path) -> str:
    return _SQLITE + str(database).replace("%", "%25").replace("?", "%3F")


def default_port() -> int:
    return int(os.environ.get("MLFLOW_PORT") or 5000)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def runs_link(ui: str, experiment_id: str, **search: str) -> str:
    """A link to an experiment's table of runs. With an empty `ui`, the link is relative."""
    query = urlencode({"workflowType": "machine_learning", **search}, quote_via=quote)
    return f"{ui}#/experiments/{experiment_id}/runs?{query}"


def run_link(ui: str, experiment_id: str, run_id: str, file: str = "") -> str:
    page = f"/artifacts/{file}" if file else ""
    return f"{ui}#/experiments/{experiment_id}/runs/{run_id}{page}"


def plot_link(experiment_id: str, run_id: str, name: str) -> str:
    """A relative link to a run's plot, for use in another of its files.

    MLflow shows the second file only on a fresh page, which the query opens.
    """
    return run_link(f"?view={experiment_id}", experiment_id, run_id, f"plots/{name}")
