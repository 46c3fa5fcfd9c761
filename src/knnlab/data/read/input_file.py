"""Open a file's bytes, looking through zip and gzip."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from knnlab.errors import UserError, suggest

ZIP_START = b"PK\x03\x04"
_GZIP_START = b"\x1f\x8b"
_MAX_LAYERS = 2  # Kaggle packs each zipped table into another zip.
_MAX_UNPACKED_BYTES = 50 * 10**9
_MAX_WORKBOOK_BYTES = 2 * 10**9
# Real tables compress 3 to 50 times, so a far higher ratio is a zip bomb. A file that unpacks to
# at most _ALWAYS_UNPACKED_BYTES is read whatever its ratio.
_MAX_PACKING_RATIO = 500
_ALWAYS_UNPACKED_BYTES = 100 * 10**6
_NOTES = ("readme", "license", "licence")


def table_files(path: Path) -> list[Path]:
    """Return the file itself, or a folder's files without notes and markers such as _SUCCESS."""
    if not path.is_dir():
        return [path]
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    hidden = re.compile(r"(^|/)(\.|_[^/=]*(/|$))")
    return [path / name for name in names if _may_be_table(name) and not hidden.search(name)]


@dataclass(frozen=True)
class InputFile:
    path: Path
    member: str | None = None
    usual_member: str | None = None
    """The stem of the file to take from an archive of several when `member` is not set."""

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def check_unpacked(self, unpacked: int, most: int = _MAX_UNPACKED_BYTES) -> None:
        limit = min(most, max(_ALWAYS_UNPACKED_BYTES, _MAX_PACKING_RATIO * self.size))
        if unpacked > max(limit, self.size):
            raise UserError(
                f"{self.name} unpacks to more than {limit / 1e6:,.0f} MB, the limit for a file of "
                "its size. If it is the table you meant, give it as a plain CSV file."
            )

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """Yield the unpacked bytes, and a function giving the position in the file on disk."""
        if not self.path.is_file():
            raise UserError(
                f"{self.name} does not exist or is not a file. Check the path (data.path), "
                "or run `dvc pull` if DVC tracks the file."
            )
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self.path.open("rb"))
                yield self._unpack(file, stack), file.tell
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise UserError(
                f"{self.name} is a damaged or truncated archive ({error}). "
                "Download or save it again."
            ) from error
        except PermissionError as error:
            raise UserError(f"{self.name} may not be read. Check its permissions.") from error

    def _unpack(self, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
        for _ in range(_MAX_LAYERS + 1):
            start = stream.read(len(ZIP_START))
            stream.seek(0)
            if start.startswith(_GZIP_START):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
            elif start == ZIP_START:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                is_workbook = "xl/workbook.xml" in archive.namelist()
                unpacked = sum(entry.file_size for entry in archive.infolist())
                most = _MAX_WORKBOOK_BYTES if is_workbook else _MAX_UNPACKED_BYTES
                self.check_unpacked(unpacked, most)
                if is_workbook:
                    stream.seek(0)
                    return stream
                stream = stack.enter_context(self._open_member(archive))
            else:
                return stream
        raise UserError(f"{self.name} is packed more than {_MAX_LAYERS} times. Unpack it first.")

    def _open_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        name = self._choose([name for name in archive.namelist() if _may_be_table(name)])
        try:
            return archive.open(name)
        except RuntimeError as error:
            raise UserError(
                f"{self.name} has a password or an unusual compression method. Unpack it first."
            ) from error

    def _choose(self, names: list[str]) -> str:
        if not names:
            raise UserError(f"{self.name} holds no table. Set data.path to the table.")
        if len(names) == 1:
            return names[0]
        wanted = self.member or self.usual_member
        found = [name for name in names if wanted in (name, PurePosixPath(name).name, _stem(name))]
        if len(found) != 1:
            raise UserError(
                f"{self.name} holds several files. Set data.format.member to the table, or unpack "
                f"it. {suggest(self.member or '', names)}"
            )
        return found[0]


def _stem(name: str) -> str:
    return PurePosixPath(name).name.partition(".")[0]


def _may_be_table(name: str) -> bool:
    """Leave out folders, notes, and the hidden files that macOS adds."""
    return not name.endswith("/") and _stem(name).lower() not in ("", *_NOTES)
