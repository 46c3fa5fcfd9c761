"""Names a run by what its model uses, such as `k=4 minmax head metric=cosine`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from knnlab.config.identity import digest
from knnlab.config.logged_config import as_params
from knnlab.config.schema import Config
from knnlab.config.yaml_files import from_yaml
from knnlab.features.scalers import Quantile, Transformer
from knnlab.project import TEMPLATE

# Settings that a name starts with, or that `_decision` words.
_WORDED = ("model", "model.k", "scaler", "split", "decision", "model.class_weight")
_ESTIMATORS = ("model._target_", "scaler._target_")
# A new project sets these, so spelling them out would lengthen every one of its names.
_NEVER_SPELT = ("data.columns", "features.custom")
_LONGEST_VALUE = 30


def run_name(config: Config, overrides: Sequence[str] = ()) -> str:
    """The model, k, scaler and split, then the settings that are not as shipped, and `overrides`.

    Settings with long values are left to `settings_mark`.
    """
    model, params = config.model, as_params(config)
    words = [] if model.vote_only else [_option(params, "model")]
    if model.vote:
        words.append(f"k={model.vote.k}")
    if uses_scaler(config):
        words.append(_option(params, "scaler"))
    # Not every key is a parameter: scaler.weights.x is part of one, and model.params holds several.
    given = {key.lstrip("+~"): value for key, _, value in (o.partition("=") for o in overrides)}
    named = {key: text for key, text in _unusual(config, params).items() if _is_spelt(key, text)}
    named |= {key.removesuffix(".name"): value for key, value in given.items()}
    extras = [
        f"{key.removeprefix('model.')}={params.get(key, value)}"
        for key, value in named.items()
        if key not in _WORDED and not key.startswith("decision.")
    ]
    return " ".join([*words, config.split.name, *extras, *_decision(config)])


def settings_mark(config: Config) -> str:
    """A short hash, such as ` #3f9c`, of the features and settings that `run_name` leaves out."""
    unusual = _unusual(config, as_params(config))
    rest = {key: text for key, text in unusual.items() if not _is_spelt(key, text)}
    return f" #{digest([rest, config.data.other_columns])[:4]}" if rest else ""


def uses_scaler(config: Config) -> bool:
    """Whether another scaler could change the model's answers."""
    inputs, scaler = getattr(config.model, "inputs", "encoded"), config.scaler
    if config.model.name == "majority":
        return False
    if inputs == "standardised":  # which undoes a scaler that only shifts and stretches columns
        return isinstance(scaler, Quantile) or not scaler.plain
    return inputs != "raw" or isinstance(scaler, Transformer)


def _option(params: Mapping[str, str], group: str) -> str:
    """The name of the group's option or, for `sklearn`, of the class that it runs."""
    if params[group] == "sklearn":
        return params[f"{group}._target_"].rpartition(".")[2]
    return params[group]


def _decision(config: Config) -> Iterator[str]:
    if config.model.class_weight:
        yield config.model.class_weight
    if costs := config.decision.pair:
        yield "costs={:g}:{:g}".format(*costs)
    if config.decision.threshold is not None:
        yield f"threshold={config.decision.threshold}"


def _is_spelt(key: str, text: str) -> bool:
    return key not in _NEVER_SPELT and len(text) <= _LONGEST_VALUE


def _unusual(config: Config, params: Mapping[str, str]) -> dict[str, str]:
    """The parameters of the model and its features that differ from knnlab's own conf/ files."""
    keys = ["data.columns"] if config.data.columns else []
    for group in ("model", "scaler", "features"):
        section = getattr(config, group)
        shipped = _shipped(group, section.name)
        values = section.model_dump(mode="json", include=shipped.keys())
        values |= section.model_dump(mode="json", exclude_defaults=True)
        if group != "scaler" or uses_scaler(config):
            keys += _differing(group, values, shipped, params)
    if config.features.name != "plain":
        keys.append("features")
    return {key: params[key] for key in keys if key not in _ESTIMATORS}


def _differing(
    prefix: str, values: Mapping[str, Any], usual: Mapping[str, Any], params: Mapping[str, str]
) -> Iterator[str]:
    for name, value in values.items():
        key = f"{prefix}.{name}"
        if key in params and (name not in usual or value != usual[name]):
            yield key
        elif isinstance(value, dict):
            yield from _differing(key, value, usual.get(name) or {}, params)


@cache
def _shipped(group: str, option: str) -> dict[str, Any]:
    file = TEMPLATE / "conf" / group / f"{option}.yaml"
    return from_yaml(file) if file.is_file() else {}
