"""The text of `knnlab errors`, block by block. The HTML report shows the same tables."""

from collections.abc import Sequence
from math import isnan

import pandas as pd
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from knnlab.diagnosis.rows import ValidationRows
from knnlab.diagnosis.scores import Breakdown, Part
from knnlab.diagnosis.segments import Segments
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.inference.wording import amount, cell, percent, quote, wrapped
from knnlab.progress import counted, printable

_WIDTH, _DIGITS = 100, 3
_MISTAKES, _IDS = 5, 2
_ROW_NOTE = "`row` counts the file's data rows from 0."
NO_SEGMENTS = "No value or range of a column has clearly more errors than chance explains."
UNEQUAL_MISTAKES = "This model is set to avoid some mistakes at the price of making more of others."
CHECK_THE_SOURCE = "Check each against its source, since an unusual row can have a right label."


def overall(rows: ValidationRows) -> str:
    text = (
        f"Each of {counted(len(rows.loss), 'validation row')} was predicted by a model that had "
        "not seen it."
    )
    error = rows.loss.mean()
    if rows.answers.is_numeric:
        miss, bias = amount(error, _DIGITS), _bias(-rows.residual.mean(), error)
        return _paragraph(
            f"{text} The predictions of {quote(rows.target)} miss by {miss} on average. Their "
            f"bias (the average prediction against the average label): {bias}."
        )
    wrong = f"{rows.loss.sum():,.0f} of them, or {error:.1%}"
    return _paragraph(f"{text} The answer is wrong for {wrong}.")


def segments(rows: ValidationRows, segments: Segments) -> str:
    if not segments.found:
        return _paragraph(f"{NO_SEGMENTS} --by COLUMN shows one column's figures.")
    parts = [*(segment.part for segment in segments.found), segments.rest]
    lines = ["Where the model is clearly worse", _aligned(segment_columns(rows, segments), {0})]
    if sum(part.rows for part in parts) > len(rows.loss):
        lines.append("  A row can be in more than one of these.")
    return "\n".join(lines)


def segment_columns(rows: ValidationRows, segments: Segments) -> list[list[str]]:
    """The columns of the segments' table, each with its heading. The last line is the rest."""
    parts = [*(segment.part for segment in segments.found), segments.rest]
    names = [
        "\n  and ".join(f"{cell(c)} is {cell(words)}" for c, words in s.conditions.items())
        for s in segments.found
    ]
    return [["rows where", *names, segments.rest.name], *_figures(rows, parts)]


def breakdown(rows: ValidationRows, found: Breakdown, objective: str) -> str:
    title = f"Errors by {quote(found.column)}"
    if found.values > len(found.parts):
        title += (
            f": the {len(found.parts)} of its {found.values:,} values that add most to the errors. "
            "-o FILE lists them all."
        )
    # Accuracy and MAE would only repeat the error.
    repeats = objective in ("accuracy", "mae") or all(isnan(part.score) for part in found.parts)
    names = [cell(found.column), *(cell(part.name) for part in found.parts)]
    columns = [names, *_figures(rows, found.parts)]
    if not repeats:
        scores = ("-" if isnan(part.score) else amount(part.score, _DIGITS) for part in found.parts)
        columns.append([objective, *scores])
    return f"{_paragraph(title)}\n{_aligned(columns, left={0})}"


def mistakes(rows: ValidationRows) -> str:
    """The commonest confusions, or the largest errors of a number."""
    if not rows.loss.any():
        return ""
    if rows.answers.is_numeric:
        return f"The largest errors\n{_listed(rows, rows.largest_errors(_MISTAKES))}"
    return "\n  ".join(["The commonest mistakes", *confusions(rows)])


def confusions(rows: ValidationRows) -> list[str]:
    return [
        f"{counted(count, 'row')} labelled {quote(label)} got the answer {quote(predicted)}: "
        f"{percent(share)} of the rows with that label"
        for label, predicted, count, share in rows.confusions().head(_MISTAKES).to_numpy()
    ]


def suspects(rows: ValidationRows, table: pd.DataFrame, most: int) -> str:
    title = "Labels to check, the most suspect first"
    if len(table) > most:
        title += f": the first {most:,} of {len(table):,}. -o FILE lists them all."
    advice = _paragraph(f"{why_suspect(rows)} {CHECK_THE_SOURCE}", indent="  ")
    return f"{title}\n{_listed(rows, table.head(most))}\n{advice}"


def why_suspect(rows: ValidationRows) -> str:
    if rows.answers.is_numeric:
        return "These are furthest from what similar rows lead the model to expect."
    return "The confidence is the estimated chance that the label is wrong."


def _paragraph(text: str, indent: str = "") -> str:
    return "\n".join(indent + line for line in wrapped([printable(text)], _WIDTH - len(indent)))


def _figures(rows: ValidationRows, parts: Sequence[Part]) -> list[list[str]]:
    """The columns of a table with a line for each part, each with its heading."""
    is_numeric, like = rows.answers.is_numeric, rows.loss.mean()

    def error(value: float) -> str:
        return amount(value, _DIGITS, like) if is_numeric else f"{value:.1%}"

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
        means = (amount(part.mean_label, _DIGITS, like) for part in parts)
        columns.append([f"average {cell(rows.target, 16)}", *means])
    return columns


def _listed(rows: ValidationRows, table: pd.DataFrame) -> str:
    columns = row_columns(rows, table)
    left = {len(columns) - 1} if rows.names("text") else set()
    return f"{_aligned(columns, left)}\n  {_ROW_NOTE}"


def row_columns(rows: ValidationRows, table: pd.DataFrame) -> list[list[str]]:
    """Lines of `ValidationRows.table`, with their first ids and the start of their longest text."""
    cells, like = rows.cells.loc[table["row"]], rows.loss.mean()
    ids = rows.names("identifier")[:_IDS]
    texts = sorted(rows.names("text"), key=lambda name: -cells[name].str.len().sum())[:1]
    columns = [["row", *map(str, table["row"])]]
    columns += [[cell(name, 24), *(cell(value, 24) for value in cells[name])] for name in ids]
    columns.append([cell(rows.target), *map(cell, table["label"])])
    if rows.answers.is_numeric:
        columns.append(["predicted", *(amount(v, _DIGITS, like) for v in table["predicted"])])
        columns.append(["miss", *(_bias(-value, like) for value in table["residual"])])
    else:
        columns.append(["predicted", *map(cell, table["predicted"])])
        columns.append(["confidence", *(percent(min(c, 0.999)) for c in table["confidence"])])
    return columns + [[cell(name), *map(cell, cells[name])] for name in texts]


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


def _bias(bias: float, like: float) -> str:
    size = amount(abs(bias), _DIGITS, like)
    return "none" if size == "0" else f"{size} too {'high' if bias > 0 else 'low'}"
