"""Leaderboards as titled tables of text, for the HTML report and for the terminal.

Users' text is never read as markup or as escape codes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from knnlab.comparison.leaderboards import DataLeaderboards, Entry, Leaderboard, Score, grouped
from knnlab.comparison.parameters import (
    Settings,
    describe,
    differing,
    distinguishing,
    naming_keys,
    natural_order,
    short_name,
)
from knnlab.evaluation.paired import RISK
from knnlab.evaluation.result import RANDOM, STRICT, WITHOUT, interval_ends, shown
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.progress import printable

_OPTIMISTIC = (
    "Optimistic: the rows come in an order, and this split lets later rows predict earlier ones. "
    "split=time, or split=tail for the file's own order, shows what to expect of new rows."
)
# The columns of second scores: the metric, with {} for the objective, and what it means.
_SECOND_SCORES = {
    "without": ("val_{}" + WITHOUT, "the validation score without what gives the label away"),
    "strict": ("{}" + STRICT, "the test score under the stricter split that the note names"),
    "random": ("{}" + RANDOM, "the test score under a random split"),
}
_APART = "Each run here is set apart from the recommendation."
_BATCH = "Batch mode: a row's answer depends on the other rows, so these runs are ranked apart."
_MEANINGS = {
    "same": "the same validation answers as the best",
    "noise": "the difference to the best may be chance",
    "worse": "the difference exceeds chance (paired test on the validation rows; at most a "
    f"{RISK:.0%} risk of calling any of a table's equally good runs worse)",
    "unknown": "the store lacks the validation answers that this objective needs",
}
_SPLIT_KEYS = ("split", "split.test_size", "split.folds")
_GAP = 2
_NARROWEST_SETTINGS = 20


@dataclass(frozen=True)
class TextRow:
    cells: Sequence[str]
    settings: Settings


@dataclass(frozen=True)
class TextTable:
    title: str
    caption: str
    header: Sequence[str]
    keys: Sequence[str]  # of the settings to show
    rows: Sequence[TextRow]
    notes: Sequence[str]
    run_notes: Sequence[str] = ()  # what the runs logged, which may quote the data


def leaderboard_table(
    data: DataLeaderboards, board: Leaderboard, objective: str, most: int | None
) -> TextTable:
    entries, header = board.entries[:most], ["#", "valid.", "test", "vs best"]
    if len(board.seeds) == 1:
        header = ["#", "valid.", "test", f"{LEVEL:.0%} range", "vs best", "run"]
    cells = [[str(rank), *_cells(entry, objective)] for rank, entry in enumerate(entries, 1)]
    meanings = []
    for column, (name, meaning) in _SECOND_SCORES.items():
        metric = name.format(objective)
        known = [all(metric in run.metrics for run in entry.runs) for entry in entries]
        if any(known):
            place = header.index("test" if "val_" in name else "vs best")
            header.insert(place, column)
            meanings.append(f"{column}: {meaning}.")
            for row, entry, is_known in zip(cells, entries, known, strict=True):
                row.insert(place, _score(entry.score(metric)) if is_known else "-")
    keys, settings = _named([entry.settings for entry in board.entries], len(entries))
    rows = [TextRow(*row) for row in zip(cells, settings, strict=True)]
    notes = [" ".join([_APART, *board.apart])] if board.apart else []
    if rest := board.entries[len(entries) :]:
        counts = Counter(entry.verdict.word for entry in rest)
        words = ", ".join(f"{count:,} {word}" for word, count in counts.items())
        notes.append(f"And {len(rest):,} more: {words}.")
    if board.optimistic:
        notes.append(_OPTIMISTIC)
    if board.batch:
        notes.append(_BATCH)
    title, caption = _title(data, board), _caption(board, objective)
    return TextTable(title, caption, header, keys, rows, notes + meanings, _run_notes(entries))


def _named(settings: Sequence[Settings], most: int | None) -> tuple[list[str], Sequence[Settings]]:
    """The keys to show for the first `most` lines, and each of those lines' values."""
    keys = differing(settings)
    lines = (distinguishing(settings) if keys else settings)[:most]
    keys = keys or ["model", *naming_keys(settings[0])]
    return [key for key in keys if any(key in line for line in lines)], lines


def _title(data: DataLeaderboards, board: Leaderboard) -> str:
    folds = {other.split.folds for other in data.boards if other.split.name == board.split.name}
    title = f"{data}: split {board.split}"
    if len(folds) > 1:
        title += f", {board.split.folds} folds"
    if board.terms:
        title += f", {board.terms}"
    if board.batch:
        title += ", batch mode"
    if board.optimistic:
        title += " (optimistic)"
    return f"{title} (set apart)" if board.apart else title


