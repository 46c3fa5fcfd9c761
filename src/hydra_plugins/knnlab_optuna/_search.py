"""Asks Optuna for trials, runs them as a sweep's, and tells it their validation scores.

The study is not stored. Its sampler is seeded, so running the command again asks for the same
trials, and the scores of those that have finished are read from MLflow.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import cast

import optuna
from hydra.types import HydraContext
from omegaconf import DictConfig
from optuna.trial import TrialState

from knnlab.commands.run.job import SweepJob
from knnlab.commands.run.space import (
    MAX_TRIALS,
    Dimension,
    Interval,
    Point,
    random_points,
    search_space,
)
from knnlab.commands.run.sweep import SweepReport, open_sweep, plan_trials
from knnlab.config.compose import ProjectLoader
from knnlab.config.overrides import parse
from knnlab.errors import UserError
from knnlab.evaluation.objectives import direction
from knnlab.progress import say

_MAX_REPEATS = 5  # after Optuna repeats earlier trials this often in a row, draw one at random
_MAX_INVALID = 200  # give up after this many invalid combinations in a row
Check = Callable[[Point], UserError | None]


def search(
    job: SweepJob,
    context: HydraContext,
    master: DictConfig,
    arguments: Sequence[str],
    n_trials: int,
    n_jobs: int,
    seed: int,
    asked_direction: str | None,
) -> SweepReport:
    if not (0 < n_trials <= MAX_TRIALS and n_jobs > 0 and 0 <= seed < 2**32):
        raise UserError(
            f"hydra.sweeper needs n_trials from 1 to {MAX_TRIALS:,}, n_jobs of 1 or more, and a "
            "seed from 0 to 2**32 - 1."
        )
    loader = cast(ProjectLoader, context.config_loader)
    given = search_space(loader, arguments)
    fixed = tuple(each.lines[0] for each in given.values() if each.size == 1)
    space = {key: given[key] for key in sorted(given) if given[key].size > 1}
    if not space:
        raise UserError("There is nothing to search. Add, say, 'model.k=int(interval(1,50))'.")

    def why_invalid(point: Point) -> UserError | None:
        try:
            loader.config([*fixed, *point])
        except UserError as error:
            return error
        return None

    swept = tuple(parse(each.examples[0]).key_or_group for each in space.values())
    extremes = [(*fixed, *point) for point in _extremes(list(space.values()), why_invalid)]
    examples = plan_trials(job.project, loader, extremes, swept)
    objective = examples.configs[0].objective
    better = "maximize" if direction(objective) > 0 else "minimize"
    if str(asked_direction or better).lower() != better:
        raise UserError(
            f"hydra.sweeper.direction={asked_direction} contradicts objective={objective}, which "
            f"a search must {better}. Remove the direction, or choose another objective."
        )
    params = {"sweeper": "optuna", "sweeper.n_jobs": str(n_jobs), "sweeper.seed": str(seed)}
    written = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
    params |= {key: written[key] for key in swept if key in written}

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    asked = islice(_valid_trials(study, space, seed, why_invalid), n_trials)
    with open_sweep(replace(job, total=n_trials), context, master, examples, params) as sweep:
        while batch := list(islice(asked, n_jobs)):
            grid = [(*fixed, *point) for _, point in batch]
            reports = sweep.run(plan_trials(job.project, loader, grid, swept))
            for (trial, _), report in zip(batch, reports, strict=True):
                if report.error:
                    # The sampler avoids pruned settings, but ignores failed ones.
                    study.tell(trial, state=TrialState.PRUNED)
                else:
                    study.tell(trial, report.metrics[f"val_{objective}"] * direction(objective))
    if len(sweep.report.trials) < n_trials:
        say(f"The search space holds only these {len(sweep.report.trials):,} settings.")
    return sweep.report


def _extremes(dimensions: list[Dimension], why_invalid: Check) -> Iterator[Point]:
    """For each example value, yield a valid combination that has it. Raise if there is none."""
    first = tuple(each.examples[0] for each in dimensions)
    for place, each in enumerate(dimensions):
        for line in each.examples:
            others = chain([first], islice(random_points(dimensions, seed=0), _MAX_INVALID))
            points = [(*other[:place], line, *other[place + 1 :]) for other in others]
            valid = next((point for point in dict.fromkeys(points) if not why_invalid(point)), None)
            if valid is None:
                raise cast(UserError, why_invalid(points[0]))
            yield valid


def _valid_trials(
    study: optuna.Study, space: dict[str, Dimension], seed: int, why_invalid: Check
) -> Iterator[tuple[optuna.Trial, Point]]:
    """Yield Optuna's suggestions, without those whose values do not go together."""
    in_a_row = 0
    for trial, point in _new_trials(study, space, seed):
        if error := why_invalid(point):
            say(f"Skipped {' '.join(point)}: {error}")
            study.tell(trial, state=TrialState.PRUNED)
            in_a_row += 1
            if in_a_row == _MAX_INVALID:
                return
        else:
            in_a_row = 0
            yield trial, point


def _new_trials(
    study: optuna.Study, space: dict[str, Dimension], seed: int
) -> Iterator[tuple[optuna.Trial, Point]]:
    """Yield Optuna's suggestions without repeats, of which it makes many in a small space."""
    seen: set[Point] = set()
    unseen = (point for point in random_points(list(space.values()), seed) if point not in seen)
    repeats = 0
    while True:
        if repeats == _MAX_REPEATS:
            if (drawn := next(unseen, None)) is None:
                return
            study.enqueue_trial(
                {key: _param(space[key], line) for key, line in zip(space, drawn, strict=True)}
            )
        trial = study.ask()
        point = tuple(_suggest(trial, key, each) for key, each in space.items())
        if point in seen:
            study.tell(trial, state=TrialState.FAIL)  # which the sampler ignores
            repeats += 1
        else:
            seen.add(point)
            repeats = 0
            yield trial, point


def _suggest(trial: optuna.Trial, key: str, values: Dimension) -> str:
    """Return the override that Optuna picks. A list of choices is given to it as positions."""
    if not isinstance(values, Interval):
        if values.ordered:
            return values.lines[trial.suggest_int(key, 0, len(values.lines) - 1)]
        return values.lines[trial.suggest_categorical(key, range(len(values.lines)))]
    if isinstance(values.low, int):
        return values.line(trial.suggest_int(key, values.low, int(values.high), log=values.log))
    return values.line(trial.suggest_float(key, values.low, values.high, log=values.log))


def _param(values: Dimension, line: str) -> float:
    """The value for which `_suggest` gives `line`."""
    if isinstance(values, Interval):
        return type(values.low)(line.partition("=")[2])
    return values.lines.index(line)
