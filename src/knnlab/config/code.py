"""Hashes of the code that a stage depends on, by listed folders."""

import hashlib
from collections.abc import Collection, Iterable
from functools import cache
from glob import glob
from pathlib import Path

from knnlab.config.project import Project

PACKAGE = Path(__file__).parents[1]

# The first stage that a file of knnlab bears on; None means no stage. The longest entry that its
# path starts with decides, so whatever is not listed counts from `prepare` on.
FIRST_STAGE: dict[str, str | None] = {
    "": "prepare",
    "stages/featurize.py": "featurize",
    "stages/split.py": "split",
    "stages/train.py": "train",
    "stages/inspection.py": "train",
    "model/": "train",
    "stages/evaluate.py": "evaluate",
    "evaluation/summaries.py": "evaluate",
    "report/": "plots",  # redraws them, and is in no key
    "report/classes.py": "evaluate",
    "report/confusion_table.py": "evaluate",
    **dict.fromkeys(["cli/", "commands/", "comparison/", "tracking/", "template/"]),
    **dict.fromkeys(["data/simulate/", "__main__.py", "api.py", "errors.py", "progress.py"]),
}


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
    own = file_hashes(project.src, skip=("knnlab/", "hydra_plugins/knnlab_dask/"))
    return _combined(own.items()) if own else None


@cache
def loaded_files() -> dict[str, str]:
    """The hashes of knnlab's files, read once: a process keeps the code that it imported."""
    return file_hashes(PACKAGE)


def file_hashes(folder: Path, skip: tuple[str, ...] = ()) -> dict[str, str]:
    """Each file's hash by its path, without hidden files and what Python and pip generate."""
    found = glob("**", root_dir=folder, recursive=True)  # noqa: PTH207 (this one follows links)
    return {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in sorted(Path(name).as_posix() for name in found)
        if not (name.startswith(skip) or "__pycache__/" in name or ".egg-info/" in name)
        and (folder / name).is_file()
    }


def _combined(hashes: Iterable[tuple[str, str]]) -> str:
    return hashlib.sha256(repr(list(hashes)).encode()).hexdigest()[:32]
