"""Opens the MLflow store, searches it, and reads runs and their files back."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.entities import Experiment, Run, ViewType
from mlflow.exceptions import MlflowException

from knnlab.errors import UserError
from knnlab.tracking import NO_TELEMETRY, database
from knnlab.tracking.failures import STORE_FAULTS, StoreError, check_reachable, explain
from knnlab.tracking.location import DATABASE, Location
from knnlab.tracking.ownership import Owner, project_id

NAME_TAG = "knnlab.name"  # the plain name of an experiment or a registered model
HOME_TAG = "knnlab.home"  # on experiments in a project's own mlflow.db: that project's id
_PAGE = 250  # few enough runs for a busy server to send before the timeout
_CLIENT_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own defaults retry a dead server for minutes. One retry covers a dropped connection.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "8",
    "PGCONNECT_TIMEOUT": "5",
}


class Store:
    """The store as one project sees it: searches for runs leave out other projects'."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.adopted: set[str] = set()  # ids of experiments shared with a clone of the project
        self.found_ids: dict[str, list[str]] = {}  # `experiment_ids` since the store was opened
        self._lock = FileLock(f"{location.database}.lock") if location.database else None
        check_reachable(location)
        file = location.database
        with self.writing():
            if file and not (file.exists() and file.stat().st_size):
                database.create_database(file)
            elif not location.is_server:
                database.check_version(location)
            self.client = MlflowClient(location.uri, location.uri)
            if file:
                database.release_locks_on_interrupt()
                everything = all_pages(partial(self.client.search_experiments, ViewType.ALL))
                addresses = [experiment.artifact_location or "" for experiment in everything]
                database.follow_move(file, location.artifacts, addresses)

    @cached_property
    def owner(self) -> Owner:
        root = self.location.root
        at_home = self.location.database == root / DATABASE
        # In its own mlflow.db a project keeps its first id, even if its git history is rewritten.
        known = [e.tags[HOME_TAG] for e in self.experiments(having=HOME_TAG)] if at_home else []
        return Owner(
            root,
            known[0] if known else project_id(root),
            at_home,
            lambda name: [
                run.data for run in self._search([f"tags.`experiment` = '{name}'"], None)
            ],
        )

    def writing(self) -> AbstractContextManager[object]:
        """Lock a SQLite store for writing. SQLite's own lock times out when many processes wait."""
        return self._lock or nullcontext()

    def experiments(self, having: str | None = None) -> list[Experiment]:
        """Every project's active experiments, or those that have this tag, newest first."""
        wanted = having and _has(having)
        search = partial(self.client.search_experiments, max_results=_PAGE, filter_string=wanted)
        return all_pages(search)

    def runs(
        self,
        tags: Mapping[str, str],
        *,
        status: str | None = None,
        having: str | None = None,
        experiment_ids: Sequence[str] | None = None,
    ) -> list[Run]:
        """The project's runs with these tags, newest first. Tag values must hold no quotes."""
        terms = [f"tags.`{name}` = '{value}'" for name, value in tags.items()]
        terms += [f"attributes.status = '{status}'"] if status else []
        terms += [_has(having)] if having else []
        return list(filter(self.owns, self._search(terms, experiment_ids)))

    def owns(self, run: Run) -> bool:
        return self.owner.owns(run.data)

    def _search(self, terms: list[str], ids: Sequence[str] | None) -> list[Run]:
        ids = [e.experiment_id for e in self.experiments()] if ids is None else list(ids)
        search = partial(self.client.search_runs, ids, " AND ".join(terms), max_results=_PAGE)
        return all_pages(search) if ids else []


def _has(tag: str) -> str:
    return f"tags.`{tag}` LIKE '%'"


def all_pages(search: Callable[..., Any]) -> list[Any]:
    """Everything that one of the client's paged searches finds."""
    found, token = [], None
    while True:
        page = search(page_token=token)
        found += page
        if not (token := page.token):
            return found


@contextmanager
def open_store(location: Location) -> Iterator[Store]:
    """Yield the store. An error of MLflow or its database in the block becomes a StoreError."""
    try:
        with _client_settings():
            store = _connect(location)
            store.found_ids.clear()
            yield store
    except STORE_FAULTS as error:
        raise StoreError(explain(location, error)) from None


@contextmanager
def _client_settings() -> Iterator[None]:
    """Set the environment variables that configure MLflow's client, and restore them afterwards."""
    unset = {name: text for name, text in _CLIENT_DEFAULTS.items() if name not in os.environ}
    changes = {name: text for name, text in NO_TELEMETRY.items() if os.getenv(name) != text} | unset
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            os.environ.pop(name, None)
        os.environ.update(before)


@cache
def _connect(location: Location) -> Store:
    return Store(location)


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """What is read of a run, as one flat record."""

    run_id: str
    experiment_id: str
    name: str
    started: int  # milliseconds since 1970
    artifact_uri: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]


def as_logged(run: Run) -> LoggedRun:
    info, data = run.info, run.data
    return LoggedRun(
        info.run_id,
        info.experiment_id,
        info.run_name,
        info.start_time,
        info.artifact_uri,
        data.tags,
        data.params,
        data.metrics,
    )


def finished_runs(
    store: Store, experiment_ids: Sequence[str], tag: tuple[str, str] | None = None
) -> list[LoggedRun]:
    """The project's finished runs in these experiments, or those with the tag, newest first."""
    runs = store.runs(dict([tag] if tag else []), status="FINISHED", experiment_ids=experiment_ids)
    return sorted(map(as_logged, runs), key=lambda run: (-run.started, run.run_id))


class MissingArtifact(UserError):
    """The store works, but no longer has these files."""


def fetch(store: Store, address: str, scratch: Path) -> Path:
    """The file or folder at an artifact address: in place if it is local, else downloaded."""
    uri = store.location.uri
    path = Path(address) if address.startswith("/") else None
    if address.startswith("file:"):
        path = Path(unquote(urlsplit(address).path))
    if path:
        if path.exists():
            return path
    else:
        try:
            return Path(download_artifacts(address, dst_path=str(scratch), tracking_uri=uri))
        except MlflowException:
            # MLflow raises the same error for a missing file and for a failing server.
            folder, _, name = address.rpartition("/")
            if name in {Path(item.path).name for item in list_artifacts(folder, tracking_uri=uri)}:
                raise
    raise MissingArtifact(
        f"The store lacks {path or address}. It was deleted, or it lies on another machine."
    )


def read_artifact(store: Store, run: LoggedRun, name: str) -> bytes | None:
    """The content of one of the run's files, or None if the run has no such file."""
    with suppress(MissingArtifact), TemporaryDirectory() as scratch:
        return fetch(store, f"{run.artifact_uri}/{name}", Path(scratch)).read_bytes()
    return None
