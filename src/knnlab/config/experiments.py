"""Experiments: the files in conf/experiment/ and the sections of params.yaml, which look alike."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError

from knnlab.config.yaml_files import from_yaml
from knnlab.errors import UserError, suggest
from knnlab.evaluation.objectives import OBJECTIVES, USUAL
from knnlab.project import Project

GROUPS = ("data", "features", "split", "scaler", "model")
Layer = dict[str, Any]

# Several options declare these keys, but a value only makes sense for the option it was set for.
TIED_TO_OPTION = {"_target_", "params", "inputs"}
# Keys that mean something else for one option, and so never carry over to or from it.
_NOT_SHARED = {"nca": {"k"}}
# Every model takes this, whether or not its file in conf/ says so.
_OF_EVERY_OPTION = {"class_weight"}
# The settings that need classes, each with the value that turns it off.
_FOR_CLASSES = {
    "decision.costs": None,
    "decision.threshold": None,
    "data.positive": None,
    "data.min_class_rows": 1,
    "data.drop_rare_before_split": False,
    "split.by_class": False,
    "model.class_weight": None,
    "model.reduce": "none",
}


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        content = from_yaml(path)
    except YAMLError as error:
        raise UserError(f"{path.name} is not valid YAML: {error}") from None
    return _as_mapping(content, path.name)


def _as_mapping(value: Any, where: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UserError(f"{where} must hold `key: value` pairs, not {value!r}.")
    return value or {}


def pipeline_sections(project: Project) -> dict[str, Layer]:
    """The experiments that `dvc repro` runs."""
    params = read_mapping(project.params)
    if unknown := [key for key in params if key != "experiments"]:
        raise UserError(
            f"params.yaml has an unknown key, {unknown[0]!r}. Settings go under experiments.NAME."
        )
    sections = _as_mapping(params.get("experiments"), "experiments in params.yaml")
    for name in sections:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
            raise UserError(
                f"{name!r} in params.yaml cannot name an experiment: use letters, digits, _ and -."
            )
    return {name: _as_mapping(body, f"experiments.{name}") for name, body in sections.items()}


class Experiments:
    def __init__(self, project: Project, sections: dict[str, Layer] | None = None) -> None:
        self._files = {path.stem: path for path in (project.conf / "experiment").glob("*.yaml")}
        self._read: dict[str, Layer] = {}  # A sweep asks for a file twice in each trial.
        self._sections = pipeline_sections(project) if sections is None else sections

    @property
    def names(self) -> list[str]:
        """Every experiment; the first is the default."""
        return list(dict.fromkeys([*self._sections, *sorted(self._files)]))

    def layers(self, name: str) -> list[Layer]:
        """The experiment's file in conf/, then its section of params.yaml, which overrides it."""
        if name not in self.names:
            raise UserError(f"There is no experiment {name!r}. {suggest(name, self.names)}")
        layers = self._own_layers(name)
        lenders = [layer.pop("file_from") for layer in layers if "file_from" in layer]
        if lenders:
            data = layers[0].setdefault("data", {})
            data.update(self._file_of(lenders[-1]) | data)
        return layers

    def _own_layers(self, name: str) -> list[Layer]:
        if name in self._files and name not in self._read:
            self._read[name] = read_mapping(self._files[name])
        layers = [self._read[name]] if name in self._files else []
        layers = deepcopy([*layers, self._sections.get(name, {})])
        for layer in layers:
            for group in layer.keys() & GROUPS:
                if isinstance(layer[group], str):
                    layer[group] = {"name": layer[group]}
                layer[group] = _as_mapping(layer[group], f"{group} of experiment {name}")
        return layers

    def _file_of(self, name: str) -> Layer:
        if name not in self.names:
            raise UserError(f"file_from names no experiment. {suggest(name, self.names)}")
        file: Layer = {}
        for layer in self._own_layers(name):
            data = layer.get("data", {})
            merge(file, {key: data[key] for key in ("path", "format") if key in data})
        return file


def picked_options(layers: list[Layer]) -> dict[str, str]:
    """The option that the layers name for each group. A later layer overrides an earlier one."""
    return {
        group: str(layer[group]["name"])
        for layer in layers
        for group in GROUPS
        if "name" in layer.get(group, {})
    }


def apply_layers(
    values: dict[str, Any], layers: list[Layer], defaults: dict[str, str], picks: dict[str, str]
) -> None:
    """Merge the layers into `values`, which hold the picked options' own files.

    Values written for another option of a group are dropped, unless the picked one declares them.
    """
    declared = {group: set(values[group]) | _OF_EVERY_OPTION for group in GROUPS}
    for depth, layer in enumerate(layers):
        written_for = defaults | picked_options(layers[: depth + 1])
        switch_task(values, layer.get("task"))
        merge(values, {key: value for key, value in layer.items() if key not in GROUPS})
        for group in layer.keys() & GROUPS:
            keys = layer[group].keys() - {"name"}
            if written_for[group] != picks[group]:
                keys &= declared[group] - TIED_TO_OPTION
                for option in (written_for[group], picks[group]):
                    keys -= _NOT_SHARED.get(option, set())
            merge(values[group], {k: v for k, v in layer[group].items() if k in keys})


def switch_task(values: dict[str, Any], task: Any) -> None:
    """Turn off the settings in `values` that only suit another task than this new one."""
    if str(task) not in USUAL or task == values.get("task", "classification"):
        return
    objective = OBJECTIVES.get(str(values.get("objective")))
    if objective is None or objective.task != task:
        values["objective"] = None
    if task == "regression":
        for setting, off in _FOR_CLASSES.items():
            section, key = setting.split(".")
            if isinstance(values.get(section), dict) and key in values[section]:
                values[section][key] = off
        if isinstance(model := values.get("model"), dict) and isinstance(model.get("params"), dict):
            model["params"].pop("class_weight", None)


def merge(target: dict[str, Any], source: dict[str, Any]) -> None:
    for key, value in source.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            merge(target[key], value)
        else:
            target[key] = deepcopy(value)


def link_data_path(project: Project, experiment: str, data_file: Path) -> None:
    """Make an interpolated data.path, as it is written, a link to the file that it resolves to.

    DVC takes the text in params.yaml for the name of the file that `prepare` depends on.
    """
    data = pipeline_sections(project).get(experiment, {}).get("data")
    written = str(data.get("path")) if isinstance(data, dict) else ""
    link = project.root / written
    if "${" not in written or (link.exists() and not link.is_symlink()):
        return
    if not link.parent.resolve().is_relative_to(project.root.resolve()):
        raise UserError(
            f"DVC cannot watch data.path {written}. Let the interpolation give the whole folder, "
            "as in ${oc.env:FOLDER}/train.csv."
        )
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(data_file)
