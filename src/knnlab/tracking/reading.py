"""Reads thousands of finished runs, and their files, quickly."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.tracking import local
from knnlab.tracking.artifacts import MissingArtifact, fetch
from knnlab.tracking.logged import LoggedRun, Tag
from knnlab.tracking.store import Store, as_logged


def finished_runs(
    store: Store, experiment_ids: Sequence[str], tag: Tag | None = None
) -> list[LoggedRun]:
    """The project's finished runs in these experiments, or those with the tag, newest first."""
    if database := store.location.database:
        # MLflow builds several objects for each tag, parameter and metric, which is far slower.
        runs = [run for id_ in experiment_ids for run in local.finished_runs(database, id_, tag)]
        runs = list(filter(store.owner.owns, runs))
    else:
        runs = search(store, experiment_ids, tag)
    return sorted(runs, key=lambda run: (-run.started, run.run_id))


def search(store: Store, experiment_ids: Sequence[str], tag: Tag | None) -> list[LoggedRun]:
    """Through MLflow's client, which serves every kind of store."""
    tags = dict([tag]) if tag else {}
    return list(map(as_logged, store.runs(tags, status="FINISHED", experiment_ids=experiment_ids)))


def read_artifact(store: Store, run: LoggedRun, name: str) -> bytes | None:
    """None if the run has no such file."""
    with suppress(MissingArtifact), TemporaryDirectory() as scratch:
        return fetch(store, f"{run.artifact_uri}/{name}", Path(scratch)).read_bytes()
    return None
