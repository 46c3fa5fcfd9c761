"""Explains predictions by their neighbours' votes, for the terminal and for the HTML report.

Throughout, `near` is one row's table from `Explainer.neighbors`. Its last three columns (label,
distance and vote) are read by position, since a column of the user's may be named `vote` too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from rich.cells import cell_len

from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.evaluation.result import shown
from knnlab.progress import counted, printable

MAX_COLUMNS = 6  # of the file's, in the report
_REPORTED_NEIGHBOURS, _NAMED_CLASSES = 5, 3


@dataclass(frozen=True)
class Explained:
    """One prediction in the report. `rows` has the predicted row, then its neighbours."""

    title: str
    text: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def for_terminal(answers: pa.Table, neighbors: pa.Table, most: int | None) -> Iterator[str]:
    """Yield a block of text for each row of `answers`, which lists at most `most` neighbours."""
    k = len(neighbors) // len(answers)
    for number, answer in enumerate(answers.to_pylist()):
        near = neighbors.slice(number * k, k)
        lines = [_heading(answer, is_number=_is_number(near))]
        if not _is_number(near):
            votes = (f"{_cell(label)} {total:.4g}" for label, total in _class_votes(near))
            lines.append(f"  votes: {', '.join(votes)}")
        listed, rest = _heaviest(near, most or k)
        columns = []
        for place, name in enumerate(near.column_names):
            digits = 4 if place >= near.num_columns - 2 else 15
            cells = [_cell(name), *(_cell(value, digits) for value in listed[place].to_pylist())]
            width = max(map(cell_len, cells))
            columns.append([" " * (width - cell_len(cell)) + cell for cell in cells])
        lines += ["  " + "  ".join(cells) for cells in zip(*columns, strict=True)]
        if rest:
            lines.append(f"  {rest} -o FILE lists them all.")
        yield "\n".join([*lines, ""])


def for_report(
    title: str, prediction: pd.Series, row: pd.Series, near: pa.Table, columns: Sequence[str]
) -> Explained:
    """Explain a test `row`, whose line of predictions.parquet is `prediction`, by its `columns`."""
    if _is_number(near):
        value, low, high, true = map(shown, prediction[["prediction", "low", "high", "label"]])
        text = f"It predicted {value} ({COVERAGE:.0%} range {low} to {high}), "
        text += f"and the true value is {true}."
    else:
        text = f"It predicted “{prediction['top_1']}”, "
        text += f"and the true class is “{prediction['label']}”."
    listed, rest = _heaviest(near, _REPORTED_NEIGHBOURS)
    text += f" It has {counted(len(near), 'neighbour')}; {_outcome(near)}. {rest}"
    own = [f"{prediction['row']:.0f} (predicted)", prediction["label"], "", *row[list(columns)]]
    lines, total = [own], _votes(near).sum()
    values = (column.to_pylist() for column in listed.columns)
    for number, *cells, label, _, vote in zip(*values, strict=True):
        inputs = dict(zip(near.column_names[1:-3], cells, strict=True))
        lines.append([number, label, f"{vote / total:.1%}", *(inputs[name] for name in columns)])
    header = ["row", near.column_names[-3], "vote", *columns]
    return Explained(title, text.strip(), header, [[_cell(v, 10) for v in line] for line in lines])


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


def _heaviest(near: pa.Table, most: int) -> tuple[pa.Table, str]:
    """Return the `most` neighbours with the largest votes, and a sentence about any others."""
    if len(near) <= most:
        return near, ""
    ranked = near.take(np.argsort(-_votes(near), kind="stable"))
    rest = ranked.slice(most)
    share = _votes(rest).sum() / _votes(near).sum()
    text = f"The other {len(rest):,} neighbours hold {share:.0%} of the vote"
    if len(rest) == 1:
        text = f"One more neighbour holds {share:.0%} of the vote"
    return ranked.slice(0, most), f"{text}; {_outcome(rest)}." if share else f"{text}."


def _outcome(near: pa.Table) -> str:
    """Say what these neighbours vote for: their weighted average, or their main classes."""
    votes = _votes(near)
    if _is_number(near):
        mean = np.average(near.columns[-3].to_numpy(), weights=votes)
        return f"their average {_cell(near.column_names[-3])} is {shown(float(mean))}"
    shares = [(f"“{_cell(label)}”", total / votes.sum()) for label, total in _class_votes(near)]
    if others := shares[_NAMED_CLASSES:]:
        shares[_NAMED_CLASSES:] = [("others", sum(share for _, share in others))]
    return "they vote " + ", ".join(f"{share:.0%} for {label}" for label, share in shares)


def _class_votes(near: pa.Table) -> list[tuple[str, float]]:
    """Return each class with the sum of its votes, the largest first."""
    totals: dict[str, float] = defaultdict(float)
    for label, vote in zip(near.columns[-3].to_pylist(), _votes(near), strict=True):
        totals[label] += vote
    return sorted(totals.items(), key=lambda item: -item[1])


def _votes(near: pa.Table) -> np.ndarray:
    return near.columns[-1].to_numpy()


def _is_number(near: pa.Table) -> bool:
    return pa.types.is_floating(near.columns[-3].type)


def _heading(answer: dict[str, Any], *, is_number: bool) -> str:
    """Describe an answer. It holds the row's ids, which are never floats, then the prediction."""
    names, values = list(answer), list(answer.values())
    first_float = next(place for place, value in enumerate(values) if isinstance(value, float))
    first = first_float if is_number else first_float - 1  # top_1 comes before share_1
    ids = ", ".join(f"{_cell(name)} {_cell(answer[name])}" for name in names[:first])
    if is_number:
        value, low, high = (_cell(number, 6) for number in values[first:])
        return f"Prediction for {ids}: {value} ({COVERAGE:.0%} interval {low} to {high})"
    pairs = zip(values[first::2], values[first + 1 :: 2], strict=False)
    ranked = [f"{_cell(label)} ({share:.0%})" for label, share in pairs if label is not None]
    probability = f"; probability {values[-1]:.3f}" if (len(values) - first) % 2 else ""
    return f"Prediction for {ids}: {', '.join(ranked)}{probability}"


def _cell(value: Any, digits: int = 15) -> str:
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, float):
        return f"{float(f'{value:.{digits}g}'):.15g}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return printable(str(value))
