"""Readies a database that is opened without a server: makes it, checks it, follows its moves."""

import os
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow import __version__ as mlflow_version
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import Connection, Engine, NullPool, create_engine, event, inspect

from knnlab.tracking.failures import StoreError
from knnlab.tracking.local import earlier_places
from knnlab.tracking.location import Location, sqlite_uri

# MLflow stores absolute paths in these.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def prepare(location: Location) -> None:
    file = location.database
    if file and not (file.exists() and file.stat().st_size):
        create_database(file, location.artifacts)
        return
    _check_schema(location)
    if file:
        follow_move(file, location.artifacts)


def _check_schema(location: Location) -> None:
    """Refuse the tables of another release, which MLflow would migrate in place on opening."""
    with create_engine(location.uri, poolclass=NullPool).connect() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
        if found is None and not inspect(connection).has_table("runs"):
            return  # MLflow has yet to make its tables
    migrations = ScriptDirectory(str(files("mlflow") / "store" / "db_migrations"))
    if found == migrations.get_current_head():
        return
    if found and found not in {step.revision for step in migrations.walk_revisions()}:
        raise StoreError(
            f"The store at {location} was written by a newer MLflow than this one, "
            f"{mlflow_version}, or by another program. Upgrade MLflow, or set MLFLOW_TRACKING_URI "
            "to another store."
        )
    address = shlex.quote(location.uri) if location.database else '"$MLFLOW_TRACKING_URI"'
    raise StoreError(
        f"The store at {location} was written by an older MLflow than this one, {mlflow_version}, "
        "and is left as it is. Older releases cannot open it once it is upgraded, so back it up, "
        f"then run: mlflow db upgrade {address}"
    )


def create_database(database: Path, artifacts: Path) -> None:
    """Build it under another name: a migration that is killed halfway cannot be resumed."""
    with TemporaryDirectory(dir=database.parent, prefix=f"{database.name}.new-") as scratch:
        draft = Path(scratch, database.name)
        # Each of the migrations' hundreds of steps would wait for the disk. Once is enough.
        with _unsynced(draft):
            SqlAlchemyStore(sqlite_uri(draft), artifacts.as_uri()).engine.dispose()
        # A journal left by a deleted store would be played back into the new one.
        database.with_name(f"{database.name}-journal").unlink(missing_ok=True)
        draft.replace(database)


@contextmanager
def _unsynced(draft: Path) -> Iterator[None]:
    """Within the block, SQLAlchemy writes this file without waiting. Afterwards it is on disk."""

    def hurry(connection: Connection) -> None:
        if connection.engine.url.database == str(draft):
            raw: Any = connection.connection.dbapi_connection
            raw.execute("PRAGMA synchronous = OFF").execute("PRAGMA journal_mode = MEMORY").close()

    event.listen(Engine, "engine_connect", hurry)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", hurry)
    with draft.open("rb+") as file:
        os.fsync(file)


def follow_move(database: Path, artifacts: Path) -> None:
    """Point stored paths at the artifacts beside the database, if it has been moved or copied."""
    new = f"{artifacts.as_uri()}/"
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for old in earlier_places(connection, artifacts):
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, :size + 1) "
                    f"WHERE substr({column}, 1, :size) = :old",
                    {"new": new, "old": old, "size": len(old)},
                )
