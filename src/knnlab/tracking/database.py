"""A store that is opened without a server: creating it, checking its version, and moving it."""

import os
import shlex
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakSet

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow import MlflowClient
from mlflow import __version__ as mlflow_version
from sqlalchemy import Connection, Engine, NullPool, Pool, create_engine, event
from sqlalchemy.pool import ConnectionPoolEntry

from knnlab.tracking.failures import StoreError, explain
from knnlab.tracking.location import ARTIFACTS, Location, sqlite_uri

_CURSORS = "knnlab.cursors"


def check_version(location: Location) -> None:
    """Refuse a database of another MLflow release. MLflow might migrate it without a backup."""
    try:  # This also fails quickly, where MLflow would retry a dead database for two minutes.
        with create_engine(location.uri, poolclass=NullPool).connect() as connection:
            found = MigrationContext.configure(connection).get_current_revision()
    except ImportError as error:
        raise StoreError(
            f"The MLflow store at {location} needs a database driver ({error}). For "
            "postgresql://, pip install 'psycopg[binary]'."
        ) from None
    except ValueError as error:  # such as a port that is no number
        raise StoreError(explain(location, error)) from None
    migrations = ScriptDirectory(str(files("mlflow") / "store" / "db_migrations"))
    if found in (None, migrations.get_current_head()):  # None: MLflow has yet to make its tables
        return
    if found not in {step.revision for step in migrations.walk_revisions()}:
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


def create_database(database: Path) -> None:
    """Create a SQLite store under a temporary name, as an interrupted migration cannot resume."""
    with TemporaryDirectory(dir=database.parent, prefix=f"{database.name}.new-") as scratch:
        draft = Path(scratch, database.name)
        with _one_disk_sync(draft):
            MlflowClient(sqlite_uri(draft)).search_experiments()  # MLflow makes the tables
        # A journal left by a deleted store would be played back into the new one.
        database.with_name(f"{database.name}-journal").unlink(missing_ok=True)
        draft.replace(database)


@contextmanager
def _one_disk_sync(draft: Path) -> Iterator[None]:
    """Sync the file to disk once, after the block, and not after each of hundreds of migrations."""

    def turn_off_sync(connection: Connection) -> None:
        if connection.engine.url.database == str(draft):
            raw: Any = connection.connection.dbapi_connection
            raw.execute("PRAGMA synchronous = OFF").execute("PRAGMA journal_mode = MEMORY").close()

    event.listen(Engine, "engine_connect", turn_off_sync)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", turn_off_sync)
    with draft.open("rb+") as file:
        os.fsync(file)


def follow_move(database: Path, artifacts: Path, addresses: list[str]) -> None:
    """If the store was moved or copied, point its stored paths at the `artifacts` beside it.

    `addresses` are the experiments' artifact locations. MLflow stores absolute paths and has no
    call that changes one, so the old folder is replaced in every value that starts with it.
    """
    new = f"{artifacts.as_uri()}/"
    parents = {address.rpartition("/")[0] + "/" for address in addresses}
    for old in parents - {new}:
        if old.startswith("file:") and old.endswith(f"/{ARTIFACTS}/"):
            _replace_prefix(database, old, new)


def _replace_prefix(database: Path, old: str, new: str) -> None:
    """Replace the start of every text in a SQLite file that starts with `old`, all or nothing."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        columns = connection.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table'"
        )
        for table, column in columns.fetchall():
            connection.execute(
                f"UPDATE [{table}] SET [{column}] = :new || substr([{column}], :size + 1) "
                f"WHERE substr([{column}], 1, :size) = :old",
                {"new": new, "old": old, "size": len(old)},
            )


def release_locks_on_interrupt() -> None:
    """Free SQLite's locks after Ctrl-C, so that the interrupted run can still be marked as killed.

    The traceback keeps the interrupted statement's cursor alive, and that cursor holds a lock.
    """
    if not event.contains(Engine, "before_cursor_execute", _remember_cursor):
        event.listen(Engine, "before_cursor_execute", _remember_cursor)
        event.listen(Pool, "reset", _close_cursors)
        event.listen(Pool, "invalidate", _close_cursors)


def _remember_cursor(connection: Connection, cursor: Any, *_: object) -> None:
    if isinstance(cursor, sqlite3.Cursor):
        connection.info.setdefault(_CURSORS, WeakSet()).add(cursor)


def _close_cursors(connection: object, entry: ConnectionPoolEntry | None, _: object) -> None:
    is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
    if is_interrupted and entry and isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error):
            for cursor in entry.info.pop(_CURSORS, ()):
                cursor.close()
            connection.rollback()
