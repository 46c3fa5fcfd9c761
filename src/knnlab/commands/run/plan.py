"""Expands a sweep's overrides into checked trials, before any of them runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from knnlab.commands.run.job import PlannedTrial
from knnlab.config.compose import ProjectLoader
from knnlab.config.flat import as_params
from knnlab.config.identity import digest
from knnlab.config.overrides import parse
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.report.describe import run_name
from knnlab.runner.trial import Trial

MAX_TRIALS = 10_000
_IN_RUN_NAMES = ("model", "model.k", "scaler", "split")


@dataclass(frozen=True)
class SweepPlan:
    trials: tuple[PlannedTrial, ...]
    configs: tuple[Config, ...]
    swept: tuple[str, ...]  # the keys that take several values

    @property
    def key(self) -> str:
        return digest(sorted({trial.key for trial in self.trials}))


def plan_sweep(project: Project, loader: ProjectLoader, arguments: Sequence[str]) -> SweepPlan:
    overrides = [parse(argument) for argument in arguments]
    choices = [sweep_choices(override, loader) for override in overrides]
    if not 0 < math.prod(map(len, choices)) <= MAX_TRIALS:
        raise UserError(f"A sweep needs 1 to {MAX_TRIALS:,} trials. Change its ranges.")
    swept = tuple(o.key_or_group for o in overrides if o.is_sweep_override())
    grid = list(product(*choices))
    configs = tuple(loader.config(lines) for lines in grid)
    trials = tuple(_plan(project, *pair, swept) for pair in zip(grid, configs, strict=True))
    return SweepPlan(trials, configs, swept)


def sweep_choices(override: Override, loader: ProjectLoader) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} has no end of values. Use range() or a list.")
    try:
        iterator = replace(override, config_loader=loader).sweep_string_iterator()
        values = list(islice(iterator, MAX_TRIALS + 1))
    except (ValueError, HydraException) as error:
        raise UserError(f"Cannot list {override.input_line} ({error}). Change its range.") from None
    return [f"{override.get_key_element()}={value}" for value in values]


def _plan(
    project: Project, overrides: tuple[str, ...], config: Config, swept: tuple[str, ...]
) -> PlannedTrial:
    params = as_params(config)
    # Not every key is a parameter: scaler.weights.x is part of one, and model.params holds several.
    given = {parse(line).key_or_group: line.partition("=")[2] for line in overrides}
    extras = [
        f"{key.removeprefix('model.')}={params.get(key, given[key])}"
        for key in swept
        if key.removesuffix(".name") not in _IN_RUN_NAMES
    ]
    name = " ".join([run_name(config), *extras])
    try:
        trial = Trial(project, config)
    except UserError:  # no data file: the trial's job records that as its failure
        return PlannedTrial(overrides, name, digest(params), "")
    key = digest([config.experiment, config.data.path, trial.fingerprint])
    return PlannedTrial(overrides, name, key, trial.search_key)
