"""Boards as titled tables of text, which the terminal and the HTML report both lay out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from knnlab.comparison.across import across_splits
from knnlab.comparison.leaderboards import DataLeaderboards, Entry, Leaderboard, Score, grouped
from knnlab.comparison.settings import Settings, differing, telling
from knnlab.evaluation.paired import RISK
from knnlab.evaluation.result import RANDOM, STRICT, WITHOUT, shown
from knnlab.evaluation.uncertainty import LEVEL

# A line that stands alone differs from nothing, but still needs a name.
_NAMING_KEYS = ("model", "model.k", "scaler")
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
_BATCH = "Batch mode: a row's answer depends on the other rows, so these runs are ranked apart."
_MEANINGS = {
    "same": "the same validation answers as the best",
    "noise": "the difference to the best may be chance",
    "worse": "the difference exceeds chance (paired test on the validation rows; at most a "
    f"{RISK:.0%} risk of calling any of a table's equally good runs worse)",
    "unknown": "the store lacks the validation answers that this objective needs",
}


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
    entries, single = board.entries[:most], len(board.seeds) == 1
    header = ["#", "valid.", "test", "vs best"]
    if single:
        header = ["#", "valid.", "test", f"{LEVEL:.0%} range", "vs best", "run"]
    cells = [[str(rank), *_cells(entry, objective)] for rank, entry in enumerate(entries, 1)]
    meanings = []
    for column, (name, meaning) in _SECOND_SCORES.items():
        metric, place = (
            name.format(objective),
            header.index("test" if "val_" in name else "vs best"),
        )
        known = [all(metric in run.metrics for run in entry.runs) for entry in entries]
        if any(known):
            header.insert(place, column)
            meanings.append(f"{column}: {meaning}.")
            for row, entry, is_known in zip(cells, entries, known, strict=True):
                row.insert(place, _score(entry.score(metric)) if is_known else "-")
    keys, settings = _named([entry.settings for entry in board.entries], len(entries))
    rows = [TextRow(*row) for row in zip(cells, settings, strict=True)]
    notes = [
        *_rest(board.entries[len(entries) :]),
        *([_OPTIMISTIC] if board.optimistic else []),
        *([_BATCH] if board.batch else []),
        *meanings,
    ]
    title, caption = _title(data, board), _caption(board, objective)
    return TextTable(title, caption, header, keys, rows, notes, _run_notes(entries))


def _named(settings: Sequence[Settings], most: int | None) -> tuple[list[str], Sequence[Settings]]:
    """The keys to show for the first `most` lines, and each of those lines' values."""
    keys = differing(settings)
    lines = (telling(settings) if keys else settings)[:most]
    return [key for key in keys or _NAMING_KEYS if any(key in line for line in lines)], lines


def _title(data: DataLeaderboards, board: Leaderboard) -> str:
    folds = {other.split.folds for other in data.boards if other.split.name == board.split.name}
    marks = [f", {board.split.folds} folds"] * (len(folds) > 1)
    marks += [f", {board.terms}"] * bool(board.terms)
    marks += [", batch mode"] * board.batch + [" (optimistic)"] * board.optimistic
    return f"{data}: split {board.split}{''.join(marks)}"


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
    test = entry.score(objective).mean
    sides = [shown(end, 3 if abs(test) < 10 else 4, test) for end in interval or ()]
    ends = (" to " if interval and interval[0] < 0 else "-").join(sides)
    return [*scores, ends, entry.verdict.word, entry.runs[0].run_id[:8]]


def _score(score: Score) -> str:
    spread = "" if score.spread is None else f" ± {shown(score.spread, like=score.mean)}"
    return shown(score.mean) + spread


def _rest(entries: Sequence[Entry]) -> list[str]:
    counts = Counter(entry.verdict.word for entry in entries)
    words = ", ".join(f"{count:,} {word}" for word, count in counts.items())
    return [f"And {len(entries):,} more: {words}."] if entries else []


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
    caption = f"test {objective}; the columns have different test rows, so none wins"
    return TextTable(f"{data}: across splits", caption, header, keys, rows, notes)


def legend(compared: Sequence[DataLeaderboards]) -> list[str]:
    """What the verdicts in use mean."""
    used = {
        entry.verdict.word for data in compared for board in data.boards for entry in board.entries
    }
    return [f"{word}: {meaning}." for word, meaning in _MEANINGS.items() if word in used]
