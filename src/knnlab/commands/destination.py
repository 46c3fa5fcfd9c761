"""Keeps a command's `-o` from writing over its input or over a project's own files."""

from pathlib import Path

from knnlab.config.experiments import Experiments, read_mapping
from knnlab.data.output import check_destination, location
from knnlab.errors import UserError
from knnlab.project import Project

# The files of a project that -o must not write over.
_OWN = (
    *("data/raw", "data/samples", "data/stages", "conf", "src", "tests", "mlartifacts"),
    *(".git", ".github", ".dvc", ".venv", ".gitignore", ".dvcignore", ".env", "mlflow.db*"),
    *("params.yaml", "dvc.yaml", "dvc.lock", "pyproject.toml", "constraints.txt", "uv.lock"),
    *("Makefile", "README.md", "results/*/*.json"),
)


def protect_files(output: Path, rows: object, project: Project | None) -> None:
    """Refuse an output that would harm the file `rows`, this project, or the one it lies in."""
    check_destination(output)
    if isinstance(rows, Path) and output.exists() and output.samefile(rows):
        raise UserError(f"{output} is the file being read. Give -o another name.")
    if isinstance(rows, Path) and rows.resolve() in location(output).parents:
        raise UserError(f"{output} lies in the folder being read. Give -o another place.")
    for owner in filter(None, {project, Project.around(output.parent.resolve())}):
        _protect_project(output, owner)


def _protect_project(output: Path, project: Project) -> None:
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
