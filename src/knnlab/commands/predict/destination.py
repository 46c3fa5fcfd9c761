"""Keeps `knnlab predict -o` from writing over a project's data, settings, code or records."""

from pathlib import Path

from knnlab.config.experiments import Experiments, read_mapping
from knnlab.data.output import location
from knnlab.errors import UserError
from knnlab.project import Project

_OWN = (
    *("data/raw", "data/samples", "data/stages", "conf", "src", "tests", "mlartifacts"),
    *(".git", ".github", ".dvc", ".venv", ".gitignore", ".dvcignore", ".env", "mlflow.db*"),
    *("params.yaml", "dvc.yaml", "dvc.lock", "pyproject.toml", "constraints.txt", "uv.lock"),
    *("Makefile", "README.md", "results/*/*.json"),
)


def protect_project(output: Path, project: Project) -> None:
    if any(path.resolve() in output.resolve().parents for path in _data_files(project)):
        raise UserError(f"{output} lies in a folder of training data. Give -o another place.")
    if not output.exists():
        return
    if any(path.exists() and output.samefile(path) for path in _data_files(project)):
        raise UserError(f"{output} holds an experiment's training data. Give -o another name.")
    own = [path for pattern in _OWN for path in project.root.glob(pattern)]
    places = [*map(location, own), *map(Path.resolve, own)]
    if output.suffix == ".dvc" or any(map(location(output).is_relative_to, places)):
        raise UserError(f"{output} is one of the project's own files. Give -o another name.")


def _data_files(project: Project) -> list[Path]:
    experiments = Experiments(project)
    layers = (layer for name in experiments.names for layer in experiments.layers(name))
    settings = [layer.get(group, {}) for layer in layers for group in ("data", "split")]
    settings += map(read_mapping, (project.conf / "data").glob("*.yaml"))
    return [project.root / str(data["path"]) for data in settings if "path" in data]
