"""What Hydra calls for each job: compute one trial in the job's folder and log it."""

import json
import re
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from knnlab.commands.records import base_record, log_result_files, mlflow_experiment, result_record
from knnlab.config.compose import CONFIG_NAME, ProjectLoader, checked
from knnlab.config.logged_config import logged_text
from knnlab.config.schema import Config
from knnlab.errors import UserError, hide_secrets
from knnlab.evaluation.result import METRICS_FILE, Result, shown
from knnlab.progress import say
from knnlab.project import Project
from knnlab.report.describe import data_name, score_report
from knnlab.report.run_names import run_name
from knnlab.runner.trial import Trial
from knnlab.tracking.failures import StoreError
from knnlab.tracking.location import Location
from knnlab.tracking.runs import (
    NOTE_TAG,
    PARENT_TAG,
    Record,
    Run,
    discard_unfinished,
    log_once,
    logging_to,
    new_run,
    plain,
    sole_finished,
)
from knnlab.tracking.store import Store, open_store

MakeTrial = Callable[[Project, Config], Trial]
# Overrides that stay out of a run's name: they are shown elsewhere, or change no result.
_UNNAMED = re.compile(
    r"\W*(experiment|data\.path|model\._target_"
    r"|note|threads|trusted_types|share_ids|cache|tracking)\b"
)


class SweepStopped(BaseException):
    """Ends a sweep at once. Hydra would catch an `Exception` and start the next job."""


@dataclass(frozen=True)
class SingleJob:
    project: Project
    make_trial: MakeTrial

    def __call__(self, job: DictConfig) -> Result | Exception:
        """Return a user's error instead of raising it, or Hydra would add a line of its own."""
        try:
            return self._run(job)
        except (UserError, OSError, MemoryError) as error:
            return error

    def _run(self, job: DictConfig) -> Result:
        trial = self.make_trial(self.project, checked(job))
        config, folder = trial.config, Path(HydraConfig.get().runtime.output_dir)
        lines = [line for line in HydraConfig.get().overrides.task if not _UNNAMED.match(line)]
        base = base_record(self.project, config, "run", {}, run_name(config, lines))
        with logging_to(Location.of(self.project.root)) as store:
            try:
                result = trial.result(folder)
            except Exception as error:
                _log_failure(store, base, config, _reason(error, folder))
                raise
            same = {"kind": "run", "fingerprint": trial.fingerprint}
            try:
                discard_unfinished(store, base.experiment, same)
                _log_result(store, base, trial, result)
            finally:  # the score is shown even if the store fails
                say(f"{score_report(self.project, config, result)}\n  Files: {folder}")
        return result


def run_single(project: Project, overrides: list[str], make_trial: MakeTrial = Trial) -> Result:
    """Score one config as a Hydra job, and log it."""
    loader = ProjectLoader(project)
    loader.config(overrides)  # for its plainer messages
    job = Hydra("knnlab", loader).run(CONFIG_NAME, SingleJob(project, make_trial), overrides)
    if isinstance(job.return_value, Exception):
        raise job.return_value
    return job.return_value


@dataclass(frozen=True)
class PlannedTrial:
    overrides: tuple[str, ...]
    name: str
    key: str  # equal for the same trial in a later attempt at the sweep
    search_key: str  # equal for trials that share their neighbour searches


@dataclass(frozen=True)
class TrialReport:
    run_id: str
    experiment_id: str
    metrics: Mapping[str, float]
    summary: str
    error: str | None = None


@dataclass(frozen=True)
class SweepJob:
    """Runs one trial of a sweep. Launchers pickle this object and call it in their workers."""

    project: Project
    location: Location
    parent_id: str
    plan: tuple[PlannedTrial, ...]
    ks: frozenset[int]
    total: int = 0  # of trials; a search adds them to `plan` as it goes
    quiet: bool = False  # for workers whose output nobody sees

    def __call__(self, job: DictConfig) -> TrialReport:
        hydra = HydraConfig.get()
        config, planned = checked(job), self.plan[hydra.job.num]
        try:
            with open_store(self.location) as store:
                report = self._run(store, config, planned, Path(hydra.runtime.output_dir))
        except StoreError as error:
            raise SweepStopped(str(error)) from None
        if not self.quiet:
            self.announce(hydra.job.num, report.summary)
        return report

    def announce(self, number: int, summary: str) -> None:
        say(f"[{number + 1}/{self.total}] {self.plan[number].name}: {summary}")

    def _run(
        self, store: Store, config: Config, planned: PlannedTrial, folder: Path
    ) -> TrialReport:
        tags = {PARENT_TAG: self.parent_id, "trial": planned.key}
        experiment = mlflow_experiment(self.project, config)
        if done := sole_finished(store, experiment, tags):
            if not Trial(self.project, config).cached_result(folder):
                scores = {
                    name: score
                    for name, score in done.data.metrics.items()
                    if "/" not in name and name not in done.data.params
                }
                (folder / METRICS_FILE).write_text(json.dumps(scores, indent=2) + "\n")
            return _report(done, done.data.metrics, "done before")
        base = base_record(self.project, config, "trial", tags, planned.name)
        try:
            trial = Trial(self.project, config, self.ks)
            if trial.search_key != planned.search_key:
                raise UserError("The data or code changed after the sweep began. Run it again.")
            result = trial.result(folder)
        except Exception as error:
            discard_unfinished(store, experiment, tags)
            reason = _reason(error, folder)
            run = _log_failure(store, base, config, reason)
            return _report(run, {}, f"FAILED. {reason}", reason)
        run = log_once(store, experiment, tags, lambda: _log_result(store, base, trial, result))
        summary = (
            f"validation {config.objective} {shown(result.metrics[f'val_{config.objective}'])}, "
            f"test {shown(result.metrics[config.objective])} "
            f"({data_name(self.project, config, result.info.source.rows)})"
        )
        return _report(run, result.metrics, summary)


def _report(
    run: Run, metrics: Mapping[str, float], summary: str, error: str | None = None
) -> TrialReport:
    return TrialReport(run.info.run_id, run.info.experiment_id, metrics, summary, error)


def _log_result(store: Store, base: Record, trial: Trial, result: Result) -> Run:
    with new_run(store, result_record(base, trial.config, result, trial.seconds)) as run:
        log_result_files(store, run, trial.config, result)
    return run


def _log_failure(store: Store, base: Record, config: Config, reason: str) -> Run:
    reason = logged_text(config, reason)
    tags = {**base.tags, "error": reason, NOTE_TAG: plain(f"Failed: {reason}")}
    with new_run(store, replace(base, tags=tags), status="FAILED") as run:
        log_result_files(store, run, config, None)
    return run


def _reason(error: Exception, folder: Path) -> str:
    if isinstance(error, UserError | OSError):
        return hide_secrets(str(error))
    details = folder / "error.txt"
    details.write_text(hide_secrets("".join(traceback.format_exception(error))), encoding="utf-8")
    return hide_secrets(f"{type(error).__name__}: {error} (traceback in {details})")
