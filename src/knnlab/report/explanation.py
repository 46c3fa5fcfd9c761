"""Chooses the test rows that the HTML report explains, and the columns that it shows of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from knnlab.inference.description import Description
from knnlab.inference.wording import cell, quote

MAX_COLUMNS = 6  # of the file's, in the report


@dataclass(frozen=True)
class Explained:
    """One prediction in the report."""

    title: str
    truth: str
    why: Description

    @classmethod
    def of(cls, title: str, prediction: pd.Series, why: Description) -> Self:
        """`prediction` is the test row's line of predictions.parquet."""
        label = prediction["label"]
        truth = f"class is {quote(label)}" if "top_1" in prediction else f"value is {cell(label)}"
        shown = sum(column.kind == "fixed" for column in why.table) + MAX_COLUMNS
        why = replace(why, table=why.table[:shown])
        return cls(title, f"This is row {prediction['row']:.0f}, whose true {truth}.", why)


def rows_to_explain(predictions: pd.DataFrame) -> dict[int, str]:
    """Pick good and bad lines of predictions.parquet, each with the title to show it under."""
    if "prediction" in predictions:
        errors = (predictions["label"] - predictions["prediction"]).abs().sort_values(kind="stable")
        picks = {"A close prediction": errors.index[len(errors) // 10 :]}
        picks["A typical error"] = errors.index[len(errors) // 2 :]
        picks["The largest error"] = errors.index[::-1]
    else:
        by_share = predictions.sort_values("share_1", ascending=False, kind="stable")
        right = by_share["label"] == by_share["top_1"]
        picks = {"Its surest right answer": by_share.index[right]}
        picks["Its least sure answer"] = by_share.index[::-1]
        picks["Its surest mistake"] = by_share.index[~right]
    return {int(lines[0]): title for title, lines in picks.items() if len(lines)}


def by_importance(columns: Sequence[str], importances: Mapping[str, float]) -> list[str]:
    """Order the file's columns. A time column counts as the best feature derived from it.

    >>> by_importance(["a", "time", "b"], {"time_hour": 0.3, "b": 0.2, "a": 0.1})
    ['time', 'b', 'a']
    """

    def importance(column: str) -> float:
        derived = (loss for name, loss in importances.items() if name.startswith(f"{column}_"))
        return importances.get(column, max(derived, default=-np.inf))

    return sorted(columns, key=importance, reverse=True)
