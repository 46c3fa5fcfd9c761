"""CRC-32 checksums of files, to detect a file that was damaged on disk or in copying."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path

CHECKSUMS_FILE = "checksums.json"
_BLOCK_BYTES = 2**20


def checksums(base: Path, files: list[Path]) -> dict[str, int]:
    """Each file's checksum, by its path under `base`."""
    return {file.relative_to(base).as_posix(): _crc32(file) for file in files}


def files_in(paths: Iterable[Path]) -> list[Path]:
    return sorted(file for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def write_checksums(folder: Path) -> None:
    """Keep the checksums of a folder's files in the folder."""
    files = [file for file in files_in([folder]) if file != folder / CHECKSUMS_FILE]
    (folder / CHECKSUMS_FILE).write_text(json.dumps(checksums(folder, files), indent=1))


def verify_checksums(folder: Path, *, required: bool) -> None:
    """Raise a `ValueError` that names a missing or changed file. Added files do not count."""
    if not (required or (folder / CHECKSUMS_FILE).exists()):
        return
    try:
        stored = dict(json.loads((folder / CHECKSUMS_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise ValueError(f"{CHECKSUMS_FILE} is missing or damaged") from None
    files = [file for file in files_in([folder]) if file.relative_to(folder).as_posix() in stored]
    found = checksums(folder, files)
    for name, checksum in stored.items():
        if found.get(name) != checksum:
            raise ValueError(f"{name} is {'damaged' if name in found else 'missing'}")


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
