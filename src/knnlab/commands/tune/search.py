"""Chooses settings by validation: one search per fold, scaler and metric, then a vote per k."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from knnlab.commands.run.space import MAX_TRIALS, dimension
from knnlab.config.compose import ProjectLoader
from knnlab.config.flat import flatten
from knnlab.config.overrides import parse
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.splits import Fold
from knnlab.evaluation.uncertainty import standard_error
from knnlab.model.fitting import check_k
from knnlab.neighbors.selection import choose_trial, default_ks
from knnlab.neighbors.votes import WEIGHTS
from knnlab.progress import progress
from knnlab.runner.searches import VOTE_SETTINGS, Search, shares_searches
from knnlab.runner.trial import MAX_SEARCH_CELLS, Trial
from knnlab.stages.folds import for_each_fold

_TUNABLE_GROUPS = ("model", "scaler", "features")
_VOTE_KEYS = tuple(f"model.{name}" for name in VOTE_SETTINGS)


@dataclass(frozen=True)
class Tuning:
    trial: Trial  # of the experiment as configured
    candidates: list[Config]
    table: pd.DataFrame  # a row per candidate: series, search, k, score, error
    chosen: int
    grid: dict[str, list[str]]
    notes: list[str]

    @property
    def winner(self) -> Config:
        return self.candidates[self.chosen]


def tune(project: Project, overrides: Sequence[str], *, rule: str, leave_one_out: bool) -> Tuning:
    loader = ProjectLoader(project)
    grid = _given_grid(loader, overrides)
    fixed = [lines[0] for lines in grid.values() if len(lines) == 1]
    trial = Trial(project, loader.config(fixed))
    grid |= {key: lines for key, lines in _default_grid(trial).items() if key not in grid}
    varied = {key: lines for key, lines in grid.items() if len(lines) > 1 or key in _VOTE_KEYS}
    if np.prod([len(lines) for lines in varied.values()], dtype=float) > 10 * MAX_TRIALS:
        raise UserError(f"That is more than {10 * MAX_TRIALS:,} settings. Narrow the ranges.")
    votes = _votes(loader, fixed, {key: varied[key] for key in _VOTE_KEYS if key in varied})
    others = [lines for key, lines in varied.items() if key not in _VOTE_KEYS]
    bases = {" ".join(lines): loader.config([*fixed, *lines]) for lines in product(*others)}

    if leave_one_out:
        for base, vote in product(bases.values(), votes):
            _check_leave_one_out(_knn_only(base).with_model(**vote))

    candidates, rows = [], []
    with progress("Tuning", len(bases) * len(votes)) as advance:
        for search, base in bases.items():
            configs = [_knn_only(base).with_model(**vote) for vote in votes]
            scores = _scores(Trial(project, base), configs, leave_one_out)
            for config, vote, (score, error) in zip(configs, votes, scores, strict=True):
                words = [f"{name}={value}" for name, value in vote.items() if name != "k"]
                series = " ".join([search.replace("model.", ""), *words]).strip()
                rows.append((series, search, vote["k"], score, error))
                candidates.append(config)
                advance(1)
    table = pd.DataFrame(rows, columns=["series", "search", "k", "score", "error"])
    chosen = choose_trial(table["score"], table["error"], table["k"], rule)
    notes = [
        "Learned weights and kept rows are fitted once per fold, at the experiment's own k, so a "
        "run of the choice may validate a little differently."
    ] * (not all(shares_searches(base) for base in bases.values()))
    if leave_one_out:
        notes.append("The scaler is fitted once, on all training rows, the left-out one included.")
    values = {key: [line.partition("=")[2] for line in lines] for key, lines in varied.items()}
    return Tuning(trial, candidates, table, chosen, values, notes)


def _given_grid(loader: ProjectLoader, overrides: Sequence[str]) -> dict[str, list[str]]:
    grid = {}
    for override in map(parse, overrides):
        key = override.key_or_group.removesuffix(".name")
        grid[key] = list(dimension(override, loader).lines)
        if not grid[key]:
            raise UserError(f"{override.input_line} holds no value. Change its range.")
        if len(grid[key]) > 1 and key.split(".")[0] not in _TUNABLE_GROUPS:
            raise UserError(
                f"{key} cannot be tuned: its values would not share their validation rows or "
                "their score. Give it one value, or sweep it with `knnlab run -m`."
            )
    return grid


def _default_grid(trial: Trial) -> dict[str, list[str]]:
    config = _knn_only(trial.config)
    scalers = ["minmax", "standard", "robust"] if config.scaler.plain else []
    own = flatten(config)
    values = {
        "scaler": dict.fromkeys([own["scaler"], *scalers]),
        "model.metric": dict.fromkeys([own["model.metric"], "euclidean", "manhattan"]),
        "model.weights": WEIGHTS,
        "model.k": default_ks(len(trial.split.train)),
    }
    return {key: [f"{key}={value}" for value in options] for key, options in values.items()}


def _knn_only(config: Config) -> Config:
    if not config.model.vote_only:
        raise UserError(
            f"`knnlab tune` tunes model=knn, not model={config.model.name}. Add model=knn, or "
            "sweep this model with `knnlab run -m`."
        )
    return config


def _votes(
    loader: ProjectLoader, fixed: list[str], grid: dict[str, list[str]]
) -> list[dict[str, object]]:
    """Every combination of the vote's settings, each value checked by the schema."""
    values = {
        key.removeprefix("model."): [flatten(loader.config([*fixed, line]))[key] for line in lines]
        for key, lines in grid.items()
    }
    return [dict(zip(values, vote, strict=True)) for vote in product(*values.values())]


def _scores(
    trial: Trial, configs: list[Config], leave_one_out: bool
) -> Iterator[tuple[float, float]]:
    """Each config's validation score and its standard error."""
    data, split = trial.data, trial.split
    votes = [vote for config in configs if (vote := config.model.vote)]
    widest = max(vote.k for vote in votes)
    most = min(len(split.train), MAX_SEARCH_CELLS // int(split.validates.sum()))
    check_k(trial.config.with_model(k=widest), len(split.train))
    if widest > most:
        raise UserError(
            f"On this many rows, model.k can be tuned up to {most:,}. Narrow its range."
        )
    if leave_one_out:
        fold = Fold(split.train, split.train[split.validates])
        searches = [Search.run(data, fold, trial.config, widest + 1, leave_out=True)]
    else:
        searches = for_each_fold(data, split, lambda name, fold: trial.search(name, fold, widest))
    queries = np.concatenate([search.queries for search in searches])
    true, groups = data.codes[queries], data.groups_at(queries)
    for vote in votes:
        codes = np.concatenate([search.vote(vote).predictions.codes for search in searches])
        labelled, objective = LabelledPredictions(true, codes), trial.config.objective
        yield labelled.score(objective), standard_error(labelled.contributions(objective), groups)


def _check_leave_one_out(config: Config) -> None:
    if config.split.name == "time":
        raise UserError(
            "Leave-one-out would predict rows from later ones, which split=time forbids. Drop "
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
