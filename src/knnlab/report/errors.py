"""The text of `knnlab errors`. Each function gives one block of it."""

import textwrap
from collections.abc import Sequence
from math import isnan
from typing import Any

import pandas as pd
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from knnlab.diagnosis.rows import ValidationRows
from knnlab.diagnosis.scores import Breakdown, Part
from knnlab.diagnosis.segments import Segments
from knnlab.evaluation.result import shown
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.progress import counted, printable

_WIDTH, _CELL_WIDTH = 100, 40
_MISTAKES, _IDS = 5, 2
_ROW_NOTE = "`row` counts the file's data rows from 0."


def overall(rows: ValidationRows) -> str:
    text = (
        f"Each of {counted(len(rows.loss), 'validation row')} was predicted by a model that had "
        "not seen it."
    )
    error = rows.loss.mean()
    if rows.answers.is_numeric:
        return wrapped(
            f"{text} The predictions of {rows.target!r} miss by {_amount(error)} on average. Taken "
            f"together they are {_bias(-rows.residual.mean(), error)}, which is their bias."
        )
    return wrapped(
        f"{text} The answer is wrong for {rows.loss.sum():,.0f} of them, or {error:.1%}."
    )


def segments(rows: ValidationRows, segments: Segments) -> str:
    if not segments.found:
        return wrapped(
            "No value or range of a column has clearly more errors than chance explains. "
            "--by COLUMN shows one column's figures."
        )
    parts = [*(segment.part for segment in segments.found), segments.rest]
    names = [
        "\n  and ".join(f"{_cell(c)} is {_cell(words, 50)}" for c, words in s.conditions.items())
        for s in segments.found
    ]
    table = _aligned([["rows where", *names, segments.rest.name], *_figures(rows, parts)], left={0})
    lines = ["Where the model is clearly worse", table]
    if sum(part.rows for part in parts) > len(rows.loss):
        lines.append("  A row can be in more than one of these.")
    return "\n".join(lines)


def breakdown(rows: ValidationRows, found: Breakdown, objective: str) -> str:
    title = f"Errors by {found.column!r}"
    if found.values > len(found.parts):
        title += (
            f": the {len(found.parts)} of its {found.values:,} values that add most to the errors. "
            "-o FILE lists them all."
        )
    # Accuracy and MAE would only repeat the error.
    repeats = objective in ("accuracy", "mae") or all(isnan(part.score) for part in found.parts)
    names = [_cell(found.column), *(_cell(part.name, 50) for part in found.parts)]
    columns = [names, *_figures(rows, found.parts)]
    if not repeats:
        scores = ("-" if isnan(part.score) else _amount(part.score) for part in found.parts)
        columns.append([objective, *scores])
    return f"{wrapped(title)}\n{_aligned(columns, left={0})}"


def mistakes(rows: ValidationRows) -> str:
    """The commonest confusions, or the largest errors of a number."""
    if not rows.loss.any():
        return ""
    if rows.answers.is_numeric:
        return f"The largest errors\n{_listed(rows, rows.largest_errors(_MISTAKES))}"
    lines = [
        f"  {_cell(label)!r} was taken for {_cell(predicted)!r} in {counted(count, 'row')}, "
        f"{share:.0%} of the rows with that label"
        for label, predicted, count, share in rows.confusions().head(_MISTAKES).to_numpy()
    ]
    return "\n".join(["The commonest mistakes", *lines])


def suspects(rows: ValidationRows, table: pd.DataFrame) -> str:
    why = "`confidence` is how sure the model is that the row belongs to another class."
    if rows.answers.is_numeric:
        why = "These are furthest from what similar rows lead the model to expect."
    advice = "Check each against its source, since an unusual row can have a right label."
    return f"Labels to check, the most suspect first\n{_listed(rows, table)}\n" + wrapped(
        f"{why} {advice}", indent="  "
    )


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _figures(rows: ValidationRows, parts: Sequence[Part]) -> list[list[str]]:
    """The columns of a table with a line for each part, each with its heading."""
    is_numeric, like = rows.answers.is_numeric, rows.loss.mean()

    def error(value: float) -> str:
        return _amount(value, like) if is_numeric else f"{value:.1%}"

    columns = [
        ["rows", *(f"{part.rows:,}" for part in parts)],
        ["average miss" if is_numeric else "wrong", *(error(part.error) for part in parts)],
        [
            f"{LEVEL:.0%} interval",
            *("-" if isnan(p.low) else f"{error(p.low)} to {error(p.high)}" for p in parts),
        ],
    ]
    if is_numeric:
        columns.append(["bias", *(_bias(part.bias, like) for part in parts)])
        means = (_amount(part.mean_label, like) for part in parts)
        columns.append([f"average {_cell(rows.target, 16)}", *means])
    return columns


def _listed(rows: ValidationRows, table: pd.DataFrame) -> str:
    """Lines of `ValidationRows.table`, with their first ids and the start of their longest text."""
    cells, like = rows.cells.loc[table["row"]], rows.loss.mean()
    ids = rows.names("identifier")[:_IDS]
    texts = sorted(rows.names("text"), key=lambda name: -cells[name].str.len().sum())[:1]
    columns = [["row", *map(str, table["row"])]]
    columns += [[_cell(name, 24), *(_cell(cell, 24) for cell in cells[name])] for name in ids]
    columns.append([_cell(rows.target), *map(_cell, table["label"])])
    if rows.answers.is_numeric:
        columns.append(["predicted", *(_amount(value, like) for value in table["predicted"])])
        columns.append(["prediction is", *(_bias(-value, like) for value in table["residual"])])
    else:
        columns.append(["predicted", *map(_cell, table["predicted"])])
        columns.append(["confidence", *(f"{min(c, 0.999):.1%}" for c in table["confidence"])])
    left = set(range(len(columns), len(columns) + len(texts)))
    columns += [[_cell(name), *(_cell(cell, 60) for cell in cells[name])] for name in texts]
    return f"{_aligned(columns, left)}\n  {_ROW_NOTE}"


def _aligned(columns: Sequence[Sequence[str]], left: set[int]) -> str:
    """Set columns side by side, each under its heading. Those numbered in `left` are flush left."""
    grid, console = Grid(box=None, pad_edge=False), Console(width=10_000, color_system=None)
    for number, (heading, *_) in enumerate(columns):
        grid.add_column(Text(heading), justify="left" if number in left else "right")
    for cells in zip(*(column[1:] for column in columns), strict=True):
        grid.add_row(*map(Text, cells))
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(f"  {line}".rstrip() for line in capture.get().splitlines())


def _amount(value: float, like: float | None = None) -> str:
    """Write a number with thousands' commas, and the decimals that `like` calls for."""
    places = len(shown(value, 3, like).partition(".")[2])
    return f"{value:z,.{places}f}"


def _bias(bias: float, like: float) -> str:
    return f"{_amount(abs(bias), like)} too {'high' if bias > 0 else 'low'}"


def _cell(value: Any, width: int = _CELL_WIDTH) -> str:
    """A cell of the user's, shortened, and with its control characters spelt out."""
    if pd.isna(value):
        return "(missing)"
    text = f"{value:z,.15g}" if isinstance(value, float) else printable(value[: width + 1])
    return set_cell_size(text, width - 1) + "…" if cell_len(text) > width else text
