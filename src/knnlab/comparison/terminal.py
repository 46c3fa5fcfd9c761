"""Lays tables out for a terminal or a pipe. Users' text is never read as markup or escape codes."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from knnlab.comparison.leaderboards import DataLeaderboards
from knnlab.comparison.parameters import describe, short_name
from knnlab.comparison.tables import TextTable, across_table, leaderboard_table, legend
from knnlab.progress import printable

_GAP = 2
_NARROWEST_SETTINGS = 20


def print_boards(compared: Sequence[DataLeaderboards], objective: str, most: int | None) -> None:
    """Print at most `most` lines of each table."""
    console = Console()
    for data in compared:
        for board in data.boards:
            _print_table(console, leaderboard_table(data, board, objective, most))
        if across := across_table(data, objective, most):
            _print_table(console, across)
    if meanings := legend(compared):
        console.print()
        _print(console, Text("\n".join(meanings)), console.width)


def _print_table(console: Console, table: TextTable) -> None:
    console.print()
    console.print(Text(printable(table.title), "bold"), soft_wrap=True)
    _print(console, Text(table.caption), console.width)
    scores = [[name, *(row.cells[n] for row in table.rows)] for n, name in enumerate(table.header)]
    room = max(console.width - _width(scores) - _GAP, _NARROWEST_SETTINGS)
    settings = _settings_columns(table, room)
    grid = Grid(box=None, pad_edge=False)
    for name, *_ in scores:
        grid.add_column(Text(name), justify="right" if name == "#" else "left", no_wrap=True)
    for name, *_ in settings:
        grid.add_column(Text(name), max_width=room, overflow="fold")
    for cells in zip(*(column[1:] for column in scores + settings), strict=True):
        grid.add_row(*map(Text, cells))
    # Scores are never cut short: in too narrow a terminal, the lines run over.
    _print(console, grid, _width(scores) + _GAP + room)
    for note in (*table.notes, *table.run_notes):
        _print(console, Text(printable(note)), console.width)


def _settings_columns(table: TextTable, room: int) -> list[list[str]]:
    """Return a column for each parameter if they fit in `room`, or else one that wraps."""
    columns = [
        [printable(short_name(key)), *(printable(r.settings.get(key, "-")) for r in table.rows)]
        for key in table.keys
    ]
    if _width(columns) <= room:
        return columns
    return [["settings", *(printable(describe(row.settings, table.keys)) for row in table.rows)]]


def _width(columns: Sequence[Sequence[str]]) -> int:
    widths = [max(map(cell_len, "\n".join(column).split("\n"))) for column in columns]
    return sum(widths) + _GAP * (len(widths) - 1)


def _print(console: Console, content: Text | Grid, width: int) -> None:
    """Print at this width, without the spaces that rich pads lines with."""
    for segments in console.render_lines(content, console.options.update_width(width), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
