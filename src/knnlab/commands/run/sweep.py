"""A sweep: one parent run, and a Hydra job per trial through the configured launcher."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, cast, runtime_checkable

import pandas as pd
from filelock import FileLock
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from knnlab.commands.records import base_record
from knnlab.commands.run.job import SweepJob, SweepStopped, TrialReport
from knnlab.commands.run.plan import SweepPlan, plan_sweep
from knnlab.config.compose import CONFIG_NAME, ProjectLoader
from knnlab.config.flat import as_params
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.tracking.failures import StoreError
from knnlab.tracking.location import Location
from knnlab.tracking.runs import ending, log_folder, logging_to, resume_run, start_run
from knnlab.tracking.store import Run, Store

_MAX_CURVES = 24


@dataclass(frozen=True)
class SweepReport:
    parent_id: str
    folder: Path
    trials: list[TrialReport]

    @property
    def failures(self) -> list[TrialReport]:
        return [trial for trial in self.trials if trial.error]


@runtime_checkable
class RemoteLauncher(Protocol):
    def connected(self, configs: Sequence[Config]) -> AbstractContextManager[None]:
        """Reach the workers, and refuse them if they cannot run these configs."""


def run_sweep(project: Project, overrides: Sequence[str]) -> SweepReport:
    loader = ProjectLoader(project)
    master = loader.load_configuration(CONFIG_NAME, list(overrides), RunMode.MULTIRUN)
    master.hydra.mode = RunMode.MULTIRUN
    plan = plan_sweep(project, loader, _sweep_arguments(master))
    folder = Path(master.hydra.sweep.dir)
    folder.mkdir(parents=True, exist_ok=True)
    OmegaConf.save(master, folder / "multirun.yaml")
    location = Location.of(project.root)
    ks = frozenset(c.model.vote.k for c in plan.configs if c.model.vote)
    job = SweepJob(project, location, "", plan.trials, ks)
    context = HydraContext(config_loader=loader, callbacks=Callbacks(master))
    launcher = Plugins.instance().instantiate_launcher(context, job, master)
    with (
        FileLock(project.scratch / f"sweep-{plan.key}.lock"),  # started twice, a sweep runs once
        ExitStack() as after_the_workers,
        launcher.connected(plan.configs) if isinstance(launcher, RemoteLauncher) else nullcontext(),
    ):
        store = after_the_workers.enter_context(logging_to(location))
        parent = _parent(store, project, plan)
        job = replace(job, parent_id=parent.info.run_id)
        with ending(store, parent.info.run_id):
            report = SweepReport(job.parent_id, folder, _launch(launcher, job, context, master))
            _log_curves(store, parent, plan, report)
        with store.writing():
            store.client.set_terminated(job.parent_id, "FAILED" if report.failures else "FINISHED")
    return report


def _sweep_arguments(master: DictConfig) -> list[str]:
    if master.hydra.runtime.choices["hydra/sweeper"] != "basic":
        raise UserError("Only Hydra's basic sweeper is supported. To search, use `knnlab tune`.")
    # Unresolved: an interpolation takes its value in each trial.
    given = cast(list[str], OmegaConf.to_container(master.hydra.overrides.task))
    keys = {line.partition("=")[0] for line in given}
    preset = cast(dict, OmegaConf.to_container(master.hydra.sweeper))["params"] or {}
    return [f"{key}={values}" for key, values in preset.items() if key not in keys] + given


def _parent(store: Store, project: Project, plan: SweepPlan) -> Run:
    """The run of an earlier attempt at the same trials, or a new one."""
    tags = {"sweep": plan.key}
    if earlier := store.runs(tags):
        resume_run(store, earlier[0].info.run_id)
        return earlier[0]
    record = base_record(project, plan.configs[0], "sweep", tags)
    params = pd.DataFrame([as_params(config) for config in plan.configs])
    values = {key: ",".join(column.dropna().unique()) for key, column in params.items()}
    name = f"sweep of {', '.join(plan.swept) or 'one trial'}"
    return start_run(store, replace(record, name=name, params=values))


def _launch(
    launcher: Launcher, job: SweepJob, context: HydraContext, master: DictConfig
) -> list[TrialReport]:
    context.callbacks.on_multirun_start(config=master, config_name=CONFIG_NAME)
    launcher.setup(hydra_context=context, task_function=job, config=master)
    try:
        returns = launcher.launch([trial.overrides for trial in job.plan], initial_job_idx=0)
    except SweepStopped as stop:
        raise StoreError(str(stop)) from None
    context.callbacks.on_multirun_end(config=master, config_name=CONFIG_NAME)
    return [returned.return_value for returned in returns]


def _log_curves(store: Store, parent: Run, plan: SweepPlan, report: SweepReport) -> None:
    """Plot the validation score against k, one line for each combination of the rest."""
    from knnlab.report.curves import plot_k_curves

    objective, points = plan.configs[0].objective, []
    for config, planned, trial in zip(plan.configs, plan.trials, report.trials, strict=True):
        if (vote := config.model.vote) and not trial.error:
            series = planned.name.replace(f"k={vote.k} ", "", 1)
            points.append((series, vote.k, trial.metrics[f"val_{objective}"]))
    if not points:
        return
    curves = pd.DataFrame(points, columns=["series", "k", "score"])
    best = curves.groupby("series")["score"].max().nlargest(_MAX_CURVES).index
    files = ", ".join(dict.fromkeys(Path(config.data.path).name for config in plan.configs))
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "score_by_k.png")
        shown = curves[curves["series"].isin(best)]
        plot_k_curves(shown, path, title=files, score_name=f"validation {objective}")
        log_folder(store, parent, Path(scratch), "plots")
        (report.folder / path.name).write_bytes(path.read_bytes())
