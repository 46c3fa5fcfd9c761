"""Hashes the code that each stage depends on, so that an edit reruns it."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from knnlab.project import PACKAGE, Project

# The first stage that a file of knnlab bears on; None means no stage. The longest entry that its
# path starts with decides, so whatever is not listed counts from `prepare` on.
FIRST_STAGE: dict[str, str | None] = {
    "": "prepare",
    "stages/featurize.py": "featurize",
    "stages/split.py": "split",
    **dict.fromkeys(["stages/train.py", "stages/fit.py", "stages/calibrate.py"], "train"),
    **dict.fromkeys(["stages/shared_search.py", "stages/inspection.py"], "train"),
    "stages/variants.py": "train",
    "model/": "train",
    "stages/evaluate.py": "evaluate",
    "report/": "plots",  # redraws them, and is in no key
    "report/class_counts.py": "evaluate",
    **dict.fromkeys(["cli/", "commands/", "comparison/", "tracking/", "template/"]),
    **dict.fromkeys(["data/simulate/", "__main__.py", "api.py", "inference/"]),
    **dict.fromkeys(["errors.py", "progress.py"]),
}


@cache
def first_stage(path: str) -> str | None:
    return FIRST_STAGE[max(filter(path.startswith, FIRST_STAGE), key=len)]


@cache
def package_code(*stages: str) -> str:
    """The hash of knnlab's files whose first stage is one of these."""
    return _combined(pair for pair in loaded_files().items() if first_stage(pair[0]) in stages)


def folders_code(names: Collection[str]) -> str:
    """The hash of the folders that hold these dotted names of knnlab, whatever their stage."""
    folders = tuple(f"{name.split('.')[1]}/" for name in names if name.startswith("knnlab."))
    return _combined(pair for pair in loaded_files().items() if pair[0].startswith(folders))


def project_code(project: Project) -> str | None:
    """The hash of the project's src/, less knnlab itself; None if nothing else is there."""
    own = file_hashes(project.src, skip=("knnlab/", "hydra_plugins/knnlab_"))
    return _combined(own.items()) if own else None


@cache
def loaded_files() -> dict[str, str]:
    """The hashes of knnlab's files, read once: a process keeps the code that it imported."""
    return file_hashes(PACKAGE)


def file_hashes(folder: Path, skip: tuple[str, ...] = ()) -> dict[str, str]:
    """Each file's hash by its path, without hidden files and what Python and pip generate."""
    return dict(sorted(_hashes_under(folder, "", skip)))


def _hashes_under(folder: Path, inside: str, skip: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    try:
        entries = [entry for entry in os.scandir(folder / inside) if entry.name[0] != "."]
    except OSError:  # missing, or not ours to list
        return
    for entry in entries:
        name = inside + entry.name
        if os.path.isfile(entry):  # noqa: PTH113 (making a Path takes longer than the hash)
            with open(entry, "rb", buffering=0) as file:  # noqa: PTH123
                yield name, hashlib.sha256(file.read()).hexdigest()
        elif not (f"{name}/".startswith(skip) or name.endswith(("__pycache__", ".egg-info"))):
            yield from _hashes_under(folder, f"{name}/", skip)


def _combined(hashes: Iterable[tuple[str, str]]) -> str:
    return hashlib.sha256(repr(list(hashes)).encode()).hexdigest()[:32]
