"""Predictions and their neighbours as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import pyarrow as pa
from rich.cells import cell_len


def explanation_blocks(answers: pa.Table, neighbors: pa.Table) -> Iterator[str]:
    """One block for each row. `neighbors` ends in the label, the distance and the vote."""
    k = len(neighbors) // len(answers)
    for number, answer in enumerate(answers.to_pylist()):
        near = neighbors.slice(number * k, k)
        digits = [15] * (near.num_columns - 2) + [4, 4]
        cells = [
            [_text(name), *(_text(value, places) for value in near[name].to_pylist())]
            for name, places in zip(near.column_names, digits, strict=True)
        ]
        yield "\n".join([_heading(answer), f"  votes: {_votes(near)}", *_aligned(cells), ""])


def _heading(answer: dict[str, object]) -> str:
    names = list(answer)
    first = next(place for place, name in enumerate(names) if isinstance(answer[name], float)) - 1
    ids = ", ".join(f"{_text(name)} {_text(answer[name])}" for name in names[:first])
    ranked = list(answer.values())[first:]
    pairs = zip(ranked[::2], ranked[1::2], strict=True)
    return f"Prediction for {ids}: " + ", ".join(
        f"{_text(label)} ({share:.0%})" for label, share in pairs if label is not None
    )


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
