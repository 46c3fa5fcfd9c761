"""What a result depends on: the data's content, the settings and the code, stage by stage."""

import ast
import hashlib
import json
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from knnlab.config.project import Project
from knnlab.config.schema import Config, LearnedScaler, NeighborModel, SklearnModel
from knnlab.data.read.source import table_files
from knnlab.errors import UserError

STAGES = ("prepare", "featurize", "split", "train", "evaluate")
StageInputs = dict[str, dict[str, Any]]

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = {
    "prepare": ("numpy", "pandas", "pyarrow"),
    "train": ("numba", "scikit-learn", "scipy"),
}
# Runners import every stage, so their imports are not followed; _HELPERS lists the rest of them.
_RUNNERS = (
    "runner/pipeline.py",
    "runner/trial.py",
    "runner/steps.py",
    "runner/artifacts.py",
    "report/describe.py",
)
_HELPERS = {
    "featurize": ("report/plots.py",),
    "train": ("runner/searches.py", "model/examples.py", "model/files.py"),
}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def stage_inputs(project: Project, config: Config) -> StageInputs:
    """The settings and the code hash of each stage. A change reruns it and those after it."""
    values = config.as_dict()
    data, features = values["data"], values["features"]
    del data["path"]
    if data["columns"]:
        data["columns"] = [list(pair) for pair in data["columns"].items()]  # their order counts
    fitting = {key: features.pop(key) for key in ("missing_numbers", "missing_categories")}
    if not config.data.drop_rare_before_split:
        fitting["min_class_rows"] = data.pop("min_class_rows")
    if isinstance(config.scaler, LearnedScaler):
        fitting["objective"] = config.objective
    settings: StageInputs = {
        "prepare": {"data": data},
        "featurize": {"features": features, "map": data.pop("map"), "src": _own_code(project)},
        "split": {"split": values["split"]},
        "train": {"scaler": values["scaler"], "model": values["model"], **fitting},
        "evaluate": {"objective": config.objective},
    }
    if isinstance(config.model, SklearnModel) and not config.model.target.startswith("sklearn."):
        settings["train"]["library"] = _versions_behind(config.model.target.split(".")[0])
    return {
        stage: {**own, "digest": _exact(own, config), "code": _stage_code(stage)}
        for stage, own in settings.items()
    }


def _exact(settings: dict[str, Any], config: Config) -> str:
    """DVC takes 1, 1.0 and true for the same value; their digests differ.

    A neighbour model stays out: the schema fixes its types, and its trials share searches.
    """
    typed = isinstance(config.model, NeighborModel)
    return digest(settings | {"model": None} if typed else settings)


def stage_keys(inputs: StageInputs, data_hash: str) -> dict[str, str]:
    """A key per stage that covers all before it. The last is the result's fingerprint."""
    keys, previous = {}, data_hash
    for stage in STAGES:
        keys[stage] = previous = next_key(previous, inputs[stage])
    return keys


def code_hash(project: Project, config: Config) -> str:
    """The code's part of the fingerprint."""
    stages = stage_inputs(project, config).values()
    return digest([[stage.get(key) for key in ("code", "src", "library")] for stage in stages])[:16]


def next_key(previous: str, inputs: dict[str, Any]) -> str:
    return digest([previous, inputs])


def data_file(project: Project, config: Config) -> Path:
    path = project.root / config.data.path
    if not path.exists():
        pull = path.with_name(f"{path.name}.dvc").exists()
        fix = "Fetch it with `dvc pull`." if pull else "Put it there, or correct data.path."
        raise UserError(f"The data file {config.data.path} does not exist. {fix}")
    return path


def data_hash(project: Project, config: Config) -> str:
    return file_hash(data_file(project, config))


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's files."""
    if path.is_dir():
        parts = [(file.relative_to(path).as_posix(), file_hash(file)) for file in table_files(path)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    status = path.stat()
    return _file_hash(path, status.st_size, status.st_ctime_ns)


@cache
def _file_hash(path: Path, _size: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _stage_code(stage: str) -> str:
    files = {_PACKAGE / runner for runner in _RUNNERS}
    pending = [_PACKAGE / name for name in (f"stages/{stage}.py", *_HELPERS.get(stage, ()))]
    while pending:
        if (file := pending.pop()) not in files:
            files.add(file)
            pending += _imported_files(file)
    libraries = [version(name) for name in _LIBRARIES.get(stage, ())]
    return digest([_content(sorted(files), _PACKAGE), libraries])


@cache
def _imported_files(file: Path) -> list[Path]:
    """The knnlab modules that a module imports, inside functions too."""
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    inside = [name.split(".")[1:] for name in names if name.startswith("knnlab.")]
    files = [_PACKAGE.joinpath(*parts).with_suffix(".py") for parts in inside]
    return [file for file in files if file.is_file()]


def _own_code(project: Project) -> str:
    files = [
        file
        for entry in project.src.glob("[!.]*")
        if entry.name not in ("knnlab", "hydra_plugins") and entry.suffix != ".egg-info"
        for file in (entry, *entry.rglob("[!.]*"))
        if file.is_file() and "__pycache__" not in file.parts
    ]
    return digest(_content(sorted(files), project.src))


def _content(files: list[Path], base: Path) -> list[tuple[str, str]]:
    return [
        (file.relative_to(base).as_posix(), hashlib.sha256(file.read_bytes()).hexdigest())
        for file in files
    ]


@cache
def _versions_behind(module: str) -> list[str]:
    return sorted({version(name) for name in packages_distributions().get(module, ())})
