"""The cache of `Trial`, in .knnlab/. It is limited in size, and verified on reading."""

import os
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from filelock import FileLock

T = TypeVar("T")
_ABANDONED_SECONDS = 6 * 3600

# The newest value of each slot. One per slot bounds the memory that a long sweep holds.
_recent: dict[str, tuple[str, Any]] = {}


@dataclass(frozen=True)
class Cache:
    """One zip file per entry: it appears whole or not at all, and carries its own checksums."""

    folder: Path
    max_bytes: float

    def reuse(
        self,
        slot: str,
        key: str,
        compute: Callable[[], T],
        write: Callable[[T, Path], object],
        read: Callable[[Path], T],
    ) -> T:
        """Return the value under `key`, computing it only if no process has yet.

        The latest value of each `slot`, such as a stage's name, is also kept in memory.
        """
        if slot in _recent and _recent[slot][0] == key:
            return _recent[slot][1]
        _recent.pop(slot, None)
        with self._lock(slot, key):
            value = self.load(key, read)
            if value is None:
                value = compute()
                self.save(key, lambda folder: write(value, folder))
        _recent[slot] = (key, value)
        return value

    def load(self, key: str, read: Callable[[Path], T]) -> T | None:
        entry = self.folder / f"{key}.zip"
        try:
            with zipfile.ZipFile(entry) as archive, TemporaryDirectory(dir=self.folder) as scratch:
                if archive.comment != _manifest(key, archive):
                    return None
                archive.extractall(scratch)
                value = read(Path(scratch))
            os.utime(entry)
        except Exception:  # missing, or damaged in any way: the caller computes it again
            return None
        return value

    def save(self, key: str, write: Callable[[Path], object]) -> None:
        if not self.max_bytes:
            return
        with suppress(OSError):  # on a full or read-only disk, the run goes on without the entry
            self.folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self.folder) as scratch:
                content, packed = Path(scratch, "content"), Path(scratch, "entry")
                content.mkdir()
                write(content)
                files = list(content.iterdir())
                if sum(file.stat().st_size for file in files) > self.max_bytes:
                    return
                with zipfile.ZipFile(packed, "w") as archive:
                    for file in files:
                        archive.write(file, file.name)
                    archive.comment = _manifest(key, archive)
                packed.replace(self.folder / f"{key}.zip")
            self._evict()

    def _evict(self) -> None:
        """Delete the least recently used entries, and what killed processes left behind."""
        entries = []
        for item in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                status = item.stat()
                if item.name.endswith(".zip"):
                    entries.append((status.st_mtime, status.st_size, item.path))
                elif item.is_dir() and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(item.path, ignore_errors=True)
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.max_bytes:
                Path(path).unlink(missing_ok=True)

    @contextmanager
    def _lock(self, slot: str, key: str) -> Iterator[None]:
        with ExitStack() as stack:
            if self.max_bytes:
                with suppress(OSError):
                    stack.enter_context(FileLock(self.folder / f"{slot}-{key[0]}.lock"))
            yield


def _manifest(key: str, archive: zipfile.ZipFile) -> bytes:
    """The entry's key and file names, stored in the zip's comment and checked on reading."""
    return " ".join([key, *sorted(archive.namelist())]).encode()
