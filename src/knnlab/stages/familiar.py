"""Part of `train`: sets how far from the training rows the deployed model's rows may lie.

Each fold's validation rows are measured against that fold's training rows. So under a split by
groups or time, a row may be as new as a new subject or a later day was there.
"""

import math
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from knnlab.data.vectors import vector_columns
from knnlab.evaluation.metrics import TOP
from knnlab.features.dataset import Dataset, Features
from knnlab.features.encoding import Block, Category, Encoder
from knnlab.model.familiarity import (
    Cells,
    Column,
    Familiarity,
    Levels,
    Range,
    Vectors,
    Words,
    cells_of,
    coordinates,
)
from knnlab.model.model import Model
from knnlab.neighbors.averages import Average
from knnlab.neighbors.votes import Ranking
from knnlab.splitting.near_copies import squared_distances
from knnlab.splitting.splits import Fold, Split
from knnlab.stages.inspection import sample_rows

_SAMPLE_ROWS = 4096
_DISTANCE_ROWS, _DISTANCE_COLUMNS = 1024, 64  # more would slow down predicting
_PROBED_ROWS, _MAX_PROBES = 200, 50  # the columns of a wider table are changed several at a time
_MIN_WEIGHT = 0.15  # a learned space gives a column of noise up to about this weight
_FAR_OUT = 100  # ranges beyond a column's own
_FAMILIAR_SHARE = 0.995  # of the validation rows, by their values and again by their distance
_MIN_EXCESS = 0.25  # allowed in the most important column, and more in the others
_MAX_WIDENING = 2
_MIN_RADIUS, _MIN_VECTOR_SPREAD, _SLACK = 0.5, 0.001, 1.05
_RIDGE = 0.3  # keeps whitening from stretching a direction that holds only rounding errors


def sample_folds(data: Dataset, split: Split) -> list[Fold]:
    """The split's folds, cut down to samples of their rows."""
    random, share, folds = np.random.default_rng(0), _SAMPLE_ROWS / split.validates.sum(), []
    for fitted, queries in split.folds(data.groups):
        some = sample_rows(queries, math.ceil(share * len(queries)), random)
        folds.append(Fold(sample_rows(fitted, _SAMPLE_ROWS, random), some))
    return folds


def fit_familiarity(model: Model, data: Dataset, folds: list[Fold]) -> Familiarity:
    """Describe the columns that matter to the model, and set limits that validation rows keep."""
    kept = sample_rows(np.arange(data.source.rows), _SAMPLE_ROWS, np.random.default_rng(0))
    weights = column_weights(model, data, kept)
    # Vectors come first, since only the first columns' sample is stored, and they need theirs.
    vectors = [name for name in vector_columns(data.features.frame) if name in weights]
    weights = {name: weights[name] for name in (*vectors, *weights)}
    needed = np.unique(np.concatenate([kept, *(rows for fold in folds for rows in fold)]))
    cells = cells_of(model.encode(Features(data.features.take(needed), None)), list(weights))

    def at(positions: np.ndarray) -> Cells:
        places = np.searchsorted(needed, positions)
        return [values[places] for values in cells]

    columns = [
        _describe(model.card.encoder, name, values, weight)
        for (name, weight), values in zip(weights.items(), at(kept), strict=True)
    ]
    first = columns[: len(vectors) + _DISTANCE_COLUMNS]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(coordinates(first, at(kept)).T)))
    whitening, squares = axes / np.sqrt(variances + _RIDGE), []
    for fitted, queries in folds:
        sides = (coordinates(first, at(r)) @ whitening for r in (queries, fitted[:_DISTANCE_ROWS]))
        squares.append(squared_distances(*sides).min(axis=1))
    radius = _SLACK * float(_upper(np.hstack(squares), _FAMILIAR_SHARE).clip(_MIN_RADIUS**2)) ** 0.5
    columns = _with_limits(columns, weights, [(at(fold.queries), at(fold.fit)) for fold in folds])
    return Familiarity(columns, at(kept[:_DISTANCE_ROWS])[: len(first)], whitening, radius)


def _describe(encoder: Encoder, name: str, cells: np.ndarray, weight: float) -> Column:
    column = next(column for column in encoder.columns if column.name == name)
    if isinstance(column, Category):
        return Levels(name, len(column.levels), weight)
    if isinstance(column, Block):
        return Words.of(name, cells) if name in encoder.texts else Vectors(name)
    return Range.of(name, cells, weight)


