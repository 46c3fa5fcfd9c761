"""Reads and writes configs as YAML 1.2, DVC's version.

Hydra and PyYAML read 1.1, where `no` is false and `08` is text. So text that is written here is
quoted unless it is plainly a word, and the file means the same to every reader.
"""

import re
from io import StringIO
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

_WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[^\W\d]([\w ./-]*\w)?")


class _Representer(RoundTripRepresenter):
    def represent_str(self, text: str) -> ScalarNode:
        style = None if _WORD.fullmatch(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_float(self, number: float) -> ScalarNode:
        node = super().represent_float(number)
        node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)  # 1e-05 is text in YAML 1.1
        return node


_Representer.add_representer(str, _Representer.represent_str)
_Representer.add_representer(float, _Representer.represent_float)
_Representer.add_representer(type(None), SafeRepresenter.represent_none)  # `null`, not a blank


def to_yaml(content: Any) -> str:
    """Write plain values, or a document from `read_document` with its comments."""
    writer, stream = YAML(), StringIO()
    writer.Representer, writer.width = _Representer, 2**20
    writer.indent(sequence=4, offset=2)
    writer.dump(content, stream)
    return stream.getvalue()


def from_yaml(text: str | bytes | Path) -> Any:
    return YAML(typ="safe").load(text)


def read_document(path: Path) -> Any:
    """Read a file for editing, with its comments and quotes."""
    reader = YAML()
    reader.preserve_quotes = True
    return reader.load(path)


def from_written_yaml(content: bytes) -> dict[str, Any]:
    """Read a config that knnlab wrote: as YAML 1.1, which format 1 used and `to_yaml` suits too."""
    return yaml.load(content, yaml.CSafeLoader)
