"""Shows a tuning's results: in the terminal, as files and plots, and as an MLflow run."""

import json
from dataclasses import replace
from pathlib import Path

from knnlab.commands.records import base_record, log_result_files, metric_names
from knnlab.commands.tune.search import Tuning
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import shown
from knnlab.progress import say
from knnlab.project import Project
from knnlab.report.curves import plot_k_curves
from knnlab.report.describe import data_name
from knnlab.report.run_names import run_name
from knnlab.tracking.location import Location
from knnlab.tracking.runs import log_curves, log_folder, logging_to, new_run

_MAX_CURVES, _PRINTED = 8, 5


def print_choice(project: Project, tuning: Tuning, leave_one_out: bool) -> None:
    winner, split, table = tuning.winner, tuning.trial.split, tuning.table
    kind = "forward-in-time" if split.forward else "stratified"
    folds = "leave-one-out" if leave_one_out else f"{kind} folds: {winner.split.folds}"
    say(
        f"{winner.experiment} on {data_name(project, winner, tuning.trial.data.source.rows)}\n"
        f"{len(table):,} settings by validation {winner.objective} on "
        f"{split.validates.sum():,} of {len(split.train):,} training rows ({folds})"
    )

    def settings(position: int) -> str:
        vote = tuning.candidates[position].model.vote
        return (f"k={vote.k} " if vote else "") + table["series"][position]

    for row in tuning.ranked.drop_duplicates("series").head(_PRINTED).itertuples():
        say(f"  {shown(row.score)} ± {shown(row.error, like=row.score)}  {settings(row.Index)}")
    say(f"Chosen: {settings(tuning.chosen)} ({shown(table['score'][tuning.chosen])})")
    for note in tuning.notes:
        say(f"Note: {note}")


def write_curves(project: Project, tuning: Tuning, folder: Path) -> None:
    """Write every score to curves.csv, and draw two plots of the scores by k.

    One has the best weighting of each scaler and metric, and the other all of the winner's.
    """
    table, winner = tuning.table, tuning.table.iloc[tuning.chosen]
    folder.mkdir(parents=True, exist_ok=True)
    table.drop(columns="search").to_csv(folder / "curves.csv", index=False)
    if not tuning.winner.model.vote:
        return
    table = table.dropna(subset="k").astype({"k": int})
    ranked = table.loc[[tuning.chosen, *tuning.ranked.dropna(subset="k").index]]
    views = {
        "by_scaler_and_metric": ranked.drop_duplicates("search"),
        "by_weighting": ranked[ranked["search"] == winner["search"]].drop_duplicates("series"),
    }
    for name, best in views.items():
        plot_k_curves(
            table[table["series"].isin(best["series"].head(_MAX_CURVES))],
            folder / f"{name}.png",
            title=data_name(project, tuning.winner, tuning.trial.data.source.rows),
            score_name=f"validation {tuning.winner.objective}, ± 1 standard error",
            direction=direction(tuning.winner.objective),
            chosen=(winner["series"], int(winner["k"])),
        )


def log_tuning(project: Project, tuning: Tuning, settings: dict[str, str], folder: Path) -> None:
    winner, source = tuning.winner, tuning.trial.data.source
    tags = {
        "data.sha256": source.sha256,
        "data.rows": str(source.rows),
        "split.hash": tuning.trial.split.hash,
    }
    record = base_record(project, winner, "tune", tags)
    # A key may hold a column's name, and MLflow refuses most punctuation in a parameter's name.
    keys = [name.replace("/", ".") for name in metric_names("tune", list(tuning.grid))]
    grid = dict(zip(keys, map(json.dumps, tuning.grid.values()), strict=True))
    record = replace(
        record,
        name=f"tuned {run_name(winner)}",
        params={**record.params, **grid, **settings},
        metrics={f"val_{winner.objective}": tuning.table["score"].iloc[tuning.chosen]},
    )
    by_k = tuning.table.dropna(subset="k")
    series = {str(name): rows for name, rows in by_k.groupby("series", sort=False)}
    names = metric_names("curve", [name.replace("=", " ") for name in series])
    curves = {
        name: dict(zip(rows["k"], rows["score"], strict=True))
        for name, rows in zip(names, series.values(), strict=True)
    }
    with logging_to(Location.of(project.root)) as store, new_run(store, record) as run:
        log_curves(store, run, curves)
        log_result_files(store, run, winner, None)
        log_folder(store, run, folder, "plots")
