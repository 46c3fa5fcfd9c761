"""Adds the rows of a test file to those of its training file."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from pandas.api.types import union_categoricals

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.table import read_table
from knnlab.errors import UserError


def with_test_rows(
    frame: pd.DataFrame,
    path: Path,
    kinds: Mapping[str, ColumnKind],
    file_format: FileFormat,
    target: str,
    window: Mapping[str, tuple[float, float]] | None,
) -> pd.DataFrame:
    """Append the labelled rows of the file at `path`, numbered on from the last of `frame`."""
    ids = [name for name, kind in kinds.items() if kind == "identifier"]
    label: ColumnKind = "number" if frame[target].dtype.kind == "f" else "category"
    test = read_table(
        path, kinds, file_format, target=target, label=label, optional=ids, window=window
    )
    test = (
        test[test[target].notna()].reindex(columns=frame.columns).astype(dict.fromkeys(ids, "str"))
    )
    if test.empty or not (label == "number" or test[target].isin(frame[target].unique()).any()):
        raise UserError(
            f"No row of {path.name} has a label of the training file, such as "
            f"{frame[target].iloc[0]!r}. Give split.path a file whose labels are spelt the same."
        )
    test.index += frame.index[-1] + 1
    categories = {
        name: union_categoricals(
            [frame[name], test[name].cat.remove_unused_categories()], sort_categories=True
        )
        for name in frame.select_dtypes("category")
    }
    return pd.concat([frame, test]).assign(**categories)
