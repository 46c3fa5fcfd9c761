"""Fitting and storing a re-ranker, and ranking classes with it, by row or in batch mode."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.threads import in_threads, thread_count
from knnlab.neighbors.votes import Ranking
from knnlab.rerank.backtests import Backtest, Cut, Sample
from knnlab.rerank.batch_mode import PASSES_PER_ROUND, WINDOWS, Batch, BatchPrior, Scored, revise
from knnlab.rerank.candidates import VOTE_FEATURES, Candidates, describe, propose
from knnlab.rerank.densities import ClassRows
from knnlab.rerank.grid import ATTRIBUTE_BINS, TIME_BINS, Grid
from knnlab.rerank.inputs import Context, RerankSettings
from knnlab.rerank.profiles import History, Profiles
from knnlab.rerank.scorer import Networks, Scorer
from knnlab.rerank.scoring_network import WIDTHS, Network

CHUNK_ROWS = 1_024
MAX_PROFILED_ROWS = 10_000_000  # in all the backtests that run at once, to bound their memory

Arrays = Mapping[str, np.ndarray]


class Reranker:
    """A kNN and the networks that reorder its classes. Threads do not change its answers."""

    profiles: Profiles
    scorer: Scorer

    def __init__(self, classifier: KNNClassifier, settings: RerankSettings) -> None:
        self.classifier = classifier
        self.settings = settings

    def fit(
        self, X: np.ndarray, codes: np.ndarray, context: Context, overwrite: bool = False
    ) -> Self:
        """Learn from scaled rows X, in any order, with classes numbered from 0 without gaps.

        With `overwrite`, the index may take the memory of X.
        """
        rng = np.random.default_rng(self.settings.seed)
        sample = Sample.choose(X, codes, context, self.settings)
        k, threads = self.classifier.n_neighbors, thread_count(self.classifier.n_jobs)
        forward, backward = self._backtests(sample, sample.cuts(k, rng)), []
        if len(sample.X) == len(X):  # Otherwise there are enough examples already.
            mirrored = sample.backward()
            backward = self._backtests(mirrored, mirrored.cuts_in_time(k))
        self.scorer = Scorer.learn(forward, backward, self.settings.epochs, rng, threads)
        del forward, backward  # to leave their memory to the profiles
        self.profiles = Profiles.fit(sample.grid, codes, context, int(codes.max()) + 1)
        self.classifier = clone(self.classifier)
        self.classifier.overwrites_X = overwrite
        self.classifier.fit(X, codes)
        return self

    def rank(
        self,
        X: np.ndarray,
        context: Context,
        n: int,
        *,
        batch_rounds: int = 0,
        on_progress: Callable[[int], object] | None = None,
    ) -> Ranking:
        """Return each row's n best classes, with probabilities that sum to 1 over its candidates.

        With `batch_rounds` = 0 no row affects another. Otherwise the rows are one batch, from
        which each class's current popularity is estimated and refined, and then its whole
        profile. The numbers passed to `on_progress` add up to the number of rows.
        """
        self._check_context(X, context)
        order = self._nearby_order(context)
        rows = self._score_alone(X, context, order, on_progress)
        scores = rows.scores
        for _ in range(batch_rounds * PASSES_PER_ROUND if len(X) else 0):
            scores = self._score_in_batch(rows, scores)
        if batch_rounds and len(X) and (reviser := self.scorer.reviser):
            grid, centres = self.profiles.grid, self.profiles.centres
            self._revise(Batch.gather(grid, centres, context[order], rows, scores), reviser, scores)
        return self._best(rows.codes, scores, n, order)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        profiles, scorer = self.profiles, self.scorer
        parts: dict[str, Arrays] = {
            "knn": self.classifier.to_arrays(),
            "grid": vars(profiles.grid),
            "class": {name: getattr(profiles, name) for name in ("centres", "traits", "timeline")},
            "lift": {str(axis): table for axis, table in enumerate(profiles.lifts)},
            "batch": {"trust": scorer.trust},
            **{name: vars(network) for name, network in scorer.networks._asdict().items()},
        }
        if profiles.history and scorer.reviser:
            parts["history"] = {**vars(profiles.history.rows), "shapes": profiles.history.shapes}
            parts["reviser"] = vars(scorer.reviser)
        return {f"{part}_{name}": array for part in parts for name, array in parts[part].items()}

    @classmethod
    def from_arrays(
        cls, arrays: Arrays, params: Mapping[str, Any], settings: RerankSettings
    ) -> Self:
        """Return a fitted model that uses the arrays in place. Damaged ones raise ValueError.

        `params` are those of its `KNNClassifier`.
        """
        own = {key.removeprefix("knn_"): arrays[key] for key in arrays if key.startswith("knn_")}
        model = cls(KNNClassifier.from_arrays(own, **params), settings)
        profiles = _profiles(arrays, _grid(arrays), len(model.classifier.classes_))
        # One made-up row shows how many inputs each network must have.
        grid = profiles.grid
        context = Context(grid.span[:1], profiles.centres[:1], grid.edges[None, :, 0])
        candidates = Candidates(np.zeros((1, 1), np.int32), np.zeros((VOTE_FEATURES, 1, 1)))
        row = describe(profiles, context, candidates)
        networks = Networks(
            _network(arrays, "fit", len(row.fit)),
            _network(arrays, "popularity", len(row.popularity)),
            _network(arrays, "direct", len(row.features)),
        )
        trust, reviser = _checked(arrays, "batch_trust", np.float64, len(WINDOWS) + 1), None
        if profiles.history:
            alone = networks.score(row)
            batch = Batch.gather(grid, profiles.centres, context, alone, alone.scores)
            reviser = _network(arrays, "reviser", len(batch.features_under(slice(None), profiles)))
        model.profiles, model.scorer = profiles, Scorer(networks, trust, reviser)
        return model

    def _backtests(self, sample: Sample, cuts: list[Cut]) -> list[Backtest]:
        backtest = partial(sample.backtest, model=clone(self.classifier).set_params(n_jobs=1))
        most = MAX_PROFILED_ROWS // len(sample.codes) + 1
        return list(in_threads(backtest, cuts, min(thread_count(self.classifier.n_jobs), most)))

    def _check_context(self, X: np.ndarray, context: Context) -> None:
        grid = self.profiles.grid
        expected = (len(X), len(grid.spread), len(grid.edges))
        found = (len(context), context.position.shape[1], context.attributes.shape[1])
        if found != expected:
            raise ValueError(
                f"Need a context of (rows, positions, attributes) {expected}, got {found}."
            )

    def _nearby_order(self, context: Context) -> np.ndarray:
        """Return an order that puts nearby rows together, so that they share cached memory."""
        cells = np.floor(context.position / (12 * self.profiles.grid.spread))
        return np.lexsort(cells.T) if cells.size else np.arange(len(context))

    def _in_chunks(
        self,
        work: Callable[[slice], None],
        n_rows: int,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        chunks = [slice(at, min(at + CHUNK_ROWS, n_rows)) for at in range(0, n_rows, CHUNK_ROWS)]
        finished = in_threads(work, chunks, thread_count(self.classifier.n_jobs))
        for _, chunk in zip(finished, chunks, strict=True):
            if on_progress:
                on_progress(chunk.stop - chunk.start)

    def _score_alone(
        self,
        X: np.ndarray,
        context: Context,
        order: np.ndarray,
        on_progress: Callable[[int], object] | None,
    ) -> Scored:
        scored = Scored.empty(len(X), self.settings.candidates)
        searcher = copy(self.classifier).set_params(n_jobs=1)

        def score(chunk: slice) -> None:
            candidates = propose(searcher, X[order[chunk]], self.settings)
            rows = describe(self.profiles, context[order[chunk]], candidates)
            for target, values in zip(scored, self.scorer.networks.score(rows), strict=True):
                target[chunk] = values

        self._in_chunks(score, len(X), on_progress)
        return scored

    def _score_in_batch(self, rows: Scored, scores: np.ndarray) -> np.ndarray:
        batch_prior = BatchPrior.gather(rows.codes, rows.bins, scores)
        revised = np.empty_like(scores)

        def score(chunk: slice) -> None:
            counts = batch_prior.counts(rows.codes[chunk], rows.bins[chunk], scores[chunk])
            revised[chunk] = revise(rows.take(chunk), counts, self.scorer.trust)

        self._in_chunks(score, len(scores))
        return revised

    def _revise(self, batch: Batch, reviser: Network, scores: np.ndarray) -> None:
        def score(chunk: slice) -> None:
            revised = batch.revised(chunk, self.profiles, reviser)
            np.put_along_axis(scores[chunk], batch.slots[chunk], revised, 1)

        self._in_chunks(score, len(scores))

    def _best(self, codes: np.ndarray, scores: np.ndarray, n: int, order: np.ndarray) -> Ranking:
        ranking = Ranking(np.full((len(codes), n), -1, np.int32), np.zeros((len(codes), n)))

        def sort(chunk: slice) -> None:
            shares = softmax(np.where(codes[chunk] < 0, -np.inf, scores[chunk].astype(float)), 1)
            if (weights := self.classifier.class_weight_) is not None:
                shares *= weights[codes[chunk]]
                shares /= shares.sum(axis=1, keepdims=True)
            best = np.argsort(-shares, axis=1, kind="stable")[:, :n]
            for target, values in zip(ranking, (codes[chunk], shares), strict=True):
                target[order[chunk], : best.shape[1]] = np.take_along_axis(values, best, axis=1)

        self._in_chunks(sort, len(codes))
        return ranking


def _checked(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """Return an array of the given type and shape, in which None is any length."""
    if name not in arrays:
        raise ValueError(f"The saved model lacks the array {name!r}.")
    array = np.asarray(arrays[name])
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits or not np.isfinite(array).all():
        raise ValueError(f"The saved model's array {name!r} is damaged or from another model.")
    return array


def _grid(arrays: Arrays) -> Grid:
    grid = Grid(
        _checked(arrays, "grid_span", np.float64, 2),
        _checked(arrays, "grid_periods", np.float64, None),
        _checked(arrays, "grid_edges", np.float64, None, ATTRIBUTE_BINS - 1),
        _checked(arrays, "grid_spread", np.float64, None),
        _checked(arrays, "grid_clock", np.float64, TIME_BINS)
        if _has_history(arrays)
        else np.zeros(TIME_BINS),
    )
    if (np.concatenate([np.diff(grid.span), grid.periods, grid.spread]) <= 0).any():
        raise ValueError("The saved model is damaged: its time span and scales must be positive.")
    return grid


def _profiles(arrays: Arrays, grid: Grid, classes: int) -> Profiles:
    return Profiles(
        grid,
        _checked(arrays, "class_centres", np.float64, classes, len(grid.spread)),
        _checked(arrays, "class_traits", np.float32, 2 + len(grid.spread), classes),
        _checked(arrays, "class_timeline", np.int32, classes, TIME_BINS + 1),
        tuple(
            _checked(arrays, f"lift_{index}", np.float16, classes, axis.bins, len(axis.widths))
            for index, axis in enumerate(grid.axes)
        ),
        _history(arrays, grid, classes),
    )


def _has_history(arrays: Arrays) -> bool:
    """Models up to format 2 have no `Grid.clock`, `History` or reviser."""
    return any(name.startswith("history_") for name in arrays)


def _history(arrays: Arrays, grid: Grid, classes: int) -> History | None:
    if not _has_history(arrays):
        return None
    starts = _checked(arrays, "history_starts", np.int64, classes + 1)
    if starts[0] or (np.diff(starts) < 0).any():
        raise ValueError("The saved model is damaged: its classes' rows are out of order.")
    points = _checked(arrays, "history_points", np.float32, grid.position_columns.stop, starts[-1])
    weights = _checked(arrays, "history_weights", np.float32, starts[-1])
    shapes = _checked(arrays, "history_shapes", np.float32, len(grid.spread), 2, classes)
    if (weights <= 0).any() or (shapes[:, 1] <= 0).any():
        raise ValueError("The saved model is damaged: its weights and scales must be positive.")
    return History(ClassRows(starts, points, weights), shapes)


def _network(arrays: Arrays, name: str, inputs: int) -> Network:
    wide, narrow = WIDTHS
    shapes = ((2, inputs), (wide, inputs + 1), (narrow, wide + 1), (1, narrow + 1))
    return Network(
        *(
            _checked(arrays, f"{name}_{field.name}", np.float32, *shape)
            for field, shape in zip(fields(Network), shapes, strict=True)
        )
    )
