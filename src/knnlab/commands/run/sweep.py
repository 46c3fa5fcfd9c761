"""A sweep: its trials are planned and checked, then run as Hydra jobs under one parent run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, cast, runtime_checkable

import pandas as pd
from filelock import FileLock
from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from knnlab.commands.compare.leaderboard import compare_sweep
from knnlab.commands.records import base_record
from knnlab.commands.run.job import PlannedTrial, SweepJob, SweepStopped, TrialReport
from knnlab.commands.run.space import MAX_TRIALS, Point, dimension, points, size
from knnlab.commands.run.summary import log_summary
from knnlab.comparison.leaderboards import DataLeaderboards
from knnlab.config.compose import CONFIG_NAME, ProjectLoader
from knnlab.config.identity import digest
from knnlab.config.logged_config import as_params
from knnlab.config.overrides import parse
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.report.run_names import run_name, uses_scaler
from knnlab.runner.trial import Trial
from knnlab.tracking.failures import StoreError
from knnlab.tracking.location import Location
from knnlab.tracking.runs import Run, ending, logging_to, resume_run, start_run
from knnlab.tracking.store import Store


@dataclass(frozen=True)
class SweepPlan:
    trials: tuple[PlannedTrial, ...]
    configs: tuple[Config, ...]
    swept: tuple[str, ...]  # the keys that take several values

    @property
    def key(self) -> str:
        return digest(sorted({trial.key for trial in self.trials}))


def plan_sweep(project: Project, loader: ProjectLoader, arguments: Sequence[str]) -> SweepPlan:
    """Plan a trial for every combination of the arguments' values."""
    overrides = [parse(argument) for argument in arguments]
    if endless := next(filter(Override.is_interval_sweep, overrides), None):
        raise UserError(
            f"{endless.input_line} has infinitely many values. Use range() or a list, or search it "
            "with hydra/sweeper=optuna."
        )
    dimensions = [dimension(override, loader) for override in overrides]
    if size(dimensions) > MAX_TRIALS:
        raise UserError(f"A sweep has at most {MAX_TRIALS:,} trials. Change its ranges.")
    swept = tuple(o.key_or_group for o in overrides if o.is_sweep_override())
    plan = plan_trials(project, loader, points(dimensions, MAX_TRIALS), swept)
    _remark_on_unused_scalers(plan.configs)
    return plan


def _remark_on_unused_scalers(configs: Sequence[Config]) -> None:
    scalers: dict[str, set[str]] = {}
    for config in configs:
        if getattr(config.model, "inputs", None) == "raw" and not uses_scaler(config):
            scalers.setdefault(config.model.name, set()).add(config.scaler.name)
    for model, names in scalers.items():
        if len(names) > 1:
            remark(
                f"model={model} takes its features unscaled, so scaler={','.join(sorted(names))} "
                "all give the same scores. To compare scalers, add model=knn."
            )


def plan_trials(
    project: Project, loader: ProjectLoader, grid: Sequence[Point], swept: tuple[str, ...]
) -> SweepPlan:
    configs = tuple(loader.config(lines) for lines in grid)
    trials = tuple(_plan(project, *pair, swept) for pair in zip(grid, configs, strict=True))
    return SweepPlan(trials, configs, swept)


def _plan(
    project: Project, overrides: tuple[str, ...], config: Config, swept: tuple[str, ...]
) -> PlannedTrial:
    given = {parse(line).key_or_group: line for line in overrides}
    name = run_name(config, [given[key] for key in swept])
    try:
        trial = Trial(project, config)
    except UserError:  # no data file: the trial's job records that as its failure
        return PlannedTrial(overrides, name, digest(as_params(config)), "")
    key = digest([config.experiment, config.data.path, trial.fingerprint])
    return PlannedTrial(overrides, name, key, trial.search_key)


@dataclass(frozen=True)
class SweepReport:
    parent_id: str
    experiment_id: str
    folder: Path
    trials: list[TrialReport]
    # By objective, once all trials have run.
    compared: dict[str, list[DataLeaderboards]] = field(default_factory=dict)

    @property
    def failures(self) -> list[TrialReport]:
        return [trial for trial in self.trials if trial.error]


@runtime_checkable
class RemoteLauncher(Protocol):
    def connected(self, configs: Sequence[Config]) -> AbstractContextManager[None]:
        """Reach the workers, and refuse them if they cannot run these configs."""


