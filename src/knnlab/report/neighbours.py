"""Picks a few test rows, and describes each one's prediction by its neighbours' votes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.evaluation.result import shown
from knnlab.report.html import Explained

MAX_NEIGHBOURS, MAX_COLUMNS, _MAX_CLASSES = 5, 6, 3


def pick_rows(predictions: pd.DataFrame) -> dict[int, str]:
    """Lines of predictions.parquet, good and bad, each with the reason for showing it."""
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
    return {int(lines[0]): reason for reason, lines in picks.items() if len(lines)}


def by_importance(columns: Sequence[str], importances: Mapping[str, float]) -> list[str]:
    """Order the file's columns. One that only yields features, as a time does, takes their best.

    >>> by_importance(["a", "time", "b"], {"time_hour": 0.3, "b": 0.2, "a": 0.1})
    ['time', 'b', 'a']
    """

    def importance(column: str) -> float:
        derived = (loss for name, loss in importances.items() if name.startswith(f"{column}_"))
        return importances.get(column, max(derived, default=-np.inf))

    return sorted(columns, key=importance, reverse=True)


def explained(
    reason: str, prediction: pd.Series, row: pd.Series, near: pa.Table, columns: Sequence[str]
) -> Explained:
    """`near` is the row's table from `Explainer.neighbors`; `columns` are the ones to show."""
    # By position, since a column of the file may be named `vote` too.
    numbers, *cells, labels, _, votes = (column.to_pandas() for column in near.columns)
    votes, inputs = votes / votes.sum(), dict(zip(near.column_names[1:], cells, strict=False))
    heaviest = np.argsort(-votes.to_numpy(), kind="stable")[:MAX_NEIGHBOURS]
    text = _outcome(prediction, labels, votes)
    if len(near) > len(heaviest):
        text += (
            f" Shown: the {len(heaviest)} heaviest of its {len(near):,} neighbours, with "
            f"{votes[heaviest].sum():.0%} of the vote."
        )
    own = [f"{prediction['row']:.0f} (predicted)", _cell(prediction["label"]), ""]
    rows = [
        [*own, *(_cell(row[name]) for name in columns)],
        *(
            [str(numbers[n]), _cell(labels[n]), f"{votes[n]:.1%}"]
            + [_cell(inputs[name][n]) for name in columns]
            for n in heaviest
        ),
    ]
    return Explained(reason, text, ["row", near.column_names[-3], "vote", *columns], rows)


def _outcome(prediction: pd.Series, labels: pd.Series, votes: pd.Series) -> str:
    if "prediction" in prediction:
        value, low, high, true = map(shown, prediction[["prediction", "low", "high", "label"]])
        return (
            f"It predicted {value} ({COVERAGE:.0%} range {low} to {high}), and the true value is "
            f"{true}. The neighbours' weighted mean is {shown(votes @ labels)}."
        )
    totals = votes.groupby(labels).sum().sort_values(ascending=False, kind="stable")
    split = [f"{share:.0%} for “{label}”" for label, share in totals[:_MAX_CLASSES].items()]
    split += [f"{totals[_MAX_CLASSES:].sum():.0%} for others"] * (len(totals) > _MAX_CLASSES)
    return (
        f"It predicted “{prediction['top_1']}”, and the true class is “{prediction['label']}”. "
        f"The neighbours' vote went {', '.join(split)}."
    )


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "(missing)"
    return f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
