"""What Hydra calls for each job: compute one trial in the job's folder and log it."""

import json
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from knnlab.config.compose import checked
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.errors import UserError, hide_secrets
from knnlab.evaluation.result import METRICS_FILE, Result
from knnlab.stages.describe import data_name, score_report
from knnlab.stages.records import base_record, log_result_files, mlflow_experiment, result_record
from knnlab.stages.trial import Trial
from knnlab.tracking.location import Location
from knnlab.tracking.runs import PARENT_TAG, Record, close_abandoned, discard, new_run
from knnlab.tracking.store import Run, Store, StoreError, open_store


class SweepStopped(BaseException):
    """Ends a sweep at once. Hydra would catch an `Exception` and start the next job."""


@dataclass(frozen=True)
class SingleJob:
    project: Project

    def __call__(self, job: DictConfig) -> None:
        config, folder = checked(job), Path(HydraConfig.get().runtime.output_dir)
        trial = Trial(self.project, config)
        base = base_record(self.project, config, "run", {})
        with open_store(Location.of(self.project.root)) as store:
            close_abandoned(store)
            try:
                result = trial.result(folder)
            except Exception as error:
                _log_failure(store, base, config, _reason(error, folder))
                raise
            print(f"{score_report(self.project, config, result)}\n  Files: {folder}", flush=True)
            _log_result(store, base, trial, result)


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
    error: str | None = None


@dataclass(frozen=True)
class SweepJob:
    """Launchers pickle this and call it in their workers."""

    project: Project
    location: Location
    parent_id: str
    plan: tuple[PlannedTrial, ...]
    ks: frozenset[int]

    def __call__(self, job: DictConfig) -> TrialReport:
        hydra = HydraConfig.get()
        config, planned = checked(job), self.plan[hydra.job.num]
        try:
            with open_store(self.location) as store:
                report, line = self._run(store, config, planned, Path(hydra.runtime.output_dir))
        except StoreError as error:
            raise SweepStopped(str(error)) from None
        print(f"[{hydra.job.num + 1}/{len(self.plan)}] {planned.name}: {line}", flush=True)
        return report

    def _run(
        self, store: Store, config: Config, planned: PlannedTrial, folder: Path
    ) -> tuple[TrialReport, str]:
        tags = {PARENT_TAG: self.parent_id, "trial": planned.key}
        experiment_id = store.experiment_id(mlflow_experiment(self.project, config))
        earlier = store.runs(tags, experiment_ids=[experiment_id])
        if done := next((run for run in earlier if run.info.status == "FINISHED"), None):
            if not Trial(self.project, config).kept_result(folder):
                scores = {n: v for n, v in done.data.metrics.items() if "/" not in n}
                (folder / METRICS_FILE).write_text(json.dumps(scores, indent=2) + "\n")
            return TrialReport(done.info.run_id, experiment_id, done.data.metrics), "done before"
        for attempt in earlier:
            discard(store, attempt)
        base = replace(base_record(self.project, config, "trial", tags), name=planned.name)
        try:
            trial = Trial(self.project, config, self.ks)
            result = trial.result(folder)
        except Exception as error:
            reason = _reason(error, folder)
            run = _log_failure(store, base, config, reason)
            return TrialReport(run.info.run_id, experiment_id, {}, reason), f"FAILED. {reason}"
        run, metrics = _log_result(store, base, trial, result), result.metrics
        line = (
            f"validation {config.objective} {metrics[f'val_{config.objective}']:.4f}, test "
            f"{metrics[config.objective]:.4f} "
            f"({data_name(self.project, config, result.facts.source.rows)})"
        )
        return TrialReport(run.info.run_id, experiment_id, metrics), line


def _log_result(store: Store, base: Record, trial: Trial, result: Result) -> Run:
    with new_run(store, result_record(base, trial.config, result, trial.seconds)) as run:
        log_result_files(store, run, trial.config, result)
    return run


def _log_failure(store: Store, base: Record, config: Config, reason: str) -> Run:
    with new_run(store, replace(base, tags={**base.tags, "error": reason}), status="FAILED") as run:
        log_result_files(store, run, config, None)
    return run


def _reason(error: Exception, folder: Path) -> str:
    if isinstance(error, UserError | OSError):
        return hide_secrets(str(error))
    details = folder / "error.txt"
    details.write_text(hide_secrets("".join(traceback.format_exception(error))), encoding="utf-8")
    return hide_secrets(f"{type(error).__name__}: {error} (traceback in {details})")
