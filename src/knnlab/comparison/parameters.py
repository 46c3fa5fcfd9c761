"""A run's parameters: which of them differ among runs, and how they are named and ordered."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

Settings = Mapping[str, str]
_FIRST = ("model", "model.k", "scaler", "model.weights", "model.metric")
_ANY_CLASS = "sklearn"  # the one model whose name does not say which class it runs
# A run of an older release lacks the newer keys, and ran as if they had these values.
_UNSET = {"null", "false", "classification", "encoded"}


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
    return [
        {key: one[key] for key in keys if key in one and is_shown(key, one)} for one in settings
    ]


def model_choices(settings: Settings) -> Settings:
    """The settings that make the model, as opposed to those of its rows and its score."""
    groups = ("features", "scaler", "model", "decision", "data.columns")
    return {key: value for key, value in settings.items() if key.startswith(groups)}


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
