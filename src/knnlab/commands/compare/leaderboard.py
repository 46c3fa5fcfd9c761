"""Picks the runs to compare from the store, ranks them and judges their differences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import isclose
from typing import Any

from knnlab.commands.compare.present import Present
from knnlab.comparison.leaderboards import (
    DataLeaderboards,
    Leaderboard,
    grouped,
    is_result,
    sort_into_leaderboards,
    validation_rows,
)
from knnlab.comparison.recommendation import in_order
from knnlab.config.compose import ProjectLoader
from knnlab.config.identity import file_hash
from knnlab.config.overrides import quote
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import USUAL, is_own
from knnlab.evaluation.paired import UNKNOWN, PairedTest, Verdict
from knnlab.progress import counted, printable, progress
from knnlab.project import Project
from knnlab.tracking.experiments import plain_names
from knnlab.tracking.location import SIMULATED
from knnlab.tracking.runs import PARENT_TAG
from knnlab.tracking.store import LoggedRun, Store, finished_runs


@dataclass(frozen=True)
class Results:
    """Finished runs that have scores, newest first."""

    runs: Sequence[LoggedRun]
    experiment_names: dict[str, str]  # as `plain_names` gives them, by MLflow's id

    def is_simulated(self, run: LoggedRun) -> bool:
        return self.experiment_names[run.experiment_id] != run.tags["experiment"]

    def where(self, wanted: Callable[[LoggedRun], bool]) -> "Results":
        return replace(self, runs=[run for run in self.runs if wanted(run)])

    def data_files(self) -> list[str]:
        """Describe each file that there are runs on."""
        files = []
        for sha256, runs in grouped(self.runs, lambda run: run.tags["data.sha256"]).items():
            simulated = "simulated, " if self.is_simulated(runs[0]) else ""
            details = f"{simulated}sha256 {sha256[:8]}, {counted(len(runs), 'run')}"
            files.append(f"{runs[0].tags['data.file']} ({details})")
        return files


def config_to_rank(project: Project, name: str | None, objective: Any) -> Config:
    """The config of this experiment, or of the first, with `objective` if that is given."""
    loader = ProjectLoader(project)
    if name and name not in loader.experiments.names:
        name = name.removesuffix(SIMULATED)  # as MLflow lists it
    return loader.config([f"experiment={quote(name)}"] if name else []).ranked_by(objective)


def results_on_file(
    project: Project, store: Store, config: Config, path: str | None
) -> tuple[Results, str]:
    """Return the experiment's runs that can be ranked, and a message about those left out.

    With a `path`, only the runs on that file's present content are taken.
    """
    experiment, names = config.experiment, plain_names(store)
    ids = [id_ for id_, name in names.items() if name in (experiment, experiment + SIMULATED)]
    runs = [run for run in finished_runs(store, ids) if run.tags.get("experiment") == experiment]
    results = Results(runs, names).where(is_result)
    if not results.runs:
        raise UserError(
            f"Experiment {experiment} has no finished runs in {store.location}. Make one with "
            f"`knnlab run experiment={experiment}`."
        )
    notes = []
    if path is not None:
        sha256 = file_hash(project.root / path) if (project.root / path).exists() else None
        if others := results.where(lambda run: run.tags["data.sha256"] != sha256).data_files():
            listed = "".join(f"\n  {printable(file)}" for file in others)
            notes = [f"There are runs on other data (see them with --data FILE or --all):{listed}"]
        results = results.where(lambda run: run.tags["data.sha256"] == sha256)
        if not results.runs:
            cause = f"No run used {path} as it is now" if sha256 else f"{path} does not exist"
            raise UserError(f"{cause}.\n{notes[0]}")
    project.make_importable()  # for an objective that the project defines
    results, left_out = _with_objective(store, results, config)
    return results, "\n".join(left_out + notes)


def _with_objective(store: Store, results: Results, config: Config) -> tuple[Results, list[str]]:
    """Keep the runs of the config's task that its objective scored. Say how many others go."""
    objective, notes = config.objective, []
    own = results.where(lambda run: run.params.get("task", "classification") == config.task)
    if left := len(results.runs) - len(own.runs):
        (other,) = USUAL.keys() - {config.task}
        notes = [
            f"Runs of task={other} left out: {left:,}. See them with --objective {USUAL[other]}."
        ]
    if not own.runs:
        raise UserError(f"No run has task={config.task}. {notes[0]}")
    scored = own.where(lambda run: _is_scored(store, run, objective))
    if not scored.runs:
        fix = f"`knnlab run objective={objective}`"
        raise UserError(f"No run was scored by {objective} as it is now. Make one with {fix}.")
    if left := len(own.runs) - len(scored.runs):
        notes.insert(
            0, f"Runs left out, since {objective} as it is now did not score them: {left:,}."
        )
    return scored, notes


def _is_scored(store: Store, run: LoggedRun, objective: str) -> bool:
    """A project's own objective may have been edited, so its logged score is computed again."""
    logged = run.metrics.get(f"val_{objective}")
    if logged is None:
        return False
    rows = validation_rows(store, [run]) if is_own(objective) else None
    return isclose(rows[0].score(objective), logged) if rows else objective in run.metrics


def compare_sweep(store: Store, parent_id: str) -> dict[str, list[DataLeaderboards]]:
    """Rank a sweep's own trials. Return the leaderboards of each objective that they ran with."""
    names = plain_names(store)
    trials = filter(is_result, finished_runs(store, list(names), (PARENT_TAG, parent_id)))
    by_objective = grouped(trials, lambda run: run.params["objective"])
    present = Present(Project(store.location.root), store)
    return {
        objective: compare(store, Results(runs, names), objective, present)
        for objective, runs in by_objective.items()
    }


def compare(
    store: Store, results: Results, objective: str, present: Present
) -> list[DataLeaderboards]:
    """Rank and judge the runs. Those under the project's present settings come first."""
    found = sort_into_leaderboards(results.runs, objective, results.is_simulated, present.why_apart)
    compared = [in_order(data, present.has_seed) for data in found]
    compared.sort(key=lambda data: bool(data.boards[0].apart))
    entries = sum(len(board.entries) for data in compared for board in data.boards)
    with progress("Comparing", entries) as advance:
        return [
            replace(data, boards=[_judged(store, b, objective, advance) for b in data.boards])
            for data in compared
        ]


def _judged(
    store: Store, board: Leaderboard, objective: str, advance: Callable[[float], object]
) -> Leaderboard:
    """Give each line its verdict, by a paired test against the best line's validation answers."""

    def answers() -> Iterator[list[LabelledPredictions] | None]:
        for entry in board.entries:
            yield validation_rows(store, entry.runs)
            advance(1)

    each = answers()
    if best := next(each):
        rest = PairedTest(best, objective).verdicts(each)
    else:
        rest = [UNKNOWN] * (len(board.entries) - 1)
    pairs = zip(board.entries, [Verdict("best"), *rest], strict=True)
    return replace(board, entries=[replace(entry, verdict=verdict) for entry, verdict in pairs])
