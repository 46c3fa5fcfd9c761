"""Predictions and their neighbours as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pyarrow as pa
from rich.cells import cell_len

from knnlab.evaluation.prediction_intervals import COVERAGE


def explanation_blocks(
    answers: pa.Table, neighbors: pa.Table, most: int | None = None
) -> Iterator[str]:
    """One block for each row. `neighbors` ends in the label, the distance and the vote.

    With `most`, only that many are listed, the heaviest first, and the rest are summed.
    """
    k = len(neighbors) // len(answers)
    for number, answer in enumerate(answers.to_pylist()):
        near = neighbors.slice(number * k, k)
        listed, rest = near, []
        if most and k > most:
            ranked = near.take(np.argsort(-near.columns[-1].to_numpy(), kind="stable"))
            listed, rest = ranked.slice(0, most), [_summed(ranked.slice(most))]
        digits = [15] * (near.num_columns - 2) + [4, 4]
        cells = [
            [_text(name), *(_text(value, places) for value in column.to_pylist())]
            for name, column, places in zip(near.column_names, listed.columns, digits, strict=True)
        ]
        votes = [] if pa.types.is_floating(near.columns[-3].type) else [f"  votes: {_votes(near)}"]
        yield "\n".join(
            [_heading(answer, is_number=not votes), *votes, *_aligned(cells), *rest, ""]
        )


def _summed(rest: pa.Table) -> str:
    labels, votes = rest.columns[-3], rest.columns[-1].to_numpy()
    if pa.types.is_floating(labels.type):
        mean = float(np.average(labels.to_numpy(), weights=votes))
        total = f"a vote of {votes.sum():.4g} for a mean of {_text(mean, 6)}"
    else:
        total = _votes(rest)
    return f"  and {len(rest):,} more, which -o FILE lists: {total}"


def _heading(answer: dict[str, object], *, is_number: bool) -> str:
    """`answer` holds the ids, which are no floats, and then `Predictor.columns`."""
    names, values = list(answer), list(answer.values())
    first = next(n for n, value in enumerate(values) if isinstance(value, float)) - (not is_number)
    ids = ", ".join(f"{_text(name)} {_text(answer[name])}" for name in names[:first])
    if is_number:
        value, low, high = (_text(number, 6) for number in values[first:])
        return f"Prediction for {ids}: {value} ({COVERAGE:.0%} interval {low} to {high})"
    pairs = zip(values[first::2], values[first + 1 :: 2], strict=False)
    ranked = [f"{_text(label)} ({share:.0%})" for label, share in pairs if label is not None]
    probability = f"; probability {values[-1]:.3f}" if (len(values) - first) % 2 else ""
    return f"Prediction for {ids}: {', '.join(ranked)}{probability}"


def _votes(near: pa.Table) -> str:
    totals: dict[str, float] = defaultdict(float)
    for label, vote in zip(near.columns[-3].to_pylist(), near.columns[-1].to_pylist(), strict=True):
        totals[label] += vote
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return ", ".join(f"{_text(label)} {total:.4g}" for label, total in ranked)


def _text(value: object, digits: int = 15) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.{digits}g}'):.15g}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # no escape codes reach the terminal


def _aligned(columns: list[list[str]]) -> list[str]:
    padded = []
    for cells in columns:
        width = max(map(cell_len, cells))
        padded.append([" " * (width - cell_len(cell)) + cell for cell in cells])
    return ["  " + "  ".join(line) for line in zip(*padded, strict=True)]
