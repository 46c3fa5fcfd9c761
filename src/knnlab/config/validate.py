"""Turns composed values into a `Config`, or into one message per mistake."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from knnlab.config.logged_config import REFERENCES, resolved, with_references
from knnlab.config.schema import Config
from knnlab.errors import UserError, suggest
from knnlab.settings import Option

_GROUPS_WITH_KINDS = ("scaler", "model")


def validate(values: Mapping[str, Any]) -> Config:
    """Check the values of a config. In a logged one, references to the environment are resolved."""
    values, written = resolved(values) if REFERENCES in values else (values, {})
    try:
        return with_references(Config.model_validate(values), written)
    except ValidationError as error:
        raise UserError("\n".join(_explain(item, values) for item in error.errors())) from None


def _explain(mistake: ErrorDetails, values: Mapping[str, Any]) -> str:
    path = [str(part) for part in mistake["loc"]]
    key = ".".join(path)
    if mistake["type"] == "extra_forbidden":
        owner = f" of {path[0]}={values[path[0]]['name']}" if path[0] in _GROUPS_WITH_KINDS else ""
        advice = _other_model(path) or suggest(path[-1], _known_keys(path, values))
        return f"{key} is not a setting{owner}. {advice}"
    if mistake["type"] == "missing":
        return f"{key} is not set. Set it in params.yaml or on the command line."
    if mistake["type"] == "value_error":
        reason = str(mistake["ctx"]["error"]).rstrip(".")
        return f"{key}: {reason}." if key else f"{reason}."
    return f"{key} cannot be {mistake['input']!r}. {mistake['msg']}."


def _other_model(path: list[str]) -> str | None:
    """Name a kind of model that has this key."""
    models: Any = Config.model_fields["model"].annotation
    for name, kind in models.table.items() if path[:-1] == ["model"] else ():
        if path[-1] in _keys_of(kind):
            return f"model={name} has it: choose that model too, or leave the setting out."
    return None


def _known_keys(path: list[str], values: Mapping[str, Any]) -> list[str]:
    """The keys that the section holding `path` accepts."""
    section: Any = Config
    for part in path[:-1]:
        section, values = section.model_fields[part].annotation, values[part]
        section = next(iter(get_args(section)), section)  # of an optional one
        section = section.class_for(values) if issubclass(section, Option) else section
    return _keys_of(section)


def _keys_of(section: Any) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]
