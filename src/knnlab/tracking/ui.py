"""MLflow's UI: its server on 127.0.0.1, links to it, and the columns of its table of runs."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any

from mlflow.entities import RunData

from knnlab.errors import UserError, hide_secrets
from knnlab.tracking.caveats import score_names
from knnlab.tracking.experiments import belongs_to_another
from knnlab.tracking.location import HOST, Location, listens, runs_link
from knnlab.tracking.store import Store

_MAX_VIEWS = 50  # experiments, whose runs are read whenever the page loads
_NEWEST = 100  # the runs on the table's first page
_NO_SWEEPS = "tags.kind != 'sweep'"
_NAME = "attributes.`Run Name`"
_ALWAYS = ("model.k", "scaler", "split")
_ORIGINS = ("data.sha256", "code", "kind")


@contextmanager
def serve(location: Location, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server once it listens, and end it afterwards."""
    if listens(port):
        raise UserError(f"Port {port} is in use. Choose another with `knnlab ui --port`.")
    command = [sys.executable, "-m", "uvicorn", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--factory", "knnlab.tracking.ui_app:create_app"]
    # In the environment, so that a database password stays out of the process list.
    settings = {"MLFLOW_TRACKING_URI": location.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with TemporaryFile() as log:
        server = subprocess.Popen(
            command, env=os.environ | settings, stdout=log, stderr=log, cwd=location.root
        )
        try:
            while not listens(port):
                if server.poll() is not None:
                    log.seek(0)
                    log_end = hide_secrets(log.read().decode(errors="replace")[-1500:])
                    raise UserError(f"MLflow's server did not start:\n{log_end}")
                time.sleep(0.2)
            location.remember_port(port)
            yield server
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(timeout=5)
            server.kill()  # does nothing if it has ended
            server.wait()


def experiment_links(store: Store, port: int) -> dict[str, str]:
    """A link to each experiment that has runs and is not another project's, last used first."""
    links = []
    for experiment in store.experiments():
        if belongs_to_another(store, experiment.tags):
            continue
        id_ = experiment.experiment_id
        for newest in store.client.search_runs([id_], max_results=1):
            page = store.location.ui(port, view=id_)
            # A server has no view to replace the filter that the browser kept from a sweep's link.
            search = {"searchFilter": ""} if store.location.is_server else {}
            links.append((newest.info.start_time, experiment.name, runs_link(page, id_, **search)))
    return {name: link for _, name, link in sorted(links, reverse=True)}


def runs_views(store: Store) -> dict[str, dict[str, Any]]:
    """A view for each experiment that has knnlab's runs, by its id. The project's own go first."""
    experiments = sorted(store.experiments(), key=lambda e: belongs_to_another(store, e.tags))
    ids = [experiment.experiment_id for experiment in experiments[:_MAX_VIEWS]]
    return {id_: view for id_ in ids if (view := _runs_view(store, id_))}


def _runs_view(store: Store, experiment_id: str) -> dict[str, Any]:
    """The columns, filter and order of the table of runs, in the form that MLflow's UI stores."""
    found = store.client.search_runs([experiment_id], _NO_SWEEPS, max_results=_NEWEST)
    runs = [run.data for run in found if "objective" in run.data.params]
    if not runs:
        return {}
    objectives = list(dict.fromkeys(run.params["objective"] for run in runs))
    params = [name for name in _ALWAYS if any(name in run.params for run in runs)]
    settings = [("params", name) for name in params]
    settings += _telling_apart(runs, settings)
    scores = [name for objective in objectives for name in score_names(objective)]
    columns = [
        *(("metrics", name) for name in scores if any(name in run.metrics for run in runs)),
        *(column for setting in settings for column in _sortable(runs, *setting)),
        ("tags", "data.file"),
    ]
    widths = {f"{kind}.`{name}`": max(85, 45 + 7 * len(name)) for kind, name in columns}
    widths["tags.`data.file`"] = 160
    longest = max(len(run.tags.get("mlflow.runName", "")) for run in runs)
    return {
        "selectedColumns": list(widths),
        "columnOrder": [_NAME, *widths],
        "columnWidths": {_NAME: min(max(190, 60 + 7 * longest), 400), **widths},
        "searchFilter": _NO_SWEEPS,
        # When sorting by date, MLflow hides trials under their sweep. All runs tie on this key,
        # and MLflow lists ties newest first.
        "orderByKey": "params.`experiment`",
    }


def _sortable(runs: Sequence[RunData], kind: str, name: str) -> Iterator[tuple[str, str]]:
    """The columns for a setting. A parameter sorts as text, so its metric is preferred."""
    if any(name in run.metrics for run in runs):
        yield "metrics", name
    if any(name in getattr(run, kind) and name not in run.metrics for run in runs):
        yield kind, name


def _telling_apart(
    runs: Sequence[RunData], shown: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Further columns, each of which separates runs that the columns before it do not."""

    def distinct(columns: Sequence[tuple[str, str]]) -> int:
        return len({tuple(getattr(r, kind).get(name) for kind, name in columns) for r in runs})

    # Short names first: `model` rather than the settings that come with a model.
    names = sorted({name for run in runs for name in run.params}, key=lambda n: (n.count("."), n))
    added: list[tuple[str, str]] = []
    for column in [*(("params", name) for name in names), *(("tags", name) for name in _ORIGINS)]:
        if distinct([*shown, *added, column]) > distinct([*shown, *added]):
            added.append(column)
    return added
