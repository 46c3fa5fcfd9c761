"""Learning the space: train the members side by side, stop them together, and join them."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib
import numpy as np

from knnlab.nca import embedding, trees
from knnlab.nca.calibration import calibrate, fit_projection
from knnlab.nca.columns import record_hashes
from knnlab.nca.encoding import Encoder, LevelMeans
from knnlab.nca.folds import assign_folds
from knnlab.nca.space import Members, Space
from knnlab.neighbors.threads import in_threads

MAX_TREE_CLASSES = 32  # the trees see all rarer classes as one
PATIENCE = 3  # training stops after this many checks without a better held-out loss
MIN_GAIN, MIN_ROW_GAIN = 0.002, 1e-4  # a better loss is lower by this share, plus this much a row
TAIL = 3  # a target's tails begin this many upper-quartile deviations from its median

State = TypeVar("State")


def fit_space(
    values: np.ndarray,
    level_counts: np.ndarray,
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
    labels = _compress_tails(labels) if labels.dtype.kind == "f" else labels
    copies = np.arange(len(labels)) if copies is None else copies
    folds = assign_folds(copies, labels, groups, time, rng)
    members = range(folds.max() + 1)
    # In a time series only the latest fold is predicted from its past, as new rows will be.
    judges = members if time is None else members[-1:]
    inputs = values, level_counts, labels, folds, judges, effort, rng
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
    level_counts: np.ndarray,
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
    encoder = Encoder.fit(values, level_counts)
    means = LevelMeans.fit(values, level_counts, targets, folds)
    ranks, scaled = encoder.encode(values)
    scaled = scaled.T.copy()
    tree_checks = math.ceil(effort * trees.ROUNDS / trees.ROUNDS_PER_CHECK)
    checks = embedding.planned_checks(int(np.count_nonzero(folds)), effort)
    boosters, trainers = [], []
    for member in range(folds.max() + 1):
        own, held_out = means.encode(values, folds, member), folds == member
        # Spawning draws nothing from `rng`, so a fit from cached members gives the same model.
        first, second = rng.spawn(2)
        all_ranks, inputs = np.vstack([ranks, own.ranks]), (scaled, own.scaled.T.copy())
        boosters.append(trees.boost(all_ranks, targets, held_out, classify, tree_checks, first))
        trainers.append(embedding.train_embedding(inputs, labels, held_out, checks, second))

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


def _compress_tails(target: np.ndarray) -> np.ndarray:
    """Standardise a target, with logarithmic tails so that a few rows do not shape the space."""
    offsets = target - np.median(target)
    if not offsets.any():
        return offsets.astype(np.float32)
    tamed = np.arcsinh(offsets / (TAIL * np.quantile(np.abs(offsets[offsets != 0]), 0.75)))
    return ((tamed - tamed.mean()) / tamed.std()).astype(np.float32)
