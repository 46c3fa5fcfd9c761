"""Finds what the recommended run is compared with: baselines, the tuned choice, the champion."""

from contextlib import suppress
from dataclasses import replace

from knnlab.commands.compare.leaderboard import validation_rows
from knnlab.comparison.leaderboards import Leaderboard
from knnlab.comparison.recommendation import (
    Rival,
    constant_answer,
    line_with,
    other_models,
    rival_at,
    same_rows,
)
from knnlab.errors import UserError
from knnlab.evaluation.paired import PairedTest
from knnlab.tracking.reading import LoggedRun, as_logged, finished_runs
from knnlab.tracking.registry import champions, run_or_none
from knnlab.tracking.store import Store


def rivals(
    store: Store, board: Leaderboard, objective: str, tuning: LoggedRun | None, registered_as: str
) -> list[Rival]:
    found = (
        _constant(store, board, objective),
        *other_models(board, objective),
        tuning and _tuned(tuning, board, objective),
        _champion(store, registered_as, board, objective),
    )
    return [rival for rival in found if rival]


def last_tuning(store: Store, board: Leaderboard) -> LoggedRun | None:
    """The newest `knnlab tune` on this data and label, on this split if there is one."""
    best = board.entries[0].runs[0]
    everywhere = [experiment.experiment_id for experiment in store.experiments()]
    runs = [
        run
        for run in finished_runs(store, everywhere, ("kind", "tune"))
        if all(run.tags.get(name) == best.tags[name] for name in ("experiment", "data.sha256"))
        and run.params["data.target"] == best.params["data.target"]
    ]
    return max(runs, key=lambda run: (same_rows(board, run.tags), run.started), default=None)


def _constant(store: Store, board: Leaderboard, objective: str) -> Rival | None:
    if best := validation_rows(store, board.entries[0].runs):
        with suppress(UserError):  # a project's own objective may have no score for a constant
            constant = [constant_answer(rows, objective) for rows in best]
            score = sum(rows.score(objective) for rows in constant) / len(constant)
            (verdict,) = PairedTest(best, objective).verdicts([constant])
            return Rival("constant", {}, score, verdict.word)
    return None


def _tuned(run: LoggedRun, board: Leaderboard, objective: str) -> Rival:
    if entry := line_with(board, run.params):
        return rival_at(board, entry, "tuned", objective)
    if same_rows(board, run.tags) and run.params.get("tune.leave_one_out") != "true":
        score = run.metrics.get(f"val_{objective}")
        remark = "It has no run on this split yet, so it has no test score and is not ranked."
        return Rival("tuned", run.params, score, remark=remark)
    return Rival("tuned", run.params, remark="It was validated on other rows, so cannot be ranked.")


def _champion(store: Store, name: str, board: Leaderboard, objective: str) -> Rival | None:
    if (champion := champions(store).get(name)) is None:
        return None
    logged = run_or_none(store, champion.run_id)
    if logged is None or "fingerprint" not in logged.data.tags:
        return Rival("champion", {}, remark=f"Version {champion.version} has no run to compare.")
    run = as_logged(logged)
    for entry in board.entries:
        if any(own.tags["fingerprint"] == run.tags["fingerprint"] for own in entry.runs):
            return rival_at(board, entry, "champion", objective)
    origin = f"Version {champion.version} comes from another run, on {run.tags['data.file']}"
    origin += f" ({int(run.tags['data.rows']):,} rows, split {run.params['split']})"
    if twin := line_with(board, run.params):
        remark = f"{origin}; this is the score of its settings on these rows."
        return replace(rival_at(board, twin, "champion", objective), remark=remark)
    return Rival("champion", run.params, remark=f"{origin}; its settings have no score here.")
