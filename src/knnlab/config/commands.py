"""Writes the `knnlab run` command that repeats a logged run in the project as it is now."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from knnlab.config.compose import ProjectLoader
from knnlab.config.experiments import GROUPS
from knnlab.config.logged_config import Interpolation, logged_values
from knnlab.config.overrides import quote, uninterpolated
from knnlab.config.validate import validate
from knnlab.project import Project

Values = dict[str, Any]

# Spelt out even where params.yaml agrees, because these are what users change there next.
_ALWAYS = {"split.test_size", "split.seed", "model.k", "model.weights", "model.metric"}
_ALWAYS_PICKED = ("split", "scaler", "model")
_WITHOUT_EFFECT = ("note", "threads", "cache", "tracking")
_NO_CONSTANT = r"(?!(?i:null|true|false|inf|nan)$)"
_WORD = re.compile(rf"{_NO_CONSTANT}[A-Za-z_/][\w./-]*", re.ASCII)
_KEY = re.compile(rf"{_NO_CONSTANT}[A-Za-z_]\w*", re.ASCII)


class CommandWriter:
    def __init__(self, project: Project) -> None:
        self._loader = ProjectLoader(project)
        self._composed: dict[tuple[str, ...], Values] = {}

    def command(self, config: Values) -> str:
        """Return the command, quoted for a POSIX shell, for the values of a run's config.yaml."""
        return shlex.join(["knnlab", "run", *self.overrides(config)])

    def overrides(self, config: Values) -> list[str]:
        config = logged_values(validate(config))  # an older run lacks the newer settings
        lines = [
            f"experiment={literal(config['experiment'])}",
            f"data.path={literal(config['data']['path'])}",
        ]
        target = f"data.target={literal(config['data']['target'])}"
        usual = self._compose([*lines, target])
        if config["task"] != usual["task"]:
            lines.append(f"task={config['task']}")
        lines += [
            f"{group}={literal(config[group]['name'])}"
            for group in GROUPS
            if group in _ALWAYS_PICKED or config[group]["name"] != usual[group]["name"]
        ]
        if test_file := config["split"]["path"]:  # split=file does not compose without it
            lines.append(f"split.path={literal(test_file)}")
        wanted = {key: value for key, value in config.items() if key not in _WITHOUT_EFFECT}
        return [*lines, target, *_changes(self._compose([*lines, target]), wanted, "")]

    def _compose(self, lines: list[str]) -> Values:
        if tuple(lines) not in self._composed:
            self._composed[tuple(lines)] = logged_values(self._loader.config(lines))
        return self._composed[tuple(lines)]


def _changes(base: Values, wanted: Values, prefix: str) -> Iterator[str]:
    for name, value in wanted.items():
        key, old = prefix + name, base.get(name)
        always = key in _ALWAYS or key in _ALWAYS_PICKED
        # As text, so that the order of columns counts, and 1 is not 1.0 or true.
        if name in base and repr(old) == repr(value) and not always:
            continue
        if not isinstance(value, dict) or not isinstance(old, dict):
            yield f"{key}={literal(value)}"
        elif list(value)[: len(old)] == list(old) and all(map(_KEY.fullmatch, value)):
            yield from _changes(old, value, f"{key}.")
        else:
            if old:  # Without this, the new mapping would be merged into the old one.
                yield f"{key}=null"
            yield f"{key}={literal(value)}"


def literal(value: Any) -> str:
    """Write a value in Hydra's override grammar.

    >>> print(literal({"x": [0.5, None], "kind": "a, b"}))
    {x:[0.5,null],kind:'a, b'}
    """
    if isinstance(value, Interpolation):
        return quote(value)
    if isinstance(value, str):
        return value if _WORD.fullmatch(value) else quote(uninterpolated(value))
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    if all(map(_KEY.fullmatch, value)):
        return "{" + ",".join(f"{key}:{literal(inner)}" for key, inner in value.items()) + "}"
    # The grammar cannot quote a key, so OmegaConf reads such a mapping from JSON.
    return quote(f"${{oc.create:{quote(uninterpolated(json.dumps(value, ensure_ascii=False)))}}}")
