"""A project's own feature steps: functions from a table of rows to a table of new columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import zip_longest
from traceback import walk_tb
from typing import Any

import numpy as np
import pandas as pd

from knnlab.data.vectors import from_lists, holds_lists, with_arrays
from knnlab.errors import UserError
from knnlab.project import Project, in_src, is_defined_at

Step = Callable[[pd.DataFrame], pd.DataFrame]
_MAX_SINGLE_ROWS = 60
_MAX_SAMPLE = 10_000


def run_step(name: str, inputs: pd.DataFrame, project: Project | None) -> pd.DataFrame:
    return _call(name, _load(name, project), inputs)


def identifiers_read(
    names: Sequence[str],
    rows: pd.DataFrame,
    columns: Iterable[str],
    identifiers: Iterable[str],
    project: Project,
) -> tuple[str, ...]:
    """Find the identifier columns that the steps need, by running each step without them."""
    sample, ids = rows.iloc[:: max(1, len(rows) // 200)], [n for n in identifiers if n in rows]

    def width(name: str, given: Iterable[str]) -> int:
        with suppress(UserError):
            return run_step(name, sample[[*columns, *given]], project).shape[1]
        return 0

    needed = set()
    for name in names if ids else ():
        if not width(name, ()):
            whole = run_step(name, sample[[*columns, *ids]], project).shape[1]
            needed |= {n for n in ids if width(name, (i for i in ids if i != n)) < whole}
    return tuple(name for name in ids if name in needed)


def check_row_by_row(name: str, inputs: pd.DataFrame, project: Project) -> None:
    """Refuse a step whose values for a row depend on which other rows it is given."""
    step = _load(name, project)
    made = _call(name, step, inputs)
    for rows in _probes(inputs, made):
        which = f"data row {inputs.index[rows[0]] + 1}" if len(rows) == 1 else "some of the rows"
        try:
            apart = _call(name, step, _as_if_alone(inputs, rows))
        except UserError as error:
            raise UserError(f"Given {which} alone, as a prediction may be: {error}") from None
        if not same_values(apart, made.iloc[rows]):
            raise UserError(
                f"The feature step {name} gives {which} other values alone than among the rest, "
                "so it would learn from test rows. Compute each row from its own cells; scalers "
                "and imputation are fitted for you."
            )


def _probes(inputs: pd.DataFrame, made: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield positions of rows: unusual rows one at a time, then subsets in shuffled order."""
    random = np.random.default_rng(0)
    sample = random.choice(len(inputs), min(len(inputs), _MAX_SAMPLE), replace=False)
    by_column = [
        _unusual_rows(frame[name].values, sample) for frame in (made, inputs) for name in frame
    ]
    # Each column's first pick, then each one's second, so that the limit leaves few columns out.
    picks = (row for rows in zip_longest(*by_column) for row in rows if row is not None)
    unusual = pd.unique(np.array([0, len(inputs) - 1, *picks]))
    yield from unusual[:_MAX_SINGLE_ROWS, None]
    yield unusual
    for parts in (2, 7):
        yield from filter(len, np.array_split(sample, parts))


def _unusual_rows(column: Any, sample: np.ndarray) -> list[int]:
    """Positions of missing and extreme values, and of the sample's rarest and commonest."""
    missing = np.flatnonzero(is_missing := pd.isna(column))
    rows = [*missing[-1:], *missing[:1]]
    if column.dtype.kind in "iufMm" and len(missing) < len(column):
        present = column[~is_missing] if len(missing) else column
        rows += [np.argmax(column == extreme) for extreme in (present.max(), present.min())]
    codes, _ = pd.factorize(column[sample], use_na_sentinel=False)
    counts = np.bincount(codes)[codes]
    return [*rows, sample[counts.argmin()], sample[counts.argmax()]]


def _as_if_alone(inputs: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Return these rows as if a file held no others: with only the categories that they use."""
    part = inputs.iloc[rows]
    for name in part.select_dtypes("category"):
        part[name] = part[name].cat.remove_unused_categories()
    return part


def same_values(left: pd.DataFrame, right: pd.DataFrame) -> bool:
    """Whether two tables of features are equal, but for rounding."""
    return list(left.columns) == list(right.columns) and (
        left.equals(right) or all(_same_column(left[name], right[name]) for name in left.columns)
    )


def _same_column(left: pd.Series, right: pd.Series) -> bool:
    if left.dtype.kind == right.dtype.kind == "f":
        rounding = 1e-12 * np.nanmax(np.abs(right.to_numpy()), initial=1)
        return np.allclose(left, right, rtol=1e-9, atol=rounding, equal_nan=True)
    return left.equals(right) or left.astype("str").equals(right.astype("str"))


def _load(name: str, project: Project | None) -> Step:
    """Import a step. Only src/ is allowed, since an untrusted model could name any function."""
    module, _, function = name.rpartition(".")
    if project is None:
        raise UserError(
            f"The feature step {name} lives in a project's src/. Run from that project."
        )
    project.make_importable()
    if not in_src(name, project):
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
    if not is_defined_at(name, step):
        raise UserError(f"features.custom: {name} is only imported there. Name its own module.")
    return step


def _call(name: str, step: Step, inputs: pd.DataFrame) -> pd.DataFrame:
    try:
        made = step(with_arrays(inputs))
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
    """Describe a step's error. It points at the user's own code, not at a library it called."""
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
    if isinstance(column.dtype, pd.CategoricalDtype):  # or a missing value turns "1" into "1.0"
        column = column.cat.rename_categories(column.cat.categories.astype("str"))
    if holds_lists(column):
        return from_lists(column)
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("str").astype("category")
    numbers = column.astype(np.float64)
    if np.isinf(numbers).any():
        raise UserError(
            f"The feature step {step} makes an infinite {column.name!r} in data row "
            f"{np.isinf(numbers).idxmax() + 1}. Return NaN there instead."
        )
    return numbers
