"""Shows a tuning's results: in the terminal, as files and plots, and as an MLflow run."""

import json
from dataclasses import replace
from pathlib import Path

from knnlab.commands.records import base_record, log_result_files, metric_names
from knnlab.commands.tune.search import Tuning
from knnlab.config.logged_config import as_params, logged_text
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import WITHOUT, shown
from knnlab.progress import say
from knnlab.project import Project
from knnlab.report.curves import plot_k_curves
from knnlab.report.describe import data_name
from knnlab.report.ranking_plot import plot_ranking
from knnlab.report.run_names import run_name
from knnlab.tracking.location import Location, plot_link
from knnlab.tracking.runs import Run, log_curves, log_folder, log_page, logging_to, new_run, plain
from knnlab.tracking.runs import table as markdown_table

_MAX_CURVES, _PRINTED, _LISTED = 8, 5, 20
_PAGE = "tune.md"
_RULES = {
    "best": "The choice has the best score, which is a little flattering as the best of many.",
    "one_se": "The choice has the largest k within one standard error of the best score.",
}


def print_choice(project: Project, tuning: Tuning, leave_one_out: bool) -> None:
    say("\n".join(_heading(project, tuning, leave_one_out)))
    for score, settings in _best(tuning, _PRINTED):
        say(f"  {score}  {settings}")
    say("\n".join(_choice(tuning)))


def _heading(project: Project, tuning: Tuning, leave_one_out: bool) -> list[str]:
    winner, split = tuning.winner, tuning.trial.split
    kind = "grouped" if tuning.trial.data.source.layout.group else "stratified"
    kind = "forward-in-time" if split.forward else kind
    folds = "leave-one-out" if leave_one_out else f"{kind} folds: {winner.split.folds}"
    return [
        f"{winner.experiment} on {data_name(project, winner, tuning.trial.data.source.rows)}",
        f"{len(tuning.table):,} settings by validation {winner.objective} on "
        f"{split.validates.sum():,} of {len(split.train):,} training rows ({folds})",
    ]


def _best(tuning: Tuning, most: int) -> list[tuple[str, str]]:
    """The score and the settings of the best series, each at its best k."""
    return [
        (f"{shown(row.score)} ± {shown(row.error, like=row.score)}", _settings(tuning, row.Index))
        for row in tuning.ranked.drop_duplicates("series").head(most).itertuples()
    ]


def _choice(tuning: Tuning) -> list[str]:
    score = shown(tuning.table["score"][tuning.chosen])
    chosen = f"Chosen: {_settings(tuning, tuning.chosen)} ({score})"
    return [chosen, *(f"Note: {note}" for note in tuning.notes)]


def _settings(tuning: Tuning, position: int) -> str:
    vote = tuning.candidates[position].model.vote
    return (f"k={vote.k} " if vote else "") + tuning.table["series"][position]


def write_curves(project: Project, tuning: Tuning, folder: Path) -> None:
    """Write every score to curves.csv, and plot the scores.

    One plot by k has the best weighting of each scaler and metric, and the other all of the
    winner's. Several models, or one without a k, get a plot by setting.
    """
    table, winner = tuning.table, tuning.table.iloc[tuning.chosen]
    folder.mkdir(parents=True, exist_ok=True)
    table.drop(columns="search").to_csv(folder / "curves.csv", index=False)
    title = data_name(project, tuning.winner, tuning.trial.data.source.rows)
    if tuning.without is not None:
        title += ". The scores may be a leak"
    lines = tuning.ranked.drop_duplicates("series")
    lines = lines.assign(
        name=[_settings(tuning, position) for position in lines.index],
        model=[tuning.candidates[position].model.name for position in lines.index],
    )
    if lines["k"].hasnans or lines["model"].nunique() > 1:
        score_name = f"validation {tuning.winner.objective}"
        plot_ranking(lines, folder / "by_setting.png", title=title, score_name=score_name)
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
            title=title,
            score_name=f"validation {tuning.winner.objective}, ± 1 standard error",
            direction=direction(tuning.winner.objective),
            chosen=(winner["series"], int(winner["k"])),
        )


def log_tuning(
    project: Project, tuning: Tuning, rule: str, leave_one_out: bool, folder: Path
) -> str:
    """Log the run, with a page that states its choice. Return the lines that link to that page."""
    winner, source = tuning.winner, tuning.trial.data.source
    tags = {
        "data.sha256": source.sha256,
        "data.rows": str(source.rows),
        "split.hash": tuning.trial.split.hash,
    }
    tuned = sorted(tuning.grid.keys() & as_params(winner).keys())
    record = base_record(project, winner, "tune", tags, f"tuned {run_name(winner, tuned)}")
    # A key may hold a column's name, and MLflow refuses most punctuation in a parameter's name.
    keys = [name.replace("/", ".") for name in metric_names("tune", list(tuning.grid))]
    grid = dict(zip(keys, map(json.dumps, tuning.grid.values()), strict=True))
    options = {"tune.rule": rule, "tune.leave_one_out": json.dumps(leave_one_out)}
    metrics = {
        f"val_{winner.objective}": tuning.table["score"].iloc[tuning.chosen],
        "n_settings": len(tuning.table),
    }
    if tuning.without is not None:
        metrics[f"val_{winner.objective}{WITHOUT}"] = tuning.without
    record = replace(
        record, params={**record.params, **grid, **options}, metrics={**metrics, **record.metrics}
    )
    by_k = tuning.table.dropna(subset="k")
    series = {str(name): rows for name, rows in by_k.groupby("series", sort=False)}
    names = metric_names("curve", [name.replace("=", " ") for name in series])
    curves = {
        name: dict(zip(rows["k"], rows["score"], strict=True))
        for name, rows in zip(names, series.values(), strict=True)
    }
    location = Location.of(project.root)
    with logging_to(location) as store, new_run(store, record) as run:
        log_curves(store, run, curves)
        log_result_files(store, run, winner, None)
        log_folder(store, run, folder, "plots")
        heading = ": ".join(_heading(project, tuning, leave_one_out))
        log_page(store, run, _PAGE, _page(tuning, heading, rule, run, folder))
    return location.announce("The tuning", run.info.experiment_id, run.info.run_id, _PAGE)


def _page(tuning: Tuning, heading: str, rule: str, run: Run, folder: Path) -> list[str]:
    """The paragraphs of Markdown that state the choice, its caveats and its closest rivals."""

    def text(line: str) -> str:
        return plain(logged_text(tuning.winner, line))

    chosen, *notes = map(text, _choice(tuning))
    links = [
        f"[Plot {file.stem.replace('_', ' ')}]"
        f"({plot_link(run.info.experiment_id, run.info.run_id, file.name)})"
        for file in sorted(folder.glob("*.png"))
    ]
    rows = [(score, text(settings)) for score, settings in _best(tuning, _LISTED)]
    return [
        f"**{chosen}**",
        *notes,
        text(f"Experiment {heading}. {_RULES[rule]} No test row was scored."),
        " · ".join(links),
        markdown_table(["validation ± standard error", "settings"], rows),
    ]
