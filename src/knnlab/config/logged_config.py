"""A config as it is logged: as YAML, and as flat parameters named like their overrides.

What `${oc.env:NAME}` stands for stays out of logs, which get the reference as it was written.
Numbers and the names of options are logged by value, because leaderboards sort and group by them.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from pydantic import Field

from knnlab.config.experiments import GROUPS
from knnlab.config.schema import Config
from knnlab.config.yaml_files import to_yaml
from knnlab.errors import UserError

REFERENCES = "references"  # in a logged config, the list of its settings that are references
Key = tuple[str | int, ...]  # the way to a setting, through mappings and lists
_NAMES = ("experiment", "task", "objective", "name", "_target_")
# A run can be compared without its note, and a missing file is reported where it is read.
_MAY_BE_UNSET = (("note",), ("data", "path"), ("split", "path"))
# Mappings keyed by the user's column names stay whole: a column's name may not be a legal key.
_WHOLE = ("data.columns", "data.window", "scaler.weights")
_LOGGED_IF_SET = ("data.format.", "data.ids", "data.positive", "decision.")
_WITHOUT_EFFECT = ("note", "threads", "trusted_types", "share_ids", "cache", "tracking")


class Interpolation(str):
    """Text that OmegaConf is meant to resolve, unlike a value that happens to hold `${`."""


class Reference(NamedTuple):
    key: Key
    written: str
    value: Any


class _ConfigWithReferences(Config):
    references: tuple[Reference, ...] = Field(exclude=True, repr=False)


def with_references(config: Config, written: Mapping[Key, str]) -> Config:
    """Return a config that knows which of its `written` interpolations read the environment."""
    values, found = config.as_dict() if written else {}, []
    for key, text in written.items():
        with suppress(LookupError, TypeError):  # the schema may have dropped the setting
            value = _at(values, key)
            if "params" in key or (key[-1] not in _NAMES and '"' in json.dumps(value)):
                found.append(Reference(key, text, value))
    direct = [str(each.value) for each in found if "oc.env" in each.written]
    found = [each for each in found if any(text in str(each.value) for text in direct)]
    if not found:
        return config
    return _ConfigWithReferences.model_construct(**dict(config), references=tuple(found))


def interpolations(values: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    """Each setting of an unresolved config that holds an interpolation."""
    if isinstance(values, str) and "${" in values:
        yield key, values
    elif isinstance(values, dict | list):
        for name, inner in values.items() if isinstance(values, dict) else enumerate(values):
            yield from interpolations(inner, (*key, name))


def references(config: Config) -> list[Reference]:
    """List the config's references, less those whose setting has been changed since."""
    held = []
    for each in getattr(config, "references", ()):
        with suppress(LookupError, TypeError):
            if _at(config.as_dict(), each.key) == each.value:
                held.append(each)
    return held


def logged_values(config: Config) -> dict[str, Any]:
    """As `Config.as_dict`, with references in place of their values."""
    values = config.as_dict()
    for key, written, _ in references(config):
        _at(values, key[:-1])[key[-1]] = Interpolation(written)
    return values


def logged_yaml(config: Config) -> str:
    """Return the text of a run's config.yaml. `validate` resolves its references again."""
    values = json.loads(json.dumps(logged_values(config)))
    if listed := [{"key": [*key], "written": text} for key, text, _ in references(config)]:
        values[REFERENCES] = listed
    return to_yaml(values)


def logged_text(config: Config, text: str) -> str:
    """Replace, in a note or a message, any value from the environment by its reference."""
    written = {r.value: r.written for r in references(config) if r.value and type(r.value) is str}
    pattern = "|".join(map(re.escape, sorted(written, key=len, reverse=True)))
    return re.sub(pattern, lambda found: written[found[0]], text) if written else text


def file_name(config: Config) -> str:
    """The data file's name, or the reference that gives it."""
    return re.split(r"/(?![^{]*})", logged_values(config)["data"]["path"].rstrip("/"))[-1]


def resolved(logged: Mapping[str, Any]) -> tuple[dict[str, Any], dict[Key, str]]:
    """Resolve a logged config in this environment. Return its values and their references."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    from knnlab.config.overrides import escaped

    values = deepcopy(dict(logged))
    written = {tuple(each["key"]): each["written"] for each in values.pop(REFERENCES)}
    unresolved, held = escaped(values), {}
    for key, text in written.items():
        _at(unresolved, key[:-1])[key[-1]] = text
    document = OmegaConf.create(unresolved)
    for key, text in written.items():
        try:
            node = _at(document, key)
            value = OmegaConf.to_object(node) if OmegaConf.is_config(node) else node
        except OmegaConfBaseException:
            if key not in _MAY_BE_UNSET:
                name = ".".join(map(str, key))
                raise UserError(f"The run took {name} from {text}. Set that variable.") from None
            value = text
        if _at(values, key) in (text, value):  # or else the caller has replaced the setting
            _at(values, key[:-1])[key[-1]], held[key] = value, text
    return values, held


def _at(values: Any, key: Key) -> Any:
    return reduce(getitem, key, values)


def flatten(config: Config, *, logged: bool = False) -> dict[str, Any]:
    """Every setting that bears on the result; a group's own key holds the picked option."""
    flat: dict[str, Any] = {}

    def add(key: str, value: Any) -> None:
        plain_keys = isinstance(value, dict) and all(re.fullmatch(r"\w+", k) for k in value)
        if plain_keys and key not in _WHOLE:
            for name, inner in value.items():
                add(key if key in GROUPS and name == "name" else f"{key}.{name}", inner)
        else:
            flat[key] = value

    for key, value in (logged_values(config) if logged else config.as_dict()).items():
        if key not in _WITHOUT_EFFECT:
            add(key, value)
    return flat


def as_params(config: Config) -> dict[str, str]:
    """Return the MLflow parameters: text as it is, and other values as JSON.

    Unset settings of the file's format and of the decision are left out.
    """
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in flatten(config, logged=True).items()
        if value is not None or not key.startswith(_LOGGED_IF_SET)
    }
