"""Chooses settings by validation. A kNN searches once for all its k; other models are refitted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product, repeat
from typing import Any, NamedTuple

import pandas as pd

from knnlab.commands.run.space import MAX_TRIALS, Dimension, Point, points, search_space, size
from knnlab.commands.tune.usual_values import default_space
from knnlab.config.compose import ProjectLoader
from knnlab.config.logged_config import flatten
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation import calibration
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.objectives import direction, objective_named
from knnlab.evaluation.predictions import Predictions
from knnlab.features.blocks import text_columns
from knnlab.neighbors.scoring import choose_trial
from knnlab.progress import progress
from knnlab.project import Project
from knnlab.report.describe import giveaway_notes, split_notes
from knnlab.runner.trial import Trial
from knnlab.splitting.splits import Fold
from knnlab.stages.calibrate import Calibrator
from knnlab.stages.fit import check_k
from knnlab.stages.shared_search import MAX_SEARCH_CELLS, VOTE_SETTINGS, shares_searches
from knnlab.stages.train import fit_and_search, for_each_fold, predict_folds, validate

DEFAULT_DRAWS = 30
_MAX_SETTINGS = 10 * MAX_TRIALS
_MODEL_KEYS = ("model", "model._target_")  # each of their values has a default space of its own
_VOTE_KEYS = tuple(f"model.{name}" for name in VOTE_SETTINGS)


@dataclass(frozen=True)
class Tuning:
    trial: Trial  # whose data and split all candidates share
    candidates: list[Config]
    table: pd.DataFrame  # a row per candidate: series, search, k (if it has one), score, error
    chosen: int
    grid: dict[str, list[str]]
    notes: list[str]
    without: float | None  # the winner's score without what gives the label away, if anything does

    @property
    def winner(self) -> Config:
        return self.candidates[self.chosen]

    @property
    def ranked(self) -> pd.DataFrame:
        """The table, best first."""
        loss = self.table["score"] * -direction(self.winner.objective)
        return self.table.iloc[loss.argsort(kind="stable")]


class _Fit(NamedTuple):
    """A config that is fitted once per fold, and the votes to try on its neighbours, if any."""

    lines: Point
    config: Config
    votes: list[dict[str, Any]]

    @property
    def candidates(self) -> list[Config]:
        return [self.config.with_model(**vote) for vote in self.votes] or [self.config]


def tune(
    project: Project,
    overrides: Sequence[str],
    *,
    rule: str,
    leave_one_out: bool,
    draws: int | None = None,
) -> Tuning:
    """Validate each combination of the overrides' values and the other settings' usual values.

    With `draws`, only that many combinations are fitted, drawn at random.
    """
    loader = ProjectLoader(project)
    given = search_space(loader, overrides)
    fixed = tuple(each.lines[0] for each in given.values() if each.size == 1)
    several = {key: each for key, each in given.items() if each.size > 1}
    fits: list[_Fit] = []
    for model in product(*(several[key].lines for key in _MODEL_KEYS if key in several)):
        trial = Trial(project, loader.config([*fixed, *model]))
        usual = default_space(trial.config, len(trial.split.train))
        space = {key: each for key, each in several.items() if key not in _MODEL_KEYS} | {
            key: each
            for key, each in usual.items()
            if not any(f"{key}.".startswith(f"{own}.") for own in given.keys() - {"model"})
        }
        fits += _fits(loader, fixed, model, space, draws)
    for config in (config for fit in fits for config in fit.candidates):
        _check(config, rule, leave_one_out)

    candidates, rows = [], []
    failures: list[str] = []
    with progress("Tuning", len(fits)) as advance:
        for fit in fits:
            try:
                scores = _scores(Trial(project, fit.config), fit, leave_one_out)
            except UserError as error:
                if fit.votes or len(failures) == len(fits) - 1:
                    raise
                failures.append(f"{' '.join(fit.lines)}: {error}")
            else:
                candidates += fit.candidates
                rows += [(*row, *score) for row, score in zip(_names(fit), scores, strict=True)]
            advance(1)
    table = pd.DataFrame(rows, columns=["series", "search", "k", "score", "error"])
    table = table.astype({"k": "Int64"})
    gains = table["score"] * direction(trial.config.objective)
    chosen = choose_trial(gains, table["error"], table["k"].fillna(0), rule)
    winner, source = candidates[chosen], trial.data.source
    without = _without_giveaways(Trial(project, winner))
    notes = [
        *_notes(fits, failures, leave_one_out),
        *source.notes,
        *giveaway_notes(trial.split.giveaways, without),
        *split_notes(winner, source),
        *filter(None, [winner.note]),
    ]
    return Tuning(trial, candidates, table, chosen, _grid(fits), notes, without)


def _fits(
    loader: ProjectLoader,
    fixed: Point,
    model: Point,
    space: dict[str, Dimension],
    draws: int | None,
) -> list[_Fit]:
    """List the fits for one model. A plain kNN's k and weightings share a fit, as its votes."""

    def config(*lines: str) -> Config:
        return loader.config([*fixed, *model, *lines])

    def tried(dimensions: list[Dimension], draws: int | None = None) -> list[Point]:
        total = size(dimensions)
        most = draws or (DEFAULT_DRAWS if math.isinf(total) else int(total))
        if min(total, most) > MAX_TRIALS:
            raise UserError(
                f"That is over {MAX_TRIALS:,} fits. Narrow the ranges, or add --trials."
            )
        return points(dimensions, most)

    base, values = config(), {}
    for key in _VOTE_KEYS if base.model.vote_only else ():
        if key in space:
            configs = [config(line) for (line,) in tried([space[key]])]
            name = key.removeprefix("model.")
            values[name] = [flatten(each)[key] for each in configs]
            # An interpolation may make another setting follow this one, which then needs a fit.
            pairs = zip(values[name], configs, strict=True)
            if any(base.with_model(**{name: value}) != each for value, each in pairs):
                del values[name]
    others = tried(
        [each for key, each in space.items() if key.removeprefix("model.") not in values], draws
    )
    if len(others) * math.prod(map(len, values.values())) > _MAX_SETTINGS:
        raise UserError(f"That is more than {_MAX_SETTINGS:,} settings. Narrow the ranges.")
    votes = [dict(zip(values, vote, strict=True)) for vote in product(*values.values())]
    return [
        _Fit((*model, *lines), config(*lines), votes if base.model.vote_only else [])
        for lines in others
    ]