def _caption(board: Leaderboard, objective: str) -> str:
    run, seeds = board.entries[0].runs[0], board.seeds
    rows = f"{run.metrics['n_validation']:,.0f} validation and {run.metrics['n_test']:,.0f} test"
    if len(seeds) == 1:
        return f"{objective}, ranked by validation; {rows} rows; seed {seeds[0]}"
    listed = ", ".join(map(str, seeds[:10])) + (", ..." if len(seeds) > 10 else "")
    return f"{objective}, ranked by validation; mean ± sd over {len(seeds)} seeds ({listed})"


def _cells(entry: Entry, objective: str) -> list[str]:
    scores = [_score(entry.score(metric)) for metric in (f"val_{objective}", objective)]
    if len(entry.runs) > 1:
        return [*scores, entry.verdict.word]
    interval = entry.interval(objective)
    joint = " to " if interval and interval[0] < 0 else "-"
    ends = joint.join(interval_ends(interval, entry.score(objective).mean)) if interval else ""
    return [*scores, ends, entry.verdict.word, entry.runs[0].run_id[:8]]


def _score(score: Score) -> str:
    spread = "" if score.spread is None else f" ± {shown(score.spread, like=score.mean)}"
    return shown(score.mean) + spread


def _run_notes(entries: Sequence[Entry]) -> list[str]:
    notes = []
    for note, ranks in grouped(range(1, len(entries) + 1), lambda n: entries[n - 1].note).items():
        whose = "" if len(ranks) == len(entries) else f" on #{', #'.join(map(str, ranks))}"
        notes += [f"Note{whose}: {note}"] if note else []
    return notes


def across_table(data: DataLeaderboards, objective: str, most: int | None) -> TextTable | None:
    across = across_splits(data, objective, most)
    if across is None:
        return None
    header = [c.name + ("\noptimistic" if c.optimistic else "") for c in across.columns]
    keys, named = _named([settings for settings, _ in across.rows] + across.left_out, most)
    rows = [
        TextRow([_score(scores[c]) if c in scores else "-" for c in across.columns], settings)
        for settings, (_, scores) in zip(named, across.rows, strict=True)
    ]
    notes = [f"And {len(across.left_out):,} more settings."] if across.left_out else []
    caption = f"test {objective}; each split has other test rows, so the columns are not ranked"
    return TextTable(f"{data}: across splits", caption, header, keys, rows, notes)


def legend(compared: Sequence[DataLeaderboards]) -> list[str]:
    """Explain each verdict that these leaderboards use."""
    used = {
        entry.verdict.word for data in compared for board in data.boards for entry in board.entries
    }
    return [f"{word}: {meaning}." for word, meaning in _MEANINGS.items() if word in used]


@dataclass(frozen=True)
class SplitColumn:
    name: str  # such as `random 25%`
    optimistic: bool


@dataclass(frozen=True)
class AcrossSplits:
    """Each setting's test score under every kind of split. Nothing here is ranked."""

    columns: Sequence[SplitColumn]
    keys: Sequence[str]
    rows: Sequence[tuple[Settings, dict[SplitColumn, Score]]]
    left_out: list[Settings]


def across_splits(data: DataLeaderboards, objective: str, most: int | None) -> AcrossSplits | None:
    """Tabulate the test scores by settings and split, or return None if there is only one split.

    Of more than `most` settings, keep those run on the most splits, then the best in validation.
    """
    columns = grouped(data.boards, lambda b: SplitColumn(str(b.split), b.optimistic))
    if len(columns) < 2:
        return None
    scores: dict[frozenset[tuple[str, str]], dict[SplitColumn, Score]] = {}
    best_rank: dict[frozenset[tuple[str, str]], int] = {}
    for column, boards in columns.items():
        for board in sorted(boards, key=lambda board: -len(board.seeds)):
            for rank, entry in enumerate(board.entries):
                key = frozenset(
                    item for item in entry.settings.items() if item[0] not in _SPLIT_KEYS
                )
                scores.setdefault(key, {}).setdefault(column, entry.score(objective))
                best_rank[key] = min(rank, best_rank.get(key, rank))
    keys = differing([dict(key) for key in scores])
    kept = sorted(scores, key=lambda key: (-len(scores[key]), best_rank[key]))[:most]
    kept.sort(key=lambda key: natural_order(describe(dict(key), keys)))
    rows = [(dict(key), scores[key]) for key in kept]
    return AcrossSplits(list(columns), keys, rows, [dict(key) for key in scores.keys() - kept])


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
