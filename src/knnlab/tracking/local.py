"""Reads a SQLite store directly. Importing MLflow takes far longer than these queries."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from knnlab.tracking.location import ARTIFACTS, Location
from knnlab.tracking.logged import LoggedExperiment, LoggedRun, Tag

_FINISHED = """
    runs.experiment_id = :experiment AND status = 'FINISHED' AND lifecycle_stage = 'active'
    AND (:tag IS NULL OR runs.run_uuid IN
        (SELECT run_uuid FROM tags WHERE key = :tag AND value = :value))
"""


@contextmanager
def _snapshot(database: Path) -> Iterator[sqlite3.Connection]:
    """One state of the store, though a sweep may be writing. A missing file is not created."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", 60, uri=True)) as connection:
        connection.execute("BEGIN")
        yield connection


def is_ready(location: Location) -> bool:
    """Whether the store is surely a SQLite file with this MLflow's tables, and has not moved."""
    if location.database:
        with suppress(sqlite3.Error, ValueError), _snapshot(location.database) as connection:
            ((revision,),) = connection.execute("SELECT version_num FROM alembic_version")
            return _is_newest(revision) and not earlier_places(connection, location.artifacts)
    return False


def _is_newest(revision: str) -> bool:
    """Whether one of MLflow's migrations alone names it. Each names the one before it too."""
    spec = find_spec("mlflow")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "store/db_migrations"
    scripts = (file.read_bytes() for file in folder.glob("versions/*.py"))
    naming = [script for script in scripts if revision.encode() in script]
    return len(naming) == 1 and f'\nrevision = "{revision}"'.encode() in naming[0]


def earlier_places(connection: sqlite3.Connection, artifacts: Path) -> set[str]:
    """The addresses, other than its present one, that the store has for its folder of artifacts."""
    places = connection.execute("SELECT coalesce(artifact_location, '') FROM experiments")
    parents = {place.rpartition("/")[0] + "/" for (place,) in places if place.startswith("file:")}
    return {old for old in parents - {f"{artifacts.as_uri()}/"} if old.endswith(f"/{ARTIFACTS}/")}


def experiments(database: Path) -> list[LoggedExperiment]:
    """The active experiments, newest first."""
    with _snapshot(database) as connection:
        rows = connection.execute(
            "SELECT experiment_id, name FROM experiments WHERE lifecycle_stage = 'active' "
            "ORDER BY creation_time DESC, experiment_id"
        )
        found = {id_: LoggedExperiment(str(id_), name) for id_, name in rows}
        tags = connection.execute("SELECT experiment_id, key, value FROM experiment_tags")
        for id_, key, value in tags:
            if id_ in found:
                found[id_].tags[key] = value
    return list(found.values())


def ids_with_runs(database: Path) -> set[str]:
    """The experiments that hold any run."""
    with _snapshot(database) as connection:
        return {
            str(id_) for (id_,) in connection.execute("SELECT DISTINCT experiment_id FROM runs")
        }


def has_registered_models(database: Path) -> bool:
    with _snapshot(database) as connection:
        return bool(connection.execute("SELECT 1 FROM registered_models LIMIT 1").fetchall())


def finished_runs(database: Path, experiment_id: str, tag: Tag | None) -> list[LoggedRun]:
    """Every project's finished runs in an experiment, or those that have the tag."""
    bound = {"experiment": experiment_id, "tag": tag and tag[0], "value": tag and tag[1]}
    with _snapshot(database) as connection:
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
