"""Reads finished runs and their files back from the store."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.tracking.artifacts import MissingArtifact, fetch
from knnlab.tracking.logged import LoggedRun
from knnlab.tracking.store import Store, as_logged


def finished_runs(
    store: Store, experiment_ids: Sequence[str], tag: tuple[str, str] | None = None
) -> list[LoggedRun]:
    """The project's finished runs in these experiments, or those with the tag, newest first."""
    runs = store.runs(dict([tag] if tag else []), status="FINISHED", experiment_ids=experiment_ids)
    return sorted(map(as_logged, runs), key=lambda run: (-run.started, run.run_id))


def read_artifact(store: Store, run: LoggedRun, name: str) -> bytes | None:
    """The content of one of the run's files, or None if the run has no such file."""
    with suppress(MissingArtifact), TemporaryDirectory() as scratch:
        return fetch(store, f"{run.artifact_uri}/{name}", Path(scratch)).read_bytes()
    return None
