"""Expands a sweep's overrides into checked trials, before any of them runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.override_parser.types import Override

from knnlab.commands.run.job import PlannedTrial
from knnlab.commands.run.space import MAX_TRIALS, Point, dimension, points, size
from knnlab.config.compose import ProjectLoader
from knnlab.config.flat import as_params
from knnlab.config.identity import digest
from knnlab.config.overrides import parse
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.report.describe import run_name
from knnlab.runner.trial import Trial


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
        if getattr(config.model, "inputs", None) == "raw" and not config.scaler.sees_labels:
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