def run_sweep(project: Project, overrides: Sequence[str]) -> SweepReport:
    """Run a grid, or let the configured sweeper choose the trials."""
    loader = ProjectLoader(project)
    master = loader.load_configuration(CONFIG_NAME, list(overrides), RunMode.MULTIRUN)
    master.hydra.mode = RunMode.MULTIRUN
    context = HydraContext(config_loader=loader, callbacks=Callbacks(master))
    job = SweepJob(project, Location.of(project.root), "", (), frozenset())
    choice = master.hydra.runtime.choices["hydra/sweeper"]
    if choice == "optuna":
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=job, config=master
        )
        return sweeper.sweep(_sweep_arguments(master))
    if choice != "basic":
        raise UserError(f"hydra/sweeper={choice} is not supported. Choose basic or optuna.")
    plan = plan_sweep(project, loader, _sweep_arguments(master))
    with open_sweep(replace(job, total=len(plan.trials)), context, master, plan, {}) as sweep:
        sweep.run(plan)
    return sweep.report


@dataclass
class Sweep:
    """A sweep under way, which takes its trials in one batch or several."""

    job: SweepJob
    launcher: Launcher
    context: HydraContext
    master: DictConfig
    report: SweepReport

    def run(self, batch: SweepPlan) -> list[TrialReport]:
        first = len(self.job.plan)
        self.job = replace(self.job, plan=self.job.plan + batch.trials)
        self.launcher.setup(hydra_context=self.context, task_function=self.job, config=self.master)
        try:
            returns = self.launcher.launch([trial.overrides for trial in batch.trials], first)
        except SweepStopped as stop:
            raise StoreError(str(stop)) from None
        self.report.trials.extend(returned.return_value for returned in returns)
        return self.report.trials[first:]


@contextmanager
def open_sweep(
    job: SweepJob,
    context: HydraContext,
    master: DictConfig,
    plan: SweepPlan,
    params: Mapping[str, str],
) -> Iterator[Sweep]:
    """Start or resume the sweep's parent run and connect to the workers; then finish that run.

    `plan` holds the trials or, for a search, examples of them. Together with `params` it identifies
    the sweep, so that a second attempt resumes the first.
    """
    project, folder = job.project, Path(master.hydra.sweep.dir)
    folder.mkdir(parents=True, exist_ok=True)
    OmegaConf.save(master, folder / "multirun.yaml")
    job = replace(job, ks=frozenset(c.model.vote.k for c in plan.configs if c.model.vote))
    launcher = Plugins.instance().instantiate_launcher(context, job, master)
    key = digest([plan.key, params]) if params else plan.key
    with (
        FileLock(project.scratch / f"sweep-{key}.lock"),  # started twice, a sweep runs once
        ExitStack() as after_the_workers,
        launcher.connected(plan.configs) if isinstance(launcher, RemoteLauncher) else nullcontext(),
    ):
        store = after_the_workers.enter_context(logging_to(job.location))
        parent = _parent(store, project, plan, key, params)
        report = SweepReport(parent.info.run_id, parent.info.experiment_id, folder, [])
        sweep = Sweep(replace(job, parent_id=report.parent_id), launcher, context, master, report)
        with ending(store, report.parent_id):
            context.callbacks.on_multirun_start(config=master, config_name=CONFIG_NAME)
            yield sweep
            context.callbacks.on_multirun_end(config=master, config_name=CONFIG_NAME)
            project.make_importable()  # for its own objective
            report.compared.update(compare_sweep(store, report.parent_id))
            log_summary(store, parent, report.compared, folder)
        status = "FAILED" if report.failures else "FINISHED"
        with store.writing():
            store.client.set_terminated(report.parent_id, status)


def _sweep_arguments(master: DictConfig) -> list[str]:
    # Unresolved: an interpolation takes its value in each trial.
    given = cast(list[str], OmegaConf.to_container(master.hydra.overrides.task))
    keys = {line.partition("=")[0] for line in given}
    preset = cast(dict, OmegaConf.to_container(master.hydra.sweeper))["params"] or {}
    preset = pd.json_normalize(preset).to_dict("records")[0] if preset else {}  # with dotted keys
    return [f"{key}={values}" for key, values in preset.items() if key not in keys] + given


def _parent(
    store: Store, project: Project, plan: SweepPlan, key: str, own: Mapping[str, str]
) -> Run:
    """Resume the parent run of an earlier attempt at the same trials, or start a new one."""
    tags = {"sweep": key}
    if earlier := store.runs(tags):
        resume_run(store, earlier[0].info.run_id)
        return earlier[0]
    record = base_record(project, plan.configs[0], "sweep", tags)
    params = pd.DataFrame([as_params(config) for config in plan.configs])
    values = {name: ",".join(column.dropna().unique()) for name, column in params.items()}
    name = f"sweep of {', '.join(plan.swept) or 'one trial'}"
    return start_run(store, replace(record, name=name, params=values | dict(own), metrics={}))
