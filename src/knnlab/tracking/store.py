"""Opens the MLflow store, and searches it."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from knnlab.tracking.failures import StoreError, check_reachable, explain
from knnlab.tracking.location import Location

_PAGE = 250  # few enough runs for a busy server to send before the timeout


class Store:
    def __init__(self, location: Location) -> None:
        self.location = location
        database = location.database
        self._lock = FileLock(f"{database}.lock") if database else None
        with self.writing():
            if database:
                from knnlab.tracking.sqlite import create_database, follow_move

                if not database.exists() or not database.stat().st_size:
                    create_database(database, location.artifacts)
                follow_move(database, location.artifacts)
            self.client = MlflowClient(location.uri, location.uri)

    def writing(self) -> AbstractContextManager[object]:
        """Take turns with other processes: SQLite has one writer, and gives up waiting."""
        return self._lock or nullcontext()

    def experiments(self) -> list[Experiment]:
        found: list[Experiment] = []
        token = None
        while True:
            page = self.client.search_experiments(max_results=_PAGE, page_token=token)
            found += page
            if not (token := page.token):
                return found

    def experiment_id(self, name: str) -> str:
        """Find the experiment, bringing it back if it was deleted, or make it."""
        with self.writing():
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                return self._create_experiment(name)
            if experiment.lifecycle_stage != "active":
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id

    def _create_experiment(self, name: str) -> str:
        artifacts = None if self.location.is_server else (self.location.artifacts / name).as_uri()
        # The tag makes MLflow's UI open on the runs, not on its pages for language models.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return self.client.create_experiment(name, artifacts, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return self.experiment_id(name)  # another process was first

    def runs(
        self,
        tags: Mapping[str, str],
        *,
        status: str | None = None,
        experiment_ids: Sequence[str] | None = None,
    ) -> list[Run]:
        """Every run with these tags, newest first. Pass only ids, hashes and experiments' names."""
        terms = [f"tags.`{name}` = '{value}'" for name, value in tags.items()]
        terms += [f"attributes.status = '{status}'"] if status else []
        if experiment_ids is None:
            experiment_ids = [experiment.experiment_id for experiment in self.experiments()]
        found: list[Run] = []
        token = None
        while experiment_ids:
            page = self.client.search_runs(
                list(experiment_ids), " AND ".join(terms), ViewType.ACTIVE_ONLY, _PAGE, None, token
            )
            found += page
            if not (token := page.token):
                break
        return found


@contextmanager
def open_store(location: Location) -> Iterator[Store]:
    """Yield the store, turning its failures into one message."""
    try:
        yield _connect(location)
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        raise StoreError(explain(location, error)) from None


@cache
def _connect(location: Location) -> Store:
    check_reachable(location)
    return Store(location)
