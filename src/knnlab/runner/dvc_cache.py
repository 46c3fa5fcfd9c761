"""Repairs what DVC does not: corrupt entries of its cache, and records that a kill cut short."""

import hashlib
import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from knnlab.errors import UserError
from knnlab.project import Project

_ENTRIES = "files/md5"
_WRITING_SECONDS = 1  # a younger draft may be a colleague's, in a shared cache


def cache_folder(project: Project) -> Path:
    """The folder of DVC's cache, which may be shared and lie outside the project."""
    from dvc.config import Config

    own = project.root / ".dvc"
    return Path(Config(str(own), validate=False)["cache"].get("dir", own / "cache"))


def config_files(project: Project) -> list[Path]:
    """The files that may set `cache_folder`, whether or not they exist."""
    from dvc.config import Config

    return list(map(Path, Config(str(project.root / ".dvc"), validate=False).files.values()))


def drop_corrupt_entries(cache: Path, names: Iterable[str]) -> None:
    """Delete those of the named entries whose content is not what the name says."""
    for entry in _entries(cache, names):
        if entry.is_file() and md5(entry) != _name(entry):
            entry.unlink()


def folder_listings(project: Project, experiment: str) -> list[str]:
    """The entries that list the files of the experiment's output folders."""
    lock = project.root / "dvc.lock"
    text = lock.read_text(encoding="utf-8") if lock.is_file() else ""
    # DVC writes one layout, and parsing it as YAML would double the time of `configure`.
    stages = re.findall(rf"^  \w+@{re.escape(experiment)}:\n((?:    .*\n)*)", text, re.MULTILINE)
    return re.findall(r"md5: (\w{32}\.dir)$", "".join(stages), re.MULTILINE)


def corrupt_sources(project: Project, files: list[Path]) -> list[Path]:
    """List the damaged entries of the cache that any of these files was copied from."""
    sizes, contents = {file.stat().st_size for file in files}, set(map(md5, files))
    entries = (cache_folder(project) / _ENTRIES).glob("??/" + "?" * 30)
    alike = (entry for entry in entries if entry.stat().st_size in sizes)
    return [entry for entry in alike if md5(entry) in contents - {_name(entry)}]


def is_tracked(path: Path) -> bool:
    """Whether the file, or a folder that holds it, was `dvc add`ed."""
    return any(Path(f"{place}.dvc").is_file() for place in (path, *path.parents))


def check_tracked_data(project: Project, data: Path) -> None:
    """Refuse a DVC-tracked file that came from a damaged entry of the cache. An edit is allowed."""
    if not is_tracked(data):
        return
    from knnlab.data.read.input_file import table_files

    cache = cache_folder(project)
    files = [f for f in table_files(data) if not _entries(cache, [md5(f)])[0].exists()]
    damaged = corrupt_sources(project, files) if files else []
    if damaged:
        raise UserError(
            f"{data} is not the file that DVC recorded: it came from a damaged entry of DVC's "
            f"cache, {damaged[0]}. Delete both the file and that entry. Then put the original "
            "back, or run `dvc pull`."
        )


def md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _entries(cache: Path, names: Iterable[str]) -> list[Path]:
    return [cache / _ENTRIES / name[:2] / name[2:] for name in names]


def _name(entry: Path) -> str:
    return entry.parent.name + entry.stem


def mend(project: Project) -> list[Path]:
    """Move into .knnlab/ the records that DVC was writing when it was killed or the disk filled."""
    records = {
        project.root / "dvc.lock": _is_intact_lock,
        project.root / ".dvc/tmp/rwlock": _is_json,
    }
    broken = [path for path, is_intact in records.items() if path.exists() and not is_intact(path)]
    for path in broken:
        project.scratch.mkdir(exist_ok=True)
        path.replace(project.scratch / path.name)
    # DVC takes the newest file of a run cache's folder for an entry, even its own unfinished one.
    for draft in cache_folder(project).glob("runs/*/*/.*.tmp"):
        with suppress(OSError):  # gone by now, or a colleague's
            if time.time() - draft.stat().st_mtime > _WRITING_SECONDS:
                draft.unlink()
    return broken


def _is_intact_lock(path: Path) -> bool:
    from dvc.exceptions import DvcException
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from dvc.utils import strictyaml

    content = path.read_bytes()
    if b"\n<<<<<<< " in content:  # a merge conflict is the user's to settle
        return True
    try:
        strictyaml.load(str(path), COMPILED_LOCKFILE_SCHEMA)
    except DvcException:
        return False
    return content.endswith(b"\n")  # A value cut short passes the schema, but crashes DVC.


def _is_json(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except ValueError:
        return False
    return True
