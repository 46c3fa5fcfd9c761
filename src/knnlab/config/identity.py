"""What a result depends on: the data's content, the settings and the code, stage by stage."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knnlab.errors import UserError
from knnlab.project import PACKAGE, Project
from knnlab.project.outside_files import changed_files

if TYPE_CHECKING:
    from knnlab.config.schema import Config

STAGES = ("prepare", "featurize", "split", "train", "evaluate")
StageInputs = dict[str, dict[str, Any]]

_OF_THE_VOTE = dict.fromkeys(["model", "decision"])
_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
# The first stage that a file of knnlab bears on; None means no stage. The longest entry that its
# path starts with decides, so whatever is not listed counts from `prepare` on.
FIRST_STAGE: dict[str, str | None] = {
    "": "prepare",
    "stages/featurize.py": "featurize",
    "stages/split.py": "split",
    **dict.fromkeys(["stages/train.py", "stages/fit.py", "stages/calibrate.py"], "train"),
    **dict.fromkeys(["stages/shared_search.py", "stages/inspection.py"], "train"),
    **dict.fromkeys(["stages/variants.py", "stages/familiar.py"], "train"),
    "model/": "train",
    "stages/evaluate.py": "evaluate",
    "report/": "plots",  # redraws them, and is in no key
    "report/class_counts.py": "evaluate",
    **dict.fromkeys(["cli/", "commands/", "comparison/", "tracking/", "template/"]),
    **dict.fromkeys(["data/simulate/", "__main__.py", "api.py", "inference/", "diagnosis/"]),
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


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def stage_inputs(project: Project, config: Config) -> StageInputs:
    """The settings and the code hash of each stage. A change reruns it and those after it."""
    from knnlab.evaluation.objectives import objective_named  # A skipped stage loads no NumPy.

    values = config.as_dict()
    data, features = values["data"], values["features"]
    del data["path"]
    if data["columns"]:
        data["columns"] = [list(pair) for pair in data["columns"].items()]  # their order counts
    fitting = {key: features.pop(key) for key in ("missing_numbers", "missing_categories")}
    if not config.data.drop_rare_before_split:
        fitting["min_class_rows"] = data.pop("min_class_rows")
    if config.scaler.weight_search or config.decision.threshold == "auto":
        fitting["objective"] = config.objective
    if config.task == "classification" and objective_named(config.objective).needs_probabilities:
        fitting["calibrates_second_score"] = True
    test = find_test_file(project, config)
    del values["split"]["path"]
    fitting["decision"] = values["decision"] | {"positive": data.pop("positive")}
    settings: StageInputs = {
        "prepare": {
            "task": config.task,
            "data": data,
            "test": test and file_hash(test),
            "ids": bool(features["custom"]),
        },
        "featurize": {"features": features, "map": data.pop("map")},
        "split": {"split": values["split"]},
        "train": {"scaler": values["scaler"], "model": values["model"], **fitting},
        "evaluate": {"objective": config.objective},
    }
    code = _stage_code(project, config)
    return {
        stage: {**own, "digest": _typed_digest(own, config), "code": code[stage]}
        for stage, own in settings.items()
    }


def _stage_code(project: Project, config: Config) -> dict[str, str]:
    code: dict[str, list[Any]] = {stage: [package_code(stage)] for stage in STAGES}
    code["prepare"].append(_library_versions())
    if own := project_code(project):  # which may import any part of knnlab
        settings = [config.model.model_dump(), config.scaler.model_dump()]
        read = changed_files(project.src, file_hash, settings)
        code["featurize"] += [own, package_code(*STAGES), read]
    named: dict[str, list[str]] = {
        "train": list(_targets(config.as_dict())),
        "evaluate": [config.objective],
    }
    for stage, names in named.items():
        packages = {name.split(".")[0] for name in names if "." in name} - {"sklearn", "knnlab"}
        code[stage] += [folders_code(names), *map(_versions_behind, sorted(packages))]
    return {stage: digest(parts) for stage, parts in code.items()}


def _targets(value: Any) -> Iterator[str]:
    """Every `_target_` in a config's values, however deep."""
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _targets(item)


def _typed_digest(settings: dict[str, Any], config: Config) -> str:
    """Hash the settings so that 1, 1.0 and true differ, which to DVC they do not.

    A plain kNN's own settings are left out, since trials with different k must be able to share a
    search. The schema fixes the types of those settings anyway.
    """
    return digest(settings | _OF_THE_VOTE if config.model.shares_searches else settings)


def stage_keys(inputs: StageInputs, data_hash: str) -> dict[str, str]:
    """Return a key for each stage, which covers all earlier stages. The last is the fingerprint."""
    keys, previous = {}, data_hash
    for stage in STAGES:
        keys[stage] = previous = next_key(previous, inputs[stage])
    return keys


def code_hash(project: Project, config: Config) -> str:
    """The code's part of the fingerprint."""
    return digest(_stage_code(project, config))[:16]


def next_key(previous: str, inputs: dict[str, Any]) -> str:
    return digest([previous, inputs])


def data_file(project: Project, config: Config) -> Path:
    return _existing(project, config.data.path, "data.path")


def find_test_file(project: Project, config: Config) -> Path | None:
    return _existing(project, config.split.path, "split.path") if config.split.path else None


def _existing(project: Project, name: str, setting: str) -> Path:
    path = project.root / name
    if not path.exists():
        pull = path.with_name(f"{path.name}.dvc").exists()
        fix = "Fetch it with `dvc pull`." if pull else f"Put it there, or correct {setting}."
        raise UserError(f"The data file {name} does not exist. {fix}")
    return path


def data_hash(project: Project, config: Config) -> str:
    return file_hash(data_file(project, config))


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's files."""
    if path.is_dir():
        from knnlab.data.read.input_file import table_files

        parts = [(file.relative_to(path).as_posix(), file_hash(file)) for file in table_files(path)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    status = path.stat()
    return _file_hash(path, status.st_size, status.st_ctime_ns)


@cache
def _file_hash(path: Path, _size: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _library_versions() -> list[str]:
    from importlib.metadata import version

    return [version(name) for name in _LIBRARIES]


@cache
def _versions_behind(module: str) -> list[str]:
    from importlib.metadata import packages_distributions, version

    return sorted({version(name) for name in packages_distributions().get(module, ())})
