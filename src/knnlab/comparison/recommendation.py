"""Picks the run to recommend, and its rivals.

The rivals are baselines, the tuned choice and the champion. No test score is read here.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from knnlab.comparison.leaderboards import (
    DataLeaderboards,
    Entry,
    Leaderboard,
    WhyApart,
    grouped,
    validation_rows,
)
from knnlab.comparison.parameters import Settings, differing, model_choices
from knnlab.errors import UserError
from knnlab.evaluation.baseline import Baseline
from knnlab.evaluation.paired import PairedTest, Word
from knnlab.settings import FORWARD
from knnlab.tracking.registry import champions, run_or_none
from knnlab.tracking.store import LoggedRun, Store, as_logged, finished_runs

Role = Literal["constant", "model", "tuned", "champion"]


@dataclass(frozen=True)
class Rival:
    """Something that the report measures the recommended run against."""

    role: Role
    settings: Settings
    validation: float | None = None  # on the recommended run's validation rows
    verdict: Word = "unknown"
    rank: int | None = None  # of its line in the leaderboard
    remark: str = ""
    is_apart: bool = False  # whether it was run under other settings than the project's


def flaws(data: DataLeaderboards, board: Leaderboard) -> list[str]:
    """Why a leaderboard's scores may be higher than new rows would get."""
    ordered = any(other.optimistic for other in data.boards)
    group = next((other.split.group for other in data.boards if other.split.group), None)
    forward = board.split.name in FORWARD
    found = []
    if ordered and not forward:
        found.append("the rows are ordered, and this split lets later rows predict earlier ones")
    if group and not (board.split.group or forward):
        found.append(f"rows that share a {group!r} can be on both sides of this split")
    if board.batch:
        found.append("in batch mode, a row's answer depends on the rows predicted with it")
    return found


def in_order(data: DataLeaderboards, has_seed: Callable[[LoggedRun], bool]) -> DataLeaderboards:
    """Put the leaderboard to recommend from first, and those that are set apart last.

    The project's split has the rows of the newest run with its settings and seed. A leaderboard
    that lacks those rows is set apart too.
    """
    runs = [run for board in data.boards if not board.apart for run in board.runs if has_seed(run)]
    newest = max(runs, key=lambda run: run.started).tags["split.hash"] if runs else None

    def checked(board: Leaderboard) -> Leaderboard:
        if board.apart or any(run.tags["split.hash"] == newest for run in board.runs):
            return board
        if any(map(has_seed, board.runs)):
            return replace(board, apart=("A newer run of the same split has other rows.",))
        return replace(board, apart=("Its split.seed is not the project's.",))

    def order(board: Leaderboard) -> tuple[int, ...]:
        lines, seeds = len(board.entries), len(board.seeds)
        return bool(board.apart), len(flaws(data, board)), -lines, -seeds

    return replace(data, boards=sorted(map(checked, data.boards), key=order))


def recommended(data: DataLeaderboards) -> Entry | None:
    """The best line under the project's present settings, of leaderboards that are `in_order`."""
    return None if data.boards[0].apart else data.boards[0].entries[0]


def verdict_line(data: DataLeaderboards, experiment: str) -> str:
    """Name the recommended run in a sentence, or say how to get one."""
    if best := recommended(data):
        text = f"Recommended for {data}: run {best.runs[0].run_id[:8]} ({best.runs[0].name})."
        if reasons := flaws(data, data.boards[0]):
            text += f" Its score may be too good for new rows: {'; '.join(reasons)}."
        return f"{text} Read the notes under its table." if best.note else text
    return (
        f"No run on {data} is recommended, because none is under the project's present columns, "
        f"costs, objective and split. Make one with `knnlab run experiment={experiment}`, or "
        "write the settings that you want into params.yaml."
    )


def _rival_at(board: Leaderboard, entry: Entry, role: Role, objective: str) -> Rival:
    score, rank = entry.score(f"val_{objective}").mean, board.entries.index(entry) + 1
    return Rival(role, entry.settings, score, entry.verdict.word, rank)


def other_models(board: Leaderboard, objective: str) -> list[Rival]:
    """The best line of each other kind of model. `_constant` stands in for model=majority."""
    kinds = grouped(
        board.entries, lambda e: (e.settings["model"], e.settings.get("model._target_"))
    )
    best = [lines[0] for lines in kinds.values()][1:]
    return [
        _rival_at(board, e, "model", objective) for e in best if e.settings["model"] != "majority"
    ]