def _with_limits(
    columns: list[Column], weights: dict[str, float], pairs: list[tuple[Cells, Cells]]
) -> list[Column]:
    """Set each column's limit, from pairs of validation rows and the rows fitted before them."""
    excess = np.hstack(
        [[c.excess(*cells) for c, *cells in zip(columns, *pair, strict=True)] for pair in pairs]
    )
    margins = [_MIN_EXCESS / weights[column.name] for column in columns]
    limits = np.array(list(map(_limit, columns, excess, margins)))
    # Rare excesses add up over many columns, so all limits widen until nearly all rows keep them.
    # The cap keeps a few wild values in one column from blinding the others.
    needed = _upper((excess.T / limits).max(axis=1), _FAMILIAR_SHARE)
    limits *= np.clip(_SLACK * needed, 1, _MAX_WIDENING)
    return [replace(c, limit=limit) for c, limit in zip(columns, limits.tolist(), strict=True)]


def _limit(column: Column, excess: np.ndarray, margin: float) -> float:
    usual = max(float(_upper(excess, 0.99)), 0)
    if isinstance(column, Vectors):  # Every vector lies at some distance from the others.
        return usual + margin * max(usual - float(np.median(excess)), _MIN_VECTOR_SPREAD)
    # A column whose validation rows often left its range, as a date's do, may go twice as far.
    return 2 * usual + margin


def _upper(values: np.ndarray, share: float) -> np.ndarray:
    return np.quantile(values, share, axis=-1, method="higher")


def column_weights(model: Model, data: Dataset, positions: np.ndarray) -> dict[str, float]:
    """The features that matter, the most important first, each with a weight of up to 1.

    The weight is how far the answers move when the feature is shuffled. A feature of little weight
    still matters if a far-out value would swamp the answer, as it does in a linear model.
    """
    random, codes = np.random.default_rng(0), data.codes_at(positions)
    chances = 1 / np.bincount(codes)[codes]  # so that a rare class's columns count too
    probed = random.choice(positions, _PROBED_ROWS, p=chances / chances.sum())
    # Each row takes a random share of its cells from another. In whole rows, a column whose
    # information is repeated in other columns would seem idle.
    real, days = data.features.take(probed).reset_index(drop=True), data.features.days
    own, shares = np.arange(_PROBED_ROWS), random.random(_PROBED_ROWS)
    sources = {name: np.where(random.random(len(own)) < shares, own, own[::-1]) for name in real}
    frame = pd.DataFrame({name: real[name].array.take(rows) for name, rows in sources.items()})

    def answer(changed: pd.DataFrame) -> Ranking | Average:
        cells = frame.copy(deep=False)
        cells[list(changed)] = changed
        rows = model.encode(Features(cells, None if days is None else days[probed]))
        return model.backend.predict(rows, TOP, lambda _: None)

    names = [column.name for column in model.card.encoder.columns]
    groups = [names[first::_MAX_PROBES] for first in range(min(len(names), _MAX_PROBES))]
    shuffled, numbers = frame.take(np.roll(own, 1)).set_axis(own), frame.select_dtypes("number")
    far = numbers + _FAR_OUT * (numbers.max() - numbers.min())
    # A user's estimator may fail in any way on made-up rows. Then all features count alike.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        usual = answer(frame)
        moves = np.array([_move(usual, answer(shuffled[group])) for group in groups])
        if most := moves.max():
            weights: dict[str, float] = {}
            for place in np.argsort(-moves, kind="stable"):
                group, weight = groups[place], float(moves[place] / most)
                if weight >= _MIN_WEIGHT or _move(usual, answer(far.filter(group))) > most:
                    weights |= dict.fromkeys(group, max(weight, 1 / _FAR_OUT))
            return weights
    return dict.fromkeys(names, 1.0)


def _move(before: Ranking | Average, after: Ranking | Average) -> float:
    """The mean change of the predicted number, or the mean share that goes to other classes."""
    if isinstance(before, Average) or isinstance(after, Average):
        return float(np.abs(before[0] - after[0]).mean())
    same_class = before.codes[:, :, None] == after.codes[:, None]
    now = (same_class * after.shares[:, None]).sum(axis=2)
    return float((before.shares - now).clip(0).sum(axis=1).mean())
