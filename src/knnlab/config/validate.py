"""Turns composed values into a `Config`, or into one message per mistake."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from knnlab.config.schema import Config
from knnlab.errors import UserError, suggest

_GROUPS_WITH_KINDS = ("scaler", "model")


def validate(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise UserError("\n".join(_explain(item, values) for item in error.errors())) from None


def _explain(mistake: ErrorDetails, values: Mapping[str, Any]) -> str:
    path = [str(part) for part in mistake["loc"]]
    if path[0] in _GROUPS_WITH_KINDS:
        del path[1:2]  # pydantic puts the union's tag here
    key = ".".join(path)
    if mistake["type"] == "extra_forbidden":
        owner = f" of {path[0]}={values[path[0]]['name']}" if path[0] in _GROUPS_WITH_KINDS else ""
        return f"{key} is not a setting{owner}. {suggest(path[-1], _known_keys(path, values))}"
    if mistake["type"] == "missing":
        return f"{key} is not set. Set it in params.yaml or on the command line."
    if mistake["type"] == "value_error":
        return f"{key}: {mistake['ctx']['error']}."
    return f"{key} cannot be {mistake['input']!r}. {mistake['msg']}."


def _known_keys(path: list[str], values: Mapping[str, Any]) -> list[str]:
    """The keys that the section holding `path` accepts, found in the JSON schema."""
    schema = Config.model_json_schema()

    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        return schema["$defs"][node["$ref"].rsplit("/")[-1]] if "$ref" in node else node

    section, given = schema, values
    for part in path[:-1]:
        node, given = section["properties"][part], given[part]
        options = [resolve(option) for option in node.get("oneOf", [node])]
        section = next((o for o in options if _is_named(o, given.get("name"))), options[-1])
    return list(section["properties"])


def _is_named(section: dict[str, Any], name: object) -> bool:
    names = section["properties"].get("name", {})
    return name in names.get("enum", [names.get("const")])