def line_with(board: Leaderboard, params: Settings) -> Entry | None:
    """The best line that has these parameters' features, scaler, model and decision."""
    wanted = model_choices(params)
    same = (e for e in board.entries if not differing([model_choices(e.settings), wanted]))
    return next(same, None)


def _same_rows(board: Leaderboard, tags: Settings) -> bool:
    """Whether a run with these tags was validated on exactly the rows of this leaderboard."""
    own = [(run.tags["data.sha256"], run.tags["split.hash"]) for run in board.entries[0].runs]
    return own == [(tags.get("data.sha256"), tags.get("split.hash"))]


def rivals(
    store: Store,
    board: Leaderboard,
    objective: str,
    tuning: LoggedRun | None,
    registered_as: str,
    why_apart: WhyApart,
) -> list[Rival]:
    found = (
        _constant(store, board, objective),
        *other_models(board, objective),
        tuning and _tuned(tuning, board, objective),
        _champion(store, registered_as, board, objective, why_apart),
    )
    return [rival for rival in found if rival]


def tunings(store: Store, board: Leaderboard, why_apart: WhyApart) -> list[LoggedRun]:
    """The runs of `knnlab tune` on this data under the present settings.

    The last is the newest, of those on this leaderboard's rows if there are any.
    """
    best = board.entries[0].runs[0]
    everywhere = [experiment.experiment_id for experiment in store.experiments()]
    runs = [
        run
        for run in finished_runs(store, everywhere, ("kind", "tune"))
        if all(run.tags.get(name) == best.tags[name] for name in ("experiment", "data.sha256"))
        and run.params["data.target"] == best.params["data.target"]
        and not why_apart(run)
    ]
    return sorted(runs, key=lambda run: (_same_rows(board, run.tags), run.started))


def _constant(store: Store, board: Leaderboard, objective: str) -> Rival | None:
    if best := validation_rows(store, board.entries[0].runs):
        with suppress(UserError):  # a project's own objective may have no score for a constant
            constant = [Baseline(rows.true, rows).answers(objective) for rows in best]
            score = sum(rows.score(objective) for rows in constant) / len(constant)
            (verdict,) = PairedTest(best, objective).verdicts([constant])
            return Rival("constant", {}, score, verdict.word)
    return None


def _tuned(run: LoggedRun, board: Leaderboard, objective: str) -> Rival:
    if entry := line_with(board, run.params):
        return _rival_at(board, entry, "tuned", objective)
    if _same_rows(board, run.tags) and run.params.get("tune.leave_one_out") != "true":
        score = run.metrics.get(f"val_{objective}")
        remark = "It has no run on this split yet, so it has no test score and is not ranked."
        return Rival("tuned", run.params, score, remark=remark)
    return Rival("tuned", run.params, remark="It was validated on other rows, so cannot be ranked.")


def _champion(
    store: Store, name: str, board: Leaderboard, objective: str, why_apart: WhyApart
) -> Rival | None:
    if (champion := champions(store).get(name)) is None:
        return None
    logged = run_or_none(store, champion.run_id)
    if logged is None or "fingerprint" not in logged.data.tags:
        return Rival("champion", {}, remark=f"Version {champion.version} has no run to compare.")
    run = as_logged(logged)
    for entry in board.entries:
        if any(own.tags["fingerprint"] == run.tags["fingerprint"] for own in entry.runs):
            return _rival_at(board, entry, "champion", objective)
    if reasons := why_apart(run):
        remark = " ".join([f"Version {champion.version} cannot be compared.", *reasons])
        return Rival("champion", run.params, remark=remark, is_apart=True)
    origin = f"Version {champion.version} comes from another run, on {run.tags['data.file']}"
    origin += f" ({int(run.tags['data.rows']):,} rows, split {run.params['split']})"
    if twin := line_with(board, run.params):
        remark = f"{origin}; this is the score of its settings on these rows."
        return replace(_rival_at(board, twin, "champion", objective), remark=remark)
    return Rival("champion", run.params, remark=f"{origin}; its settings have no score here.")
