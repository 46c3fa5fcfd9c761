"""The new project's one experiment: its settings, the reason for each, and its YAML."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap

from knnlab.config.experiments import GROUPS
from knnlab.config.overrides import escaped, key_path
from knnlab.config.yaml_files import to_yaml

EXPERIMENT = "main"
_ORDER = ("task", "objective", "decision", *GROUPS)
_HEADING = """\
# One section per experiment that `dvc repro` runs. To add one, copy a section under a new name.
# `name` picks a file of that group in conf/, which lists the group's other settings.
"""
_COLUMNS_HELP = "number, category, time, text, vector, or identifier to leave a column out"
_COMMENT_COLUMN = 40


class Choice(NamedTuple):
    """A setting's value, and the reason that params.yaml gives for it in a comment."""

    value: Any
    reason: str = ""


def column_choice(name: str, reason: str = "") -> Choice:
    """Name a column as a setting's value.

    `auto` and `???` would be read as keywords, so they get a space, which matching names ignores.
    """
    return Choice(f"{name} " if name in ("auto", "???") else name, reason)


@dataclass(frozen=True)
class ExperimentSection:
    columns: dict[str, Choice]
    settings: Mapping[str, Choice]  # by the key that overrides them, such as `split.name`

    def files(self) -> dict[str, bytes]:
        """params.yaml, and a file in conf/ for any text that cannot stay there."""
        # `dvc exp run -S` rewrites params.yaml without the backslash that keeps ${ as text.
        apart = {
            key: choice
            for key, choice in self.settings.items()
            if key.startswith("data.") and "${" in str(choice.value)
        }
        kept = {key: choice for key, choice in self.settings.items() if key not in apart}
        files = {}
        if apart:
            path = f"conf/data/{EXPERIMENT}.yaml"
            kept["data.name"] = Choice(EXPERIMENT, f"{path} sets {', '.join(apart)}")
            files[path] = "defaults:\n  - table\n  - _self_\n\n" + to_yaml(_nested(apart)["data"])
        section = _nested(kept)
        if self.columns:
            _put(section["data"], "columns", Choice(CommentedMap(), _COLUMNS_HELP))
            for name, choice in self.columns.items():
                _put(section["data"]["columns"], name, choice)
        files["params.yaml"] = _HEADING + to_yaml({"experiments": {EXPERIMENT: section}})
        return {path: text.encode() for path, text in files.items()}


def _nested(settings: Mapping[str, Choice]) -> CommentedMap:
    def place(key: str) -> int:
        return _ORDER.index(head) if (head := key.split(".")[0]) in _ORDER else -1

    root = CommentedMap()
    for key in sorted(settings, key=place):
        *parents, last = key_path(key)
        node = root
        for parent in parents:
            node = node.setdefault(parent, CommentedMap())
        _put(node, last, settings[key])
    return root


def _put(node: CommentedMap, key: str, choice: Choice) -> None:
    value = choice.value
    node[key] = value if isinstance(value, CommentedMap) else escaped(value)
    if choice.reason:
        node.yaml_add_eol_comment(choice.reason, key, column=_COMMENT_COLUMN)
