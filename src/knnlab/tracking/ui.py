"""MLflow's UI: its server on 127.0.0.1, links to it, and the columns of its table of runs."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any

from mlflow.entities import RunData

from knnlab.errors import UserError, hide_secrets
from knnlab.tracking.experiments import belongs_to_another
from knnlab.tracking.location import Location, runs_link
from knnlab.tracking.store import Store

_HOST = "127.0.0.1"
_NEWEST = 100  # the runs on the table's first page
_NO_SWEEPS = "tags.kind != 'sweep'"
_NAME = "attributes.`Run Name`"
_ALWAYS = ("model.k", "scaler", "split")
_ORIGINS = ("data.sha256", "code", "kind")


@contextmanager
def serve(location: Location, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server once it listens, and end it afterwards."""
    if _listens(port):
        raise UserError(f"Port {port} is in use. Choose another with `knnlab ui --port`.")
    command = [sys.executable, "-m", "uvicorn", "--host", _HOST, "--port", str(port)]
    command += ["--workers", "1", "--factory", "knnlab.tracking.ui_app:create_app"]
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
                    log_end = hide_secrets(log.read().decode(errors="replace")[-1500:])
                    raise UserError(f"MLflow's server did not start:\n{log_end}")
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(timeout=5)
            server.kill()  # does nothing if it has ended
            server.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def experiment_links(store: Store, port: int) -> dict[str, str]:
    """A link to each experiment that has runs and is not another project's, last used first."""
    links = []
    for experiment in store.experiments():
        if belongs_to_another(store, experiment.tags):
            continue
        id_ = experiment.experiment_id
        for newest in store.client.search_runs([id_], max_results=1):
            page = store.location.ui(port, view=id_)
            links.append((newest.info.start_time, experiment.name, runs_link(page, id_)))
    return {name: link for _, name, link in sorted(links, reverse=True)}


def runs_view(store: Store, experiment_id: str) -> dict[str, Any]:
    """The columns, filter and order of the table of runs, in the form that MLflow's UI stores."""
    found = store.client.search_runs([experiment_id], _NO_SWEEPS, max_results=_NEWEST)
    runs = [run.data for run in found if "objective" in run.data.params]
    if not runs:
        return {}
    objectives = list(dict.fromkeys(run.params["objective"] for run in runs))
    params = [name for name in _ALWAYS if any(name in run.params for run in runs)]
    columns = [
        *(("metrics", prefix + name) for name in objectives for prefix in ("val_", "")),
        *(("params", name) for name in params),
    ]
    columns += [*_telling_apart(runs, columns), ("tags", "data.file")]
    widths = {f"{kind}.`{name}`": max(85, 45 + 7 * len(name)) for kind, name in columns}
    widths["tags.`data.file`"] = 160
    longest = max(len(run.tags.get("mlflow.runName", "")) for run in runs)
    return {
        "selectedColumns": list(widths),
        "columnOrder": [_NAME, *widths],
        "columnWidths": {_NAME: min(max(190, 60 + 7 * longest), 340), **widths},
        "searchFilter": _NO_SWEEPS,
        # When sorting by date, MLflow hides trials under their sweep. All runs tie on this key,
        # and MLflow lists ties newest first.
        "orderByKey": "params.`experiment`",
    }


def _telling_apart(
    runs: Sequence[RunData], shown: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Further columns, each of which separates runs that the columns before it do not."""

    def distinct(columns: Sequence[tuple[str, str]]) -> int:
        settings = [(kind, name) for kind, name in columns if kind != "metrics"]
        return len({tuple(getattr(r, kind).get(name) for kind, name in settings) for r in runs})

    # Short names first: `model` rather than the settings that come with a model.
    names = sorted({name for run in runs for name in run.params}, key=lambda n: (n.count("."), n))
    added: list[tuple[str, str]] = []
    for column in [*(("params", name) for name in names), *(("tags", name) for name in _ORIGINS)]:
        if distinct([*shown, *added, column]) > distinct([*shown, *added]):
            added.append(column)
    return added
