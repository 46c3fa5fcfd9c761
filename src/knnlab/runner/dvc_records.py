"""Clears away the files that a killed DVC left truncated, with which it refuses to run."""

import json
import time
from contextlib import suppress
from pathlib import Path

from knnlab.project import Project
from knnlab.runner.dvc_cache import cache_folder

_WRITING_SECONDS = 1  # a younger draft may be a colleague's, in a shared cache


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
