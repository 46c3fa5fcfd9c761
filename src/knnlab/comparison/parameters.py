"""A run's parameters: which of them differ among runs, and how they are named and ordered."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

Settings = Mapping[str, str]
_FIRST = ("model", "model.k", "scaler", "model.weights", "model.metric")
_ANY_CLASS = "sklearn"  # the one model whose name does not say which class it runs
# A run of an older release lacks the newer keys, and ran as if they had these values.
_UNSET = {"null", "false", "classification", "encoded"}
_BY_COLUMN = ("data.columns", "data.window", "scaler.weights")
_LONG_LIST = 60  # characters
_CUT = re.compile(r"… \[cut from .*\]$")  # how a value ends that was too long to log


def parsed(value: str) -> Any:
    """A logged list or mapping as such. One that was cut short for MLflow stays text."""
    with suppress(ValueError):
        return json.loads(value)
    return value


def itemised(params: Settings) -> Settings:
    """Give each column of a mapping its own key, so that a table can show only those that differ.

    >>> itemised({"data.columns": '{"age": "number"}', "data.window": "null"})
    {'data.columns.age': 'number', 'data.window': 'null'}
    """
    settings: dict[str, str] = {}
    for key, value in params.items():
        if key in _BY_COLUMN and isinstance(mapping := parsed(value), dict):
            settings |= {f"{key}.{name}": str(inner) for name, inner in mapping.items()}
        else:
            cut = _CUT.search(value)
            settings[key] = cut[0] if cut else value
    return settings


def differing(settings: Sequence[Settings]) -> list[str]:
    """The keys whose values differ, without those that only some models or scalers have at all.

    >>> differing([{"model": "knn", "model.k": "3"}, {"model": "svm", "model.params.C": "1"}])
    ['model']
    """
    values: dict[str, set[str]] = defaultdict(set)
    options: dict[str, set[str | None]] = defaultdict(set)  # the models (say) that have a key
    for one in settings:
        for key, value in one.items():
            values[key].add(value)
            options[key].add(one.get(_group(key)))
    keys = [
        key
        for key in values
        if len(values[key]) > 1
        or (
            (".params." in key or not values[key] <= _UNSET)
            and any(key not in one and one.get(_group(key)) in options[key] for one in settings)
        )
    ]
    return sorted(keys, key=lambda key: (_FIRST.index(key) if key in _FIRST else len(_FIRST), key))


def distinguishing(settings: Sequence[Settings]) -> list[dict[str, str]]:
    """Each run's differing settings, without those that its model's or scaler's name implies.

    >>> distinguishing([{"model": n, "model._target_": n.title()} for n in ("ridge", "svm")])
    [{'model': 'ridge'}, {'model': 'svm'}]
    """
    varying = {
        (group, option): differing([one for one in settings if one.get(group) == option])
        for group in ("model", "scaler")
        for option in {one.get(group) for one in settings}
    }

    def is_shown(key: str, one: Settings) -> bool:
        group, option = _group(key), one.get(_group(key))
        if group not in ("model", "scaler") or key in _FIRST:
            return True
        return key in varying[group, option] or (key.endswith("._target_") and option == _ANY_CLASS)

    keys = differing(settings)
    lines = [{k: one[k] for k in keys if k in one and is_shown(k, one)} for one in settings]
    for key in keys:
        _elide_shared_items([line for line in lines if key in line], key)
    return lines


def _elide_shared_items(lines: Sequence[dict[str, str]], key: str) -> None:
    """Where the key holds long lists, write … for the items that all of them have."""
    lists = [(line, parsed(line[key])) for line in lines if line[key].startswith('["')]
    if len(lists) < 2 or max(len(line[key]) for line, _ in lists) <= _LONG_LIST:
        return
    if shared := set.intersection(*(set(map(str, items)) for _, items in lists)):
        for line, items in lists:
            own = [str(item) for item in items if str(item) not in shared]
            line[key] = f"[{', '.join(['…', *own])}]"


def model_choices(settings: Settings) -> Settings:
    """The settings that make the model, as opposed to those of its rows and its score."""
    groups = ("features", "scaler", "model", "decision", "data.columns")
    return {key: value for key, value in itemised(settings).items() if key.startswith(groups)}


def naming_keys(settings: Settings) -> list[str]:
    """The settings to name a model by where none differ. Only a plain kNN depends on a scaler."""
    return ["model.k", "scaler"] if "model.metric" in settings else ["model.k"]


def _group(key: str) -> str:
    return key.partition(".")[0]


def short_name(key: str) -> str:
    return key.removeprefix("model.")


def describe(settings: Settings, keys: Sequence[str]) -> str:
    """Such as `k=4 scaler=minmax`."""
    return " ".join(f"{short_name(key)}={settings[key]}" for key in keys if key in settings)


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts k=9 before k=10."""
    parts = re.split(r"([0-9]+)", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