def _names(fit: _Fit) -> Iterator[tuple[str, str, int | None]]:
    """Yield each candidate's series (its settings without k), its fit's settings, and its k."""
    search = " ".join(line for line in fit.lines if not line.startswith("model.k="))
    short = search.replace("model.params.", "").replace("model.", "")
    for config, vote in zip(fit.candidates, fit.votes or [{}], strict=True):
        words = [f"{name}={value}" for name, value in vote.items() if name != "k"]
        series = " ".join([short, *words]).strip() or config.model.name
        yield series, search, config.model.vote.k if config.model.vote else None


def _grid(fits: list[_Fit]) -> dict[str, list[str]]:
    """The values tried of each key."""
    lines = [line for fit in fits for line in fit.lines]
    lines += [f"model.{n}={v}" for fit in fits for vote in fit.votes for n, v in vote.items()]
    grid: dict[str, list[str]] = {}
    for line in dict.fromkeys(lines):
        key, _, value = line.lstrip("+").partition("=")
        grid.setdefault(key, []).append(value)
    return grid


def _notes(fits: list[_Fit], failures: list[str], leave_one_out: bool) -> list[str]:
    notes = []
    if failures:
        notes.append(f"{len(failures):,} of the settings failed and are left out. {failures[0]}")
    if any(fit.votes and not shares_searches(fit.config) for fit in fits):
        notes.append(
            "Learned weights and kept rows are fitted once per fold, at the experiment's own k, so "
            "a run of the choice may validate a little differently."
        )
    if leave_one_out:
        notes.append("The scaler is fitted once, on all training rows, the left-out one included.")
    if not any(key.startswith("model") for key in _grid(fits)):
        notes.append("No setting of the model was varied. Give some values: model.params.NAME=1,2.")
    return notes


