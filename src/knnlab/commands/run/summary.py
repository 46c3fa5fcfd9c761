"""Writes the ranking of a sweep's trials that the sweep's link opens in MLflow."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.comparison.leaderboards import DataLeaderboards, Leaderboard
from knnlab.comparison.tables import leaderboard_table, legend
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import shown
from knnlab.tracking.location import run_link, runs_link
from knnlab.tracking.runs import PARENT_TAG, Run, log_folder, plain, table
from knnlab.tracking.store import Store

Compared = Mapping[str, Sequence[DataLeaderboards]]  # by objective
SUMMARY_FILE = "sweep.md"
_MAX_LINES = 50


def log_summary(store: Store, parent: Run, compared: Compared) -> None:
    """Rank the trials by validation, beside the settings that vary. Test scores are left out."""
    info, objective = parent.info, next(iter(compared))
    ranked = runs_link(
        "",
        info.experiment_id,
        searchFilter=f"tags.`{PARENT_TAG}` = '{info.run_id}'",
        orderByKey=f"metrics.`val_{objective}`",
        orderByAsc=str(direction(objective) < 0).lower(),
    )
    links = []
    for plot in store.client.list_artifacts(info.run_id, "plots"):
        # MLflow shows another of a run's files only on a fresh page, which the query opens.
        page = run_link(f"?view={info.experiment_id}", info.experiment_id, info.run_id, plot.path)
        links.append(f"[Plot of the validation score by k]({page})")
    links.append(f"[All trials]({ranked})")
    meanings = legend([data for found in compared.values() for data in found])
    tables = [
        part
        for objective, found in compared.items()
        for data in found
        for board in data.boards
        for part in _table(data, board, objective)
    ]
    with TemporaryDirectory() as scratch:
        text = "\n\n".join([" · ".join(links), *tables, *meanings])
        Path(scratch, SUMMARY_FILE).write_text(text, encoding="utf-8")
        log_folder(store, parent, Path(scratch))


def _table(data: DataLeaderboards, board: Leaderboard, objective: str) -> Iterator[str]:
    text, rows = leaderboard_table(data, board, objective, _MAX_LINES), []
    for entry in board.entries[:_MAX_LINES]:
        run = entry.runs[0]
        rows.append(
            [
                shown(entry.score(f"val_{objective}").mean),
                entry.verdict.word,
                *(plain(entry.settings.get(key, "-")) for key in text.keys),
                f"[{run.run_id[:8]}]({run_link('', run.experiment_id, run.run_id)})",
            ]
        )
    title = f"**{plain(text.title)}**, ranked by validation {plain(objective)}"
    if len(board.seeds) > 1:
        title += f", mean of {len(board.seeds)} seeds"
    if len(board.entries) > _MAX_LINES:
        title += f", best {_MAX_LINES} of {len(board.entries):,}"
    yield title
    header = [f"val_{objective}", "vs best", *text.keys, "run"]
    yield table([plain(name) for name in header], rows)
