"""Learning the space: deal the rows into folds, train a member for each, and join the members.

Joining them gives one narrow space, scaled for the vote.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import joblib
import numpy as np

from knnlab.data.folds import assign_folds
from knnlab.data.labels import with_tamed_tails
from knnlab.nca import trees
from knnlab.nca.columns import Columns, record_hashes
from knnlab.nca.embedding import planned_checks, train_embedding, vote_weights
from knnlab.nca.encoding import Encoder, LevelMeans
from knnlab.nca.soft_votes import outcome_losses
from knnlab.nca.space import Members, Space
from knnlab.neighbors.index import Index
from knnlab.neighbors.threads import in_threads

MAX_TREE_CLASSES = 32  # the trees see all rarer classes as one
PATIENCE = 2  # training stops after this many checks without a better held-out loss
MIN_GAIN, MIN_ROW_GAIN = 0.002, 1e-4  # a better loss is lower by this share, plus this much a row
# For `calibrate`. The first tree weight and the first scale are the defaults, which
# another must beat by a standard error.
TREE_WEIGHTS = (6.0, 1.5, 24.0)
SCALES = (0.7, 0.12, 0.18, 0.25, 0.35, 0.5, 1.0, 1.4, 2.0, 2.8)
QUERIES = 2000
MAX_DIMENSIONS = 24
LOST_SHARE = 0.5  # dropped axes may hold this share of the squared distance to a typical voter

State = TypeVar("State")


def fit_space(
    values: np.ndarray,
    columns: Columns,
    labels: np.ndarray,
    copies: np.ndarray | None,
    groups: np.ndarray | None,
    time: np.ndarray | None,
    *,
    k: int,
    effort: float,
    threads: int,
    rng: np.random.Generator,
    on_progress: Callable[[float], object],
    recent: deque[tuple[str, Members]] | None = None,
) -> Space:
    """Learn from `Columns.read`'s matrix. Integer `labels` are classes; floats are a target.

    Rows with one value of `copies`, or of `groups`, are held out together.
    Hold BLAS to one thread for repeatable results. `on_progress` gets the share done.
    `recent` caches the trained members, which do not depend on k, between fits.
    """
    labels = with_tamed_tails(labels) if labels.dtype.kind == "f" else labels
    copies = np.arange(len(labels)) if copies is None else copies
    folds = assign_folds(copies, labels, groups, time, rng)
    members = range(folds.max() + 1)
    # In a time series only the latest fold is predicted from its past, as new rows will be.
    judges = members if time is None else members[-1:]
    inputs = values, columns, labels, folds, judges, effort, rng
    key = "" if recent is None else joblib.hash(inputs)
    fitted = dict(list(recent or ())).get(key)
    if fitted is None:
        fitted = _train_members(*inputs, threads, on_progress)
        if recent is not None:
            recent.append((key, fitted))
    coordinates = fitted.coordinates(values, folds)
    chosen = calibrate(*coordinates, labels, folds, judges, k, threads, rng)
    on_progress(1.0)
    distinct, firsts = np.unique(record_hashes(values), return_index=True)
    projection = fit_projection(*coordinates, chosen)
    return Space(fitted, distinct, folds[firsts].astype(np.int8), projection)


def _train_members(
    values: np.ndarray,
    columns: Columns,
    labels: np.ndarray,
    folds: np.ndarray,
    judges: Sequence[int],
    effort: float,
    rng: np.random.Generator,
    threads: int,
    on_progress: Callable[[float], object],
) -> Members:
    """Train one network and one set of boosted trees for each fold."""
    classify = labels.dtype.kind != "f"
    targets = _indicators(labels) if classify else labels[None]
    min_gain = MIN_ROW_GAIN * np.count_nonzero(folds >= judges[0])
    level_counts = columns.counts[columns.sources]
    encoder = Encoder.fit(values, level_counts, columns.sources)
    means = LevelMeans.fit(values, level_counts, targets, folds)
    ranks, scaled = encoder.encode(values)
    centre = scaled.mean(axis=1)
    scaled = np.subtract(scaled.T, centre, order="C")
    tree_checks = math.ceil(effort * trees.ROUNDS / trees.ROUNDS_PER_CHECK)
    checks = planned_checks(int(np.count_nonzero(folds)), effort)
    boosters, trainers = [], []
    for member in range(folds.max() + 1):
        own, held_out = means.encode(values, folds, member), folds == member
        # Spawning draws nothing from `rng`, so a fit from cached members gives the same model.
        first, second = rng.spawn(2)
        all_ranks = np.vstack([ranks, own.ranks])
        boosters.append(trees.boost(all_ranks, targets, held_out, classify, tree_checks, first))
        # The level means are centred already.
        inputs = scaled, np.vstack([own.scaled, np.ones(len(labels), np.float32)]).T.copy()
        centres = np.pad(centre, (0, len(own.scaled)))
        trainers.append(train_embedding(inputs, centres, labels, held_out, checks, second))

    def run(learners: list[Iterator[tuple[float, State]]], start: float, most: int) -> list[State]:
        def on_check(done: int) -> None:
            on_progress(start + 0.45 * done / most)

        return stop_together(learners, judges, min_gain, threads, on_check)

    boosted = run(boosters, 0, tree_checks)
    return Members(encoder, means, run(trainers, 0.45, checks), boosted, classify)


def stop_together(
    learners: Sequence[Iterator[tuple[float, State]]],
    judges: Sequence[int],
    min_gain: float,
    threads: int,
    on_check: Callable[[int], object],
) -> list[State]:
    """Advance all learners in step; return their states where the judges' summed loss was least.

    One stopping point for all is far less noisy than one for each.
    """
    best, to_beat, best_check, check, kept = math.inf, math.inf, 0, 0, []
    while check - best_check < PATIENCE:
        reports = [r for r in in_threads(lambda it: next(it, None), learners, threads) if r]
        if not reports:
            break
        check += 1
        on_check(check)
        loss = sum(reports[judge][0] for judge in judges)
        if loss < best:
            best, kept = loss, [state for _, state in reports]
        if loss < to_beat:
            to_beat, best_check = loss * (1 - MIN_GAIN) - min_gain, check
    return kept


def _indicators(codes: np.ndarray) -> np.ndarray:
    """Return (classes, rows), the most frequent class first; for two classes, only the first."""
    counts = np.bincount(codes)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))[codes].clip(max=MAX_TREE_CLASSES - 1)
    outputs = ranks.max() + 1 if ranks.max() > 1 else 1
    return (ranks == np.arange(outputs)[:, None]).astype(np.float32)


class Calibration(NamedTuple):
    tree_weight: float  # of the trees' coordinates against the networks'
    scale: float  # of the whole space: the inverse of the vote's temperature
    reach: float  # the median query's mean squared distance to its voters, before scaling


def calibrate(
    embedded: np.ndarray,
    predicted: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    judges: Sequence[int],
    k: int,
    threads: int,
    rng: np.random.Generator,
) -> Calibration:
    """Choose the trees' weight and the scale that give the least loss on the folds `judges`.

    The other folds vote on each such fold, in the space of the member that held it out.
    `embedded` and `predicted` are what `Members.coordinates` returns.
    """
    classify = labels.dtype.kind != "f"
    queries = {
        fold: rng.permutation(np.flatnonzero(folds == fold))[: QUERIES // len(judges)]
        for fold in judges
    }

    def try_out(task: tuple[float, int]) -> np.ndarray:
        weight, fold = task
        points = np.vstack([embedded[fold], weight * predicted]).T.astype(np.float64)
        voters, asked = np.flatnonzero(folds != fold), queries[fold]
        index = Index.build(points[voters], 1)
        distances, found = index.nearest(points[asked], min(k, len(voters)), 2.0, 1)
        votes, truth = labels[voters[found]], labels[asked, None]
        terms = np.array([votes == truth if classify else votes - truth, distances**2], np.float32)
        near = distances.astype(np.float32)
        means = [np.einsum("tqv,qv->tq", terms, vote_weights(scale * near)) for scale in SCALES]
        return np.stack(means, axis=1)

    tasks = [(weight, fold) for weight in TREE_WEIGHTS for fold in judges]
    tried = np.concatenate([*in_threads(try_out, tasks, threads)], axis=2)
    # Each has shape (scales, tree weights, queries).
    outcomes, reaches = tried.reshape(2, len(SCALES), len(TREE_WEIGHTS), -1)
    losses = outcome_losses(outcomes, classify)
    changes = losses - losses[0, 0]
    bounds = changes.mean(axis=2) + changes.std(axis=2) / np.sqrt(changes.shape[2])
    scale, weight = np.unravel_index(bounds.argmin(), bounds.shape)
    return Calibration(
        TREE_WEIGHTS[weight], SCALES[scale], float(np.median(reaches[scale, weight]))
    )


def fit_projection(embedded: np.ndarray, predicted: np.ndarray, chosen: Calibration) -> np.ndarray:
    """Return the linear layer that weighs the coordinates and keeps their main principal axes."""
    points = np.vstack([*embedded, predicted])
    weights = np.full(len(points), len(embedded) ** -0.5)
    weights[-len(predicted) :] = chosen.tree_weight
    variances, axes = np.linalg.eigh(np.cov(points) * np.outer(weights, weights))
    # Two rows differ along an axis by twice its variance, on average.
    needed = np.count_nonzero(2 * variances.cumsum() > LOST_SHARE * chosen.reach)
    layer = axes.T[::-1][: np.clip(needed, 2, MAX_DIMENSIONS)] * weights * chosen.scale
    return np.column_stack([layer, -layer @ points.mean(axis=1)]).astype(np.float32)
