"""Chooses the identifier by which explanations name a training row, and stores it compactly."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.errors import UserError, suggest

_SAMPLE_ROWS = 10_000
_MAX_LENGTH = 64  # of an average id; longer values are notes
_WHOLE_NUMBER = r"^(0|[1-9][0-9]{0,17})$"


def choose_ids(
    identifiers: pd.DataFrame, asked: Sequence[str] | None, subjects: Sequence[str]
) -> tuple[str, ...]:
    """The columns `asked` for, or else the first that tells rows apart, or else the `subjects`.

    The other identifiers may have been left out because they are private, so none is chosen.
    """
    if asked is not None:
        if unknown := [name for name in asked if name not in identifiers]:
            hint = suggest(unknown[0], list(identifiers))
            raise UserError(f"data.ids: {unknown[0]!r} is no identifier in data.columns. {hint}")
        return tuple(asked)
    sample = identifiers.iloc[:: len(identifiers) // _SAMPLE_ROWS + 1].astype("str")
    for name, cells in sample.items():
        if cells.nunique() > len(cells) / 2 and cells.str.len().mean() <= _MAX_LENGTH:
            return (str(name),)
    return tuple(name for name in subjects if name in identifiers)


def compact(ids: pd.Series) -> pd.Series:
    """The ids as integers, which take far less room, if that loses nothing of their spelling.

    >>> [compact(pd.Series(ids)).tolist() for ids in (["7", "10"], ["007", "10"])]
    [[7, 10], ['007', '10']]
    """
    cells = pa.array(ids)
    if not pc.all(pc.match_substring_regex(cells, _WHOLE_NUMBER), skip_nulls=False).as_py():
        return ids
    return pd.Series(cells.cast(pa.int64()).to_numpy(), ids.index, copy=False)
