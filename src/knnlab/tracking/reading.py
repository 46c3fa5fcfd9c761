"""Reads thousands of finished runs, and their files, quickly."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.tracking.artifacts import MissingArtifact, fetch
from knnlab.tracking.logged import LoggedRun
from knnlab.tracking.runs import PARENT_TAG
from knnlab.tracking.store import Store, as_logged

_FINISHED = """
    runs.experiment_id = :experiment AND status = 'FINISHED' AND lifecycle_stage = 'active'
    AND (:parent IS NULL OR runs.run_uuid IN
        (SELECT run_uuid FROM tags WHERE key = :parent_tag AND value = :parent))
"""


def finished_runs(
    store: Store, experiment_ids: Sequence[str], parent_id: str | None = None
) -> list[LoggedRun]:
    """The project's finished runs in these experiments, or one sweep's, newest first."""
    if database := store.location.database:
        # MLflow builds several objects for each tag, parameter and metric, which is far slower.
        runs = [run for id_ in experiment_ids for run in _select(database, id_, parent_id)]
        runs = list(filter(store.owner.owns, runs))
    else:
        runs = search(store, experiment_ids, parent_id)
    return sorted(runs, key=lambda run: (-run.started, run.run_id))


def search(store: Store, experiment_ids: Sequence[str], parent_id: str | None) -> list[LoggedRun]:
    """Through MLflow's client, which serves every kind of store."""
    tags = {PARENT_TAG: parent_id} if parent_id else {}
    return list(map(as_logged, store.runs(tags, status="FINISHED", experiment_ids=experiment_ids)))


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
    with suppress(MissingArtifact), TemporaryDirectory() as scratch:
        return fetch(store, f"{run.artifact_uri}/{name}", Path(scratch)).read_bytes()
    return None
