"""Flattens a config into parameters that are named like the overrides that set them."""

import json
import re
from typing import Any

from knnlab.config.experiments import GROUPS
from knnlab.config.references import logged_values
from knnlab.config.schema import Config

# Mappings keyed by the user's column names stay whole: a column's name may not be a legal key.
_WHOLE = ("data.columns", "data.window", "scaler.weights")
_WITHOUT_EFFECT = ("note", "threads", "trusted_types", "cache", "tracking")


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
        if value is not None or not key.startswith(("data.format.", "data.positive", "decision."))
    }
