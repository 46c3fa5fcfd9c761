"""Damaged entries of DVC's cache, which DVC itself takes on trust."""

import hashlib
from pathlib import Path

from knnlab.config.experiments import read_mapping
from knnlab.config.project import Project
from knnlab.errors import UserError


def drop_corrupt_copies(project: Project, files: list[Path]) -> None:
    """Delete the cache's damaged copies of these stage outputs, and its damaged folder listings.

    DVC never writes over an entry, so it would restore the damage after every recomputation.
    """
    sizes, contents = {file.stat().st_size for file in files}, set(map(_md5, files))
    for entry in _cache_entries(project, "??/*"):
        is_listing = entry.suffix == ".dir"
        if is_listing or entry.stat().st_size in sizes:
            content = _md5(entry)
            if content != entry.parent.name + entry.stem and (is_listing or content in contents):
                entry.unlink()


def check_tracked_data(project: Project, data: Path) -> None:
    """Refuse a `dvc add`ed file that is a damaged cache entry's copy. An edited one passes."""
    pointer = data.with_name(f"{data.name}.dvc")
    if not pointer.is_file():
        return
    recorded = next((str(out.get("md5")) for out in read_mapping(pointer).get("outs", ())), "")
    if (content := _md5(data)) == recorded:
        return
    for entry in _cache_entries(project, f"{recorded[:2]}/{recorded[2:]}"):
        if _md5(entry) == content:
            raise UserError(
                f"{data} is not the file that {pointer.name} records: it came from a damaged entry "
                f"of DVC's cache, {entry}. Delete that entry. Then put the original file back, or "
                "run `dvc pull --force`."
            )


def _cache_entries(project: Project, pattern: str) -> list[Path]:
    """The cache may be shared, or lie elsewhere; only DVC knows."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(project.root)) as repository:
            return list(Path(repository.cache.local.path).glob(pattern))
    except DvcException:  # not a DVC project
        return []


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
