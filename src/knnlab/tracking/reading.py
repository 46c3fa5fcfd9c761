"""Reads finished runs and their files back from the store."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.exceptions import MlflowException

from knnlab.errors import UserError
from knnlab.tracking.location import local_path
from knnlab.tracking.logged import LoggedRun
from knnlab.tracking.store import Store, as_logged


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
    if path := local_path(address):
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
