"""Reads thousands of finished runs, and their files, quickly."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from knnlab.tracking.logged import LoggedRun
from knnlab.tracking.runs import PARENT_TAG
from knnlab.tracking.store import Store

_FINISHED = """
    runs.experiment_id = :experiment AND status = 'FINISHED' AND lifecycle_stage = 'active'
    AND (:parent IS NULL OR runs.run_uuid IN
        (SELECT run_uuid FROM tags WHERE key = :parent_tag AND value = :parent))
"""


def finished_runs(
    store: Store, experiment_ids: Sequence[str], parent_id: str | None = None
) -> list[LoggedRun]:
    """The experiments' finished runs, or one sweep's, newest first."""
    if database := store.location.database:
        # MLflow builds several objects for each tag, parameter and metric, which is far slower.
        runs = [run for id_ in experiment_ids for run in _select(database, id_, parent_id)]
    else:
        runs = search(store, experiment_ids, parent_id)
    return sorted(runs, key=lambda run: (-run.started, run.run_id))


def search(store: Store, experiment_ids: Sequence[str], parent_id: str | None) -> list[LoggedRun]:
    """Through MLflow's client, which serves every kind of store."""
    tags = {PARENT_TAG: parent_id} if parent_id else {}
    return [
        LoggedRun(
            run.info.run_id,
            run.info.experiment_id,
            run.info.run_name,
            run.info.start_time,
            run.info.artifact_uri,
            run.data.tags,
            run.data.params,
            run.data.metrics,
        )
        for run in store.runs(tags, status="FINISHED", experiment_ids=experiment_ids)
    ]


def _select(database: Path, experiment_id: str, parent_id: str | None) -> list[LoggedRun]:
    bound = {"experiment": experiment_id, "parent": parent_id, "parent_tag": PARENT_TAG}
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        connection.execute("BEGIN")  # one snapshot, though a sweep may be writing
        query = f"SELECT run_uuid, name, start_time, artifact_uri FROM runs WHERE {_FINISHED}"
        runs = {
            run_id: LoggedRun(run_id, experiment_id, name, started, artifacts)
            for run_id, name, started, artifacts in connection.execute(query, bound)
        }
        for field, table in (("tags", "tags"), ("params", "params"), ("metrics", "latest_metrics")):
            values = {run_id: getattr(run, field) for run_id, run in runs.items()}
            query = f"SELECT run_uuid, key, value FROM runs JOIN {table} USING (run_uuid)"
            for run_id, key, value in connection.execute(f"{query} WHERE {_FINISHED}", bound):
                values[run_id][key] = value
    return list(runs.values())


def read_artifact(store: Store, run: LoggedRun, name: str) -> bytes | None:
    """None if the run has no such file."""
    if run.artifact_uri.startswith(("file:", "/")):
        file = Path(local_file_uri_to_path(run.artifact_uri), name)
        return file.read_bytes() if file.is_file() else None
    repository = get_artifact_repository(run.artifact_uri, store.location.uri)
    try:
        with TemporaryDirectory() as scratch:
            return Path(repository.download_artifacts(name, scratch)).read_bytes()
    except MlflowException:
        # A missing file and a failing server raise alike.
        listed = repository.list_artifacts(name.rpartition("/")[0] or None)
        if name in {item.path for item in listed}:
            raise
        return None
