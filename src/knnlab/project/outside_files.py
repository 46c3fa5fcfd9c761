"""The files outside src/ that a project's own code reads, such as a table that a step looks up.

They are known only once the code has run, when its result already has a key. So reads.lock holds
each file's hash as first read, and a file enters the keys while it differs from that hash.
"""

import glob
import json
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from inspect import currentframe
from pathlib import Path
from traceback import walk_stack
from types import CodeType
from typing import Any

from knnlab.errors import UserError

LOCK_FILE = "reads.lock"
Record = tuple[str, str | None]  # a file's path, and its hash if it exists
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_SYSTEM = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/")
_GENERATED = (
    ".knnlab",
    "data/stages",
    "mlartifacts",
    "mlflow.db",
    "multirun",
    "outputs",
    "results",
)
# Compiled libraries open files without Python's knowledge: pyarrow does, also for pandas.
_BINARY_TABLES = (".arrow", ".duckdb", ".feather", ".h5", ".orc", ".parquet", ".pq")
_TABLES = (*_BINARY_TABLES, ".csv", ".jsonl", ".tsv")
_SEARCH_DEPTH = 4


@dataclass
class _Seen:
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)  # strings in the code that end like a table


_seen: dict[str, _Seen] = {}  # by the path of a project's src/
_recordings: list[set[str]] = []


def watch(src: Path) -> None:
    """Note the files that the code in `src` opens from now on."""
    _listen()
    seen = _seen.setdefault(f"{src}{os.sep}", _Seen())
    # What the code wrote before, say from a notebook, may be an input of the next run.
    seen.read, seen.written = seen.read - seen.written, set()


@contextmanager
def opened_files() -> Iterator[set[str]]:
    """Collect the paths of the files that any Python code opens within the block."""
    _listen()
    _recordings.append(opened := set[str]())
    try:
        yield opened
    finally:
        _recordings.pop()


def changed_files(
    src: Path, file_hash: Callable[[Path], str], settings: Any = None
) -> dict[str, str | None]:
    """Record newly read files. Return the present hash of each that differs from its record.

    A table that the `settings` of a model or a scaler name counts as read.
    """
    seen = _seen.get(f"{src}{os.sep}", _Seen())
    seen.named.update(_table_names(settings))
    root = src.parent

    def now(name: str) -> str | None:
        path = root / name
        if path.is_dir() and not name.endswith(_TABLES):
            return " ".join(sorted(entry.name for entry in path.iterdir()))
        return file_hash(path) if path.exists() else None

    records = read_records(root / LOCK_FILE)
    new = set(_inputs(seen, root)) - {name for name, _ in records}
    records |= _append(root / LOCK_FILE, {(name, now(name)) for name in new})
    # The cache outlives a record that git takes away or replaces, so it keeps a copy of each.
    copies = read_records(copy := root / ".knnlab" / LOCK_FILE)
    _append(copy, records - copies)
    return {name: now(name) for name, known in records | copies if now(name) != known}


def read_records(lock: Path) -> set[Record]:
    lines = lock.read_text(encoding="utf-8").splitlines() if lock.exists() else []
    try:
        return {(name, known) for name, known in map(json.loads, filter(None, lines))}
    except (ValueError, TypeError):
        raise UserError(
            f"{lock} is damaged. Delete its broken lines; after a merge, keep those of both sides."
        ) from None


def _append(lock: Path, records: set[Record]) -> set[Record]:
    if records:
        lock.parent.mkdir(exist_ok=True)
        with lock.open("a", encoding="utf-8") as file:
            file.write("".join(sorted(f"{json.dumps(record)}\n" for record in records)))
    return records


def _inputs(seen: _Seen, root: Path) -> Iterator[str]:
    """The paths of the inputs among the files seen, relative to `root` if they are in it."""
    while seen.named:
        seen.read |= _find(seen.named.pop(), root)
    libraries = (
        _PACKAGE,
        *(f"{sysconfig.get_path(name)}{os.sep}" for name in ("stdlib", "purelib")),
    )
    for name in seen.read - seen.written - {str(root), *sys.path}:
        if name.startswith(libraries) or "site-packages" in name:
            continue
        path = Path(name)
        if path.parent.name == "__pycache__":
            if path.suffix != ".pyc":
                continue
            path = Path(source_from_cache(name))
        if path.is_relative_to(root):
            if not any(path.is_relative_to(root / folder) for folder in ("src", *_GENERATED)):
                yield path.relative_to(root).as_posix()
        elif path.exists() and not name.startswith((*_SYSTEM, f"{Path.home()}{os.sep}.")):
            yield str(path)


def _find(text: str, root: Path) -> set[str]:
    """The file at this path, or else the project's files of this name."""
    if os.path.exists(path := os.path.normpath(root / text)):  # noqa: PTH110 (takes any text)
        return {path}
    name = text.rpartition("/")[2]
    if name.endswith(_BINARY_TABLES) and not name[0].isalnum():  # the end of a computed name
        name = f"*{name.lstrip('*')}"
    patterns = ("*/" * depth + name for depth in range(_SEARCH_DEPTH))
    return {str(root / found) for p in patterns for found in glob.glob(p, root_dir=root)}  # noqa: PTH207


@cache
def _listen() -> None:
    """Add the audit hook, and only once, because Python cannot remove one."""
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec":
        if seen := _owner(getattr(arguments[0], "co_filename", "")):
            seen.named.update(_table_names(arguments[0]))
    elif event in ("open", "sqlite3.connect", "os.listdir", "os.scandir"):
        if not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        name = os.fsdecode(arguments[0])
        if event == "sqlite3.connect":
            name = name.removeprefix("file:").partition("?")[0]
        for opened in _recordings:
            opened.add(name)
        # The innermost caller that is not a library's decides whose file it is.
        for frame, _ in walk_stack(currentframe()):
            code = frame.f_code
            if code.co_filename.startswith(_PACKAGE) and code is not _note.__code__:
                return
            if seen := _owner(code.co_filename):
                writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
                (seen.written if writes else seen.read).add(os.path.abspath(name))  # noqa: PTH100
                return


def _owner(source_file: str) -> _Seen | None:
    for src, seen in list(_seen.items()):
        if source_file.startswith(src):
            is_knnlab = source_file.startswith((f"{src}knnlab{os.sep}", f"{src}hydra_plugins"))
            return None if is_knnlab else seen
    return None


def _table_names(value: Any) -> Iterator[str]:
    """The strings that end like a table's name, in compiled code or in settings, however deep."""
    if isinstance(value, str) and value.endswith(_TABLES):
        yield value
    elif isinstance(value, CodeType):
        yield from _table_names(value.co_consts)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _table_names(item)
