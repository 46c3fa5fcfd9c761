"""Writes the page that a sweep's link opens in MLflow: its rankings, caveats, plots and failures.

Trials are ranked by validation, and their test scores are left out so that nobody chooses by them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from knnlab.comparison.leaderboards import DataLeaderboards, Entry, Leaderboard, grouped
from knnlab.comparison.parameters import describe, natural_order
from knnlab.comparison.tables import TextTable, leaderboard_table, legend
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import WITHOUT, shown
from knnlab.progress import counted
from knnlab.tracking.caveats import second_scores
from knnlab.tracking.location import plot_link, run_link, runs_link
from knnlab.tracking.runs import PARENT_TAG, Run, log_page, log_plots, plain, table
from knnlab.tracking.store import Store

Compared = Mapping[str, Sequence[DataLeaderboards]]  # by objective
SUMMARY_FILE = "sweep.md"
_MAX_LINES = 50
_MAX_PLOTTED = 8  # tables
_MAX_FAILURES = 10  # reasons, and trials of each


def log_summary(store: Store, parent: Run, compared: Compared, folder: Path) -> None:
    """Log the page and its plots. The plots are also left in the sweep's `folder`."""
    info = parent.info
    children = {PARENT_TAG: info.run_id}
    failed = store.runs(children, status="FAILED")
    search = {"searchFilter": f"tags.`{PARENT_TAG}` = '{info.run_id}'"}
    if objective := next(iter(compared), None):
        search["orderByKey"] = f"metrics.`val_{objective}`"
        search["orderByAsc"] = str(direction(objective) < 0).lower()
    parts = [f"[All trials]({runs_link('', info.experiment_id, **search)})"]
    if failed:
        parts.append(f"**{counted(len(failed), 'trial')} failed**, as listed at the end.")
    boards = [
        (data, board, objective)
        for objective, found in compared.items()
        for data in found
        for board in data.boards
    ]
    for number, (data, board, objective) in enumerate(boards, 1):
        text = leaderboard_table(data, board, objective, _MAX_LINES)
        whole = leaderboard_table(data, board, objective, None)
        parts += _opening(board, replace(text, notes=whole.notes), objective)
        if number <= _MAX_PLOTTED:
            plots = _draw(board, whole, objective, folder, "" if number == 1 else f"_{number}")
            log_plots(store, parent, plots.values())
            links = [
                f"[{label}]({plot_link(info.experiment_id, info.run_id, file.name)})"
                for label, file in plots.items()
            ]
            parts.append(" · ".join(links))
        parts.append(_table(board, text, objective))
    if boards:
        parts += legend([data for data, _, _ in boards])
        parts.append(
            "`knnlab compare` ranks these trials together with the experiment's other runs."
        )
    parts += _failures(failed)
    log_page(store, parent, SUMMARY_FILE, parts)


def _opening(board: Leaderboard, text: TextTable, objective: str) -> Iterator[str]:
    """A table's title and caveats. They come before it, as it may fill several screens."""
    title = f"**{plain(text.title)}**, ranked by validation {plain(objective)}"
    if len(board.seeds) > 1:
        title += f", mean of {len(board.seeds)} seeds"
    if len(board.entries) > _MAX_LINES:
        title += f", best {_MAX_LINES} of {len(board.entries):,}"
    yield title
    # The terminal's notes, except those that explain columns of test scores.
    absent = set(text.header) - {"without"}
    notes = [note for note in text.notes if note.partition(":")[0] not in absent]
    yield from map(plain, [*text.run_notes, *notes])
    best = board.entries[0]
    means = {name: best.score(name).mean for name in best.runs[0].metrics}
    if sentences := second_scores(means, objective):
        yield plain(f"The first line was also scored in another way. {' '.join(sentences)}")


def _table(board: Leaderboard, text: TextTable, objective: str) -> str:
    entries = board.entries[:_MAX_LINES]
    columns = {}
    if len({entry.note for entry in entries}) > 1:  # The notes then name their lines by number.
        columns["#"] = [str(rank) for rank in range(1, len(entries) + 1)]
    columns[f"val_{objective}"] = [shown(e.score(f"val_{objective}").mean) for e in entries]
    if "without" in text.header:
        scores = (_without(entry, objective) for entry in entries)
        columns["without"] = ["-" if score is None else shown(score) for score in scores]
    columns["vs best"] = [entry.verdict.word for entry in entries]
    columns |= {
        key: [plain(entry.settings.get(key, "-")) for entry in entries] for key in text.keys
    }
    runs = (entry.runs[0] for entry in entries)
    columns["run"] = [f"[{r.run_id[:8]}]({run_link('', r.experiment_id, r.run_id)})" for r in runs]
    return table([plain(name) for name in columns], zip(*columns.values(), strict=True))


def _without(entry: Entry, objective: str) -> float | None:
    name = f"val_{objective}{WITHOUT}"
    return entry.score(name).mean if all(name in run.metrics for run in entry.runs) else None


def _draw(
    board: Leaderboard, text: TextTable, objective: str, folder: Path, ending: str
) -> dict[str, Path]:
    """Draw the plots that suit what the table's lines vary. Return the files, by their labels."""
    from knnlab.report.curves import leaderboard_curves, plot_k_curves
    from knnlab.report.ranking_plot import plot_ranking

    name, plots = f"validation {objective}", {}
    other_keys = [key for key in text.keys if key != "model.k"]
    lines = pd.DataFrame(
        {
            "name": describe(row.settings, text.keys),
            "series": describe(row.settings, other_keys),
            "model": entry.settings["model"],
            "score": entry.score(f"val_{objective}").mean,
            "without": _without(entry, objective),
        }
        for entry, row in zip(board.entries, text.rows, strict=True)
    ).drop_duplicates("series")
    if len(lines) > 1:
        path = plots["Plot of the settings, best first"] = folder / f"score_by_setting{ending}.png"
        plot_ranking(lines, path, title=text.title, score_name=name)
    if (curves := leaderboard_curves(board, objective)) is not None:
        path = plots["Plot of the validation score by k"] = folder / f"score_by_k{ending}.png"
        title = text.title + (". The scores may be a leak" if "without" in text.header else "")
        plot_k_curves(curves, path, title=title, score_name=name, direction=direction(objective))
    return plots


def _failures(failed: Sequence[Run]) -> Iterator[str]:
    """Each reason for a failure, after links to the trials that it stopped."""
    in_order = sorted(failed, key=lambda run: natural_order(run.info.run_name))
    reasons = grouped(in_order, lambda run: run.data.tags.get("error", "It could not be logged."))
    for reason, runs in list(reasons.items())[:_MAX_FAILURES]:
        links = ", ".join(
            f"[{plain(info.run_name)}]({run_link('', info.experiment_id, info.run_id)})"
            for info in (run.info for run in runs[:_MAX_FAILURES])
        )
        more = f" and {len(runs) - _MAX_FAILURES:,} more" if len(runs) > _MAX_FAILURES else ""
        yield f"**Failed:** {links}{more}. {plain(reason)}"
    if len(reasons) > _MAX_FAILURES:
        yield "The other failed trials are under All trials, each with its reason."
