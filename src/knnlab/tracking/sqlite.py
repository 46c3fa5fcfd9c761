"""The embedded store: creating it whole, and following it when its folder moves."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from knnlab.tracking.location import ARTIFACTS, sqlite_uri

# MLflow stores absolute paths in these.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def create_database(database: Path, artifacts: Path) -> None:
    """Build it under another name: a migration that is killed halfway cannot be resumed."""
    with TemporaryDirectory(dir=database.parent, prefix=f"{database.name}.new-") as scratch:
        draft = Path(scratch, database.name)
        SqlAlchemyStore(sqlite_uri(draft), artifacts.as_uri()).engine.dispose()
        # A journal left by a deleted store would be played back into the new one.
        database.with_name(f"{database.name}-journal").unlink(missing_ok=True)
        draft.replace(database)


def follow_move(database: Path, artifacts: Path) -> None:
    """Point stored paths at the artifacts beside the database, if it has been moved or copied."""
    new = f"{artifacts.as_uri()}/"
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        places = [
            row[0] or "" for row in connection.execute("SELECT artifact_location FROM experiments")
        ]
        parents = {place.rpartition("/")[0] + "/" for place in places if place.startswith("file:")}
        for old in parents - {new}:
            if old.endswith(f"/{ARTIFACTS}/"):
                for table, column in _PATH_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, :size + 1) "
                        f"WHERE substr({column}, 1, :size) = :old",
                        {"new": new, "old": old, "size": len(old)},
                    )
