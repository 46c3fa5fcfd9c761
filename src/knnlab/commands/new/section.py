"""The new project's one experiment: its settings, the reason for each, and its YAML."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from io import StringIO
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from knnlab.config.experiments import GROUPS
from knnlab.config.overrides import uninterpolated

EXPERIMENT = "main"
_ORDER = ("objective", *GROUPS)
_HEADING = """\
# One section per experiment that `dvc repro` runs. To add one, copy a section under a new name.
# `name` picks a file of that group in conf/, which lists the group's other settings.
"""
_COLUMNS_HELP = "number, category, time, or identifier to leave a column out"
_COMMENT_COLUMN = 40
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[^\W\d]([\w ./-]*\w)?")


class Choice(NamedTuple):
    value: Any
    reason: str = ""


@dataclass(frozen=True)
class ExperimentSection:
    columns: Mapping[str, Choice]
    settings: Mapping[str, Choice]
    """By the key that overrides them, such as `split.name`."""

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
            files[path] = "defaults:\n  - table\n  - _self_\n\n" + _dump(_nested(apart)["data"])
        section = _nested(kept)
        if self.columns:
            _put(section["data"], "columns", Choice(CommentedMap(), _COLUMNS_HELP))
            for name, choice in self.columns.items():
                _put(section["data"]["columns"], name, choice)
        files["params.yaml"] = _HEADING + _dump({"experiments": {EXPERIMENT: section}})
        return {path: text.encode() for path, text in files.items()}


def _nested(settings: Mapping[str, Choice]) -> CommentedMap:
    def place(key: str) -> int:
        return _ORDER.index(head) if (head := key.split(".")[0]) in _ORDER else -1

    root = CommentedMap()
    for key in sorted(settings, key=place):
        *parents, last = key.split(".")
        node = root
        for parent in parents:
            node = node.setdefault(parent, CommentedMap())
        _put(node, last, settings[key])
    return root


def _put(node: CommentedMap, key: str, choice: Choice) -> None:
    value = choice.value
    node[_quoted(key)] = value if isinstance(value, CommentedMap) else _literal(value)
    if choice.reason:
        node.yaml_add_eol_comment(choice.reason, key, column=_COMMENT_COLUMN)


def _literal(value: Any) -> Any:
    """Keep OmegaConf from reading text as an interpolation."""
    if isinstance(value, str):
        return _quoted(uninterpolated(value))
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value


def _quoted(text: str) -> str:
    """Quote what any version of YAML could take for something other than text."""
    return text if _PLAIN.fullmatch(text) else DoubleQuotedScalarString(text)


class _Representer(RoundTripRepresenter):
    """Writes None as `null`, not as a blank."""


_Representer.add_representer(type(None), SafeRepresenter.represent_none)


def _dump(content: Any) -> str:
    yaml, stream = YAML(), StringIO()
    yaml.Representer = _Representer
    yaml.width = 2**20
    yaml.indent(sequence=4, offset=2)
    yaml.dump(content, stream)
    return stream.getvalue()
