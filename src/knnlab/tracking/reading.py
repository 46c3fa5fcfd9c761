"""Reads finished runs and their files back from the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from knnlab.errors import UserError
from knnlab.tracking.location import local_path
from knnlab.tracking.store import Store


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
