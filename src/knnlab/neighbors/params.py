"""Checks of the estimators' parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} cannot be {value!r}. Choose from: {', '.join(choices)}.")


def check_number(name: str, value: Any, least: float = -math.inf, *, whole: bool = False) -> None:
    kind: Any = Integral if whole else Real
    if not (isinstance(value, kind) and value >= least):
        bound = f" of at least {least}" if least > -math.inf else ""
        raise ValueError(f"{name} must be a {'whole ' * whole}number{bound}, got {value!r}.")
