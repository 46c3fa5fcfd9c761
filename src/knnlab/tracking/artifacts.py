"""Fetches files from the store."""

from pathlib import Path

from knnlab.errors import UserError
from knnlab.tracking.location import local_path
from knnlab.tracking.store import Store


class MissingArtifact(UserError):
    """The store works, but no longer has these files."""


def fetch(store: Store, address: str, scratch: Path) -> Path:
    """The file or folder at an artifact address: in place if it is local, else downloaded."""
    uri = store.location.uri
    if path := local_path(address):
        if path.exists():
            return path
    else:
        from mlflow.artifacts import download_artifacts, list_artifacts
        from mlflow.exceptions import MlflowException

        try:
            return Path(download_artifacts(address, dst_path=str(scratch), tracking_uri=uri))
        except MlflowException:
            # A missing file and a failing server raise alike.
            folder, _, name = address.rpartition("/")
            if name in {Path(item.path).name for item in list_artifacts(folder, tracking_uri=uri)}:
                raise
    raise MissingArtifact(
        f"The store lacks {path or address}. It was deleted, or it lies on another machine."
    )