def _without_giveaways(winner: Trial) -> float | None:
    """The winner's validation score without the columns that give the label away."""
    split, config = winner.split, winner.config
    if not split.giveaways:
        return None
    rows = validate(winner.data.without(split.giveaways), split, config, config.objective)
    return rows.score(config.objective)


def _scores(trial: Trial, fit: _Fit, leave_one_out: bool) -> list[tuple[float, float]]:
    """Each candidate's validation score and its standard error."""
    data, objective = trial.data, trial.config.objective
    split, config = trial.split, trial.config
    if leave_one_out and (texts := text_columns(data.features.frame)):
        raise UserError(
            f"The text {texts[0]!r} is encoded with the help of the labels, so a left-out row's "
            "label would still shape the model. Drop --leave-one-out."
        )
    if fit.votes:
        calibrator = Calibrator(data, split, config)
        voted = _voted(trial, fit, leave_one_out)
        labelled = (calibrator.scorable(made, objective).labelled(data) for made in voted)
    else:
        labelled = (validate(data, split, each, objective) for each in fit.candidates)
    if not objective_named(objective).blocks:
        return [(rows.score(objective), rows.error(objective)) for rows in labelled]
    # This objective's standard error takes many calls of it, so all get the best candidate's.
    scores: list[float] = []
    for rows in labelled:
        scores.append(rows.score(objective))
        if scores[-1] == max(scores):
            best = rows
    return list(zip(scores, repeat(best.error(objective))))


def _voted(trial: Trial, fit: _Fit, leave_one_out: bool) -> Iterator[Predictions]:
    """Each vote's predictions of the validation rows, from one search per fold."""
    data, split = trial.data, trial.split
    votes = [vote for config in fit.candidates if (vote := config.model.vote)]
    widest = max(vote.k for vote in votes)
    queries = int(split.validates.sum())
    most = min(len(split.train), MAX_SEARCH_CELLS // queries)
    check_k(trial.config.with_model(k=widest), len(split.train))
    if widest > most:
        raise UserError(
            f"On this many rows, model.k can be tuned up to {most:,}. Narrow its range."
        )
    if leave_one_out:
        fold = Fold(split.train, split.train[split.validates])
        searches = [fit_and_search(data, fold, trial.config, widest + 1, leave_out=True)]
    else:
        searches = for_each_fold(
            data,
            split,
            lambda name, fold: trial.searches.search(name, data, fold, trial.config, widest),
        )
    if not all(search.matches_predict for search in searches):  # The owner has edited the kNN.
        if leave_one_out:
            raise UserError("--leave-one-out needs knnlab's kNN as it is shipped. Drop it.")
        yield from (predict_folds(data, split, config) for config in fit.candidates)
        return
    ranks_all = objective_named(trial.config.objective).needs_probabilities
    top = calibration.candidates(data) if ranks_all else TOP
    for vote in votes:
        yield Predictions.joined([search.vote(vote, top).predictions for search in searches])


def _check(config: Config, rule: str, leave_one_out: bool) -> None:
    """Refuse a candidate that the rule or leave-one-out cannot be applied to."""
    if rule == "one_se" and not config.model.vote:
        raise UserError(f"--rule one_se picks a k, which model={config.model.name} lacks. Drop it.")
    if not leave_one_out:
        return
    if not config.model.vote_only:
        raise UserError(
            f"model={config.model.name} would be refitted for every row. Drop --leave-one-out."
        )
    if config.split.forward:
        raise UserError(
            "Leave-one-out would predict rows from later ones, which this split forbids. Drop "
            "--leave-one-out; split.folds=3 gives more forward-in-time folds."
        )
    filtered = config.data.min_class_rows > 1 and not config.data.drop_rare_before_split
    labelled = config.model.class_weight or config.scaler.sees_labels
    if filtered or labelled or not shares_searches(config):
        raise UserError(
            "With scaler=learned, scaler._target_, model.class_weight, model.reduce or "
            "data.min_class_rows, a left-out row's label would still shape the model. Drop "
            "--leave-one-out."
        )
