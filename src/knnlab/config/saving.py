"""Writes a chosen config into params.yaml, keeping the file's comments and layout."""

import os
import shutil
from collections.abc import Collection
from typing import Any

from knnlab.config.compose import ProjectLoader
from knnlab.config.experiments import GROUPS, TIED_TO_OPTION, Experiments, pipeline_sections
from knnlab.config.logged_config import flatten
from knnlab.config.overrides import escaped, quote
from knnlab.config.schema import Config
from knnlab.config.yaml_files import from_yaml, read_document, to_yaml
from knnlab.errors import UserError
from knnlab.project import Project


def save_config(project: Project, config: Config, always: Collection[str]) -> dict[str, Any]:
    """Make the experiment's section compose to `config`, and return the settings written.

    The keys in `always` are written even where conf/ already gives them that value.
    """
    document = read_document(project.params)
    if not document.get("experiments"):
        document["experiments"] = {}
    section = _mapping(document["experiments"], config.experiment)
    wanted, written = flatten(config), {}

    def current() -> tuple[str, dict[str, Any]]:
        text = to_yaml(document)
        return text, from_yaml(text)["experiments"]

    def composed() -> dict[str, Any]:
        loader = ProjectLoader(project)
        loader.experiments = Experiments(project, current()[1])
        return flatten(loader.config([f"experiment={quote(config.experiment)}"]))

    # DVC reads the data file's name from the section itself.
    if "path" not in _mapping(section, "data"):
        section["data"]["path"] = written["data.path"] = config.data.path
    before = composed()
    for group in GROUPS:
        if before[group] != wanted[group] or group in always:
            _pick(_mapping(section, group), config.as_dict()[group], before[group])
            written[group] = wanted[group]
    before = composed()
    for key, value in wanted.items():
        if key not in GROUPS and (before.get(key, ...) != value or key in always):
            *parents, last = key.split(".")
            holder = section
            for parent in parents:
                holder = _mapping(holder, parent)
            holder[last], written[key] = escaped(value), value

    text, sections = current()
    others = {n: s for n, s in pipeline_sections(project).items() if n != config.experiment}
    if composed() != wanted or any((sections[name] or {}) != body for name, body in others.items()):
        raise UserError(
            f"params.yaml is unchanged: experiments.{config.experiment} shares or inherits values "
            "in a way that these cannot replace. Set them by hand: "
            + " ".join(f"{key}={value}" for key, value in written.items())
        )
    _replace(project, text)
    return written


def _mapping(holder: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(holder.get(key), dict):
        holder[key] = {"name": holder[key]} if isinstance(holder.get(key), str) else {}
    return holder[key]


def _pick(group: dict[str, Any], option: dict[str, Any], previous: str) -> None:
    """Name the option in a section's group, and drop the keys that were another option's."""
    kept = option.keys() - (TIED_TO_OPTION if option["name"] != previous else set())
    group["name"] = option["name"]
    for key in [key for key in group if key not in kept]:
        del group[key]


def _replace(project: Project, text: str) -> None:
    """Swap the file in one step, so that no interruption can damage it."""
    params = project.params.resolve()
    draft = params.with_name(f".{params.name}.new")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(params, draft)
        draft.replace(params)
    finally:
        draft.unlink(missing_ok=True)
