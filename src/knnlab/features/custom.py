"""A project's own feature steps: functions from a table of rows to a table of new columns."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from traceback import walk_tb

import numpy as np
import pandas as pd

from knnlab.config.project import Project
from knnlab.errors import UserError

Step = Callable[[pd.DataFrame], pd.DataFrame]
_PROBED_ROWS = 5


def run_step(name: str, inputs: pd.DataFrame, project: Project | None) -> pd.DataFrame:
    return _call(name, _load(name, project), inputs)


def check_row_by_row(name: str, inputs: pd.DataFrame, project: Project) -> None:
    """Refuse a step that gives a row alone another answer than among all."""
    step = _load(name, project)
    made = _call(name, step, inputs)
    for row in np.unique(np.linspace(0, len(inputs) - 1, _PROBED_ROWS).astype(int)):
        alone = _call(name, step, _alone(inputs.iloc[[row]]))
        if not same_values(alone, made.iloc[[row]]):
            raise UserError(
                f"The feature step {name} gives data row {inputs.index[row] + 1} other values "
                "alone than among the rest, so it would learn from test rows. Compute each row "
                "from its own cells; scalers and imputation are fitted for you."
            )


def _alone(row: pd.DataFrame) -> pd.DataFrame:
    categories = row.select_dtypes("category")
    return row.assign(**{name: c.cat.remove_unused_categories() for name, c in categories.items()})


def same_values(left: pd.DataFrame, right: pd.DataFrame) -> bool:
    return list(left.columns) == list(right.columns) and all(
        np.allclose(left[name], right[name], rtol=1e-9, atol=1e-12, equal_nan=True)
        if left[name].dtype.kind == right[name].dtype.kind == "f"
        else left[name].astype("str").equals(right[name].astype("str"))
        for name in left.columns
    )


def _load(name: str, project: Project | None) -> Step:
    """Import a step, from the project's src/ only: a model's files may name any function."""
    module, _, function = name.rpartition(".")
    if project is None:
        raise UserError(
            f"The feature step {name} lives in a project's src/. Run from that project."
        )
    project.make_importable()
    spec = find_spec(module.split(".")[0]) if module.split(".")[0] else None
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    inside = any(place and Path(place).is_relative_to(project.src) for place in places)
    if not inside or module.split(".")[0] == "knnlab":
        raise UserError(
            f"features.custom: {name} is not a function of this project's src/. Write it as "
            "module.function, in a module whose name no library has."
        )
    try:
        step = getattr(import_module(module), function)
    except (ImportError, AttributeError) as error:
        raise UserError(f"features.custom: cannot load {name}: {error}.") from None
    except Exception as error:
        raise _failure(name, error) from error
    if getattr(step, "__module__", "").split(".")[0] != module.split(".")[0]:
        raise UserError(f"features.custom: {name} is only imported there. Name its own module.")
    return step


def _call(name: str, step: Step, inputs: pd.DataFrame) -> pd.DataFrame:
    try:
        made = step(inputs.copy(deep=False))
    except UserError:
        raise
    except Exception as error:
        raise _failure(name, error) from error
    if not isinstance(made, pd.DataFrame) or not made.index.equals(inputs.index):
        raise UserError(
            f"The feature step {name} must return a DataFrame of new columns, with the index that "
            "it was given."
        )
    return pd.DataFrame(
        {str(label): _as_feature(name, c) for label, c in made.items()}, inputs.index
    )


def _failure(name: str, error: Exception) -> UserError:
    """Name the last line of the step's own package that ran, not a library's below it."""
    package = name.split(".")[0]
    places = [
        f" at {frame.f_code.co_filename}, line {line}"
        for frame, line in walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").split(".")[0] == package
    ]
    return UserError(
        f"The feature step {name} failed{places[-1] if places else ''}: {type(error).__name__}: "
        f"{error}. Correct the step, or take it out of features.custom."
    )


def _as_feature(step: str, column: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("str").astype("category")
    numbers = column.astype(np.float64)
    if np.isinf(numbers).any():
        raise UserError(
            f"The feature step {step} makes an infinite {column.name!r} in data row "
            f"{np.isinf(numbers).idxmax() + 1}. Return a gap (NaN) there instead."
        )
    return numbers
