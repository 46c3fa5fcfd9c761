"""Frees SQLite's locks after Ctrl-C, so that the interrupted run can still be marked.

The traceback keeps the statement's cursor alive. A write would then hold its lock, and so would a
read whose rows were never fetched.
"""

import sqlite3
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from sqlalchemy import Connection, Engine, Pool, event
from sqlalchemy.pool import ConnectionPoolEntry

_CURSORS = "knnlab.cursors"


def release_locks_on_interrupt() -> None:
    if not event.contains(Engine, "before_cursor_execute", _remember):
        event.listen(Engine, "before_cursor_execute", _remember)
        event.listen(Pool, "reset", _release)
        event.listen(Pool, "invalidate", _release)


def _remember(connection: Connection, cursor: Any, *_: object) -> None:
    if isinstance(cursor, sqlite3.Cursor):
        connection.info.setdefault(_CURSORS, WeakSet()).add(cursor)


def _release(connection: object, entry: ConnectionPoolEntry | None, _: object) -> None:
    is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
    if is_interrupted and entry and isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error):
            for cursor in entry.info.pop(_CURSORS, ()):
                cursor.close()
            connection.rollback()
