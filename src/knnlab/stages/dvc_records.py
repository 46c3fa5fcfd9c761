"""DVC rewrites its records in place, and refuses to run once one of them has been cut short."""

import json
from pathlib import Path

from knnlab.config.project import Project


def mend(project: Project) -> list[Path]:
    """Delete the records that DVC was writing when it was killed or the disk filled up."""
    records = {
        project.root / "dvc.lock": _is_whole_lock,
        project.root / ".dvc/tmp/rwlock": _is_json,
    }
    broken = [path for path, is_whole in records.items() if path.exists() and not is_whole(path)]
    # DVC takes the newest file of a run cache's folder for an entry, even its own unfinished one.
    broken += project.root.glob(".dvc/cache/runs/*/*/.*.tmp")
    for path in broken:
        path.unlink()
    return broken


def _is_whole_lock(path: Path) -> bool:
    from dvc.exceptions import DvcException
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from dvc.utils import strictyaml

    if b"\n<<<<<<< " in path.read_bytes():  # a merge conflict is the user's to settle
        return True
    try:
        strictyaml.load(str(path), COMPILED_LOCKFILE_SCHEMA)
    except DvcException:
        return False
    return True


def _is_json(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except ValueError:
        return False
    return True
