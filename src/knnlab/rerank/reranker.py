"""kNN proposes candidates, and small networks order them by what is known of each class."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.threads import in_threads, thread_count
from knnlab.neighbors.votes import Ranking
from knnlab.rerank import storage
from knnlab.rerank.candidates import propose
from knnlab.rerank.context import Context
from knnlab.rerank.crowd import Crowd
from knnlab.rerank.cuts import describe, rehearse
from knnlab.rerank.grid import Grid
from knnlab.rerank.lessons import learn_networks
from knnlab.rerank.network import ABSENT, Network
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.settings import RerankSettings

CHUNK_ROWS = 2_048


class Reranker:
    """A kNN with a second model. Its answers do not depend on the number of threads."""

    profiles: Profiles
    networks: list[Network]  # for rows alone, then for each round of batch mode

    def __init__(self, classifier: KNNClassifier, settings: RerankSettings) -> None:
        self.classifier = classifier
        self.settings = settings

    def fit(self, X: np.ndarray, codes: np.ndarray, context: Context) -> Self:
        """Learn from scaled rows X, in any order, whose classes are numbered from 0 without gaps."""
        if not len(X) == len(codes) == len(context):
            raise ValueError(f"Got {len(X)} rows, {len(codes)} codes and {len(context)} contexts.")
        if not np.bincount(codes).all():
            raise ValueError("Every class code from 0 to the largest must occur.")
        rng = np.random.default_rng(self.settings.seed)
        grid = Grid.fit(codes, context, self.settings.periods)
        self.networks = learn_networks(
            rehearse(X, codes, context, grid, self.classifier, self.settings, rng),
            self.settings.epochs,
            rng,
        )
        self.profiles = Profiles.fit(grid, codes, context, int(codes.max()) + 1)
        self.classifier = clone(self.classifier).fit(X, codes)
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
        which each class's current popularity is estimated that many times. The numbers passed
        to `on_progress` add up to the number of rows.
        """
        self._check_query(X, context, n, batch_rounds)
        codes = np.empty((len(X), self.settings.candidates), np.int32)
        alone = np.empty(codes.shape, np.float32)
        searcher = copy(self.classifier).set_params(n_jobs=1)

        def score_alone(rows: np.ndarray) -> None:
            candidates = propose(searcher, X[rows], self.settings)
            scores = self.networks[0].score(describe(self.profiles, context[rows], candidates))
            codes[rows], alone[rows] = (
                candidates.codes,
                np.where(candidates.codes < 0, ABSENT, scores),
            )

        chunks = self._chunks(context)
        self._run(score_alone, chunks, on_progress)
        scores = alone
        for done in range(batch_rounds if len(X) else 0):
            network = self.networks[min(done + 1, len(self.networks) - 1)]
            scores = self._revise(network, context, codes, alone, scores, chunks)
        return self._best(codes, scores, n, chunks)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        return storage.pack(self.classifier, self.profiles, self.networks)

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, np.ndarray],
        classifier_params: Mapping[str, Any],
        settings: RerankSettings,
    ) -> Self:
        """Return a fitted model that uses the arrays in place. Damaged ones raise ValueError."""
        classifier, profiles, networks = storage.unpack(arrays, classifier_params)
        model = cls(classifier, settings)
        model.profiles, model.networks = profiles, networks
        return model

    def _check_query(self, X: np.ndarray, context: Context, n: int, batch_rounds: int) -> None:
        grid = self.profiles.grid
        expected = (len(X), len(grid.spread), len(grid.edges))
        found = (len(context), context.position.shape[1], context.attributes.shape[1])
        if found != expected:
            raise ValueError(
                f"Need a context of (rows, positions, attributes) {expected}, got {found}."
            )
        if n < 1 or batch_rounds < 0:
            raise ValueError(f"Need n >= 1 and batch_rounds >= 0, got {n} and {batch_rounds}.")

    def _chunks(self, context: Context) -> list[np.ndarray]:
        """Group nearby rows, which read the same parts of the index and the class tables."""
        cells = np.floor(context.position / (32 * self.profiles.grid.spread))
        order = np.lexsort(cells.T) if cells.size else np.arange(len(context))
        return [order[start : start + CHUNK_ROWS] for start in range(0, len(order), CHUNK_ROWS)]

    def _run(
        self,
        work: Callable[[np.ndarray], None],
        chunks: list[np.ndarray],
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        finished = in_threads(work, chunks, thread_count(self.classifier.n_jobs))
        for _, rows in zip(finished, chunks, strict=True):
            if on_progress:
                on_progress(len(rows))

    def _revise(
        self,
        network: Network,
        context: Context,
        codes: np.ndarray,
        alone: np.ndarray,
        scores: np.ndarray,
        chunks: list[np.ndarray],
    ) -> np.ndarray:
        crowd = Crowd.gather(self.profiles, context, codes, scores)
        revised = np.empty_like(scores)

        def revise(rows: np.ndarray) -> None:
            features, trust = crowd.describe(context[rows], codes[rows], alone[rows], scores[rows])
            revised[rows] = alone[rows] + trust * network.score(features)

        self._run(revise, chunks)
        return revised

    def _best(
        self, codes: np.ndarray, scores: np.ndarray, n: int, chunks: list[np.ndarray]
    ) -> Ranking:
        ranking = Ranking(np.full((len(codes), n), -1, np.int32), np.zeros((len(codes), n)))

        def order(rows: np.ndarray) -> None:
            shares = softmax(np.where(codes[rows] < 0, -np.inf, scores[rows].astype(float)), axis=1)
            best = np.argsort(-shares, axis=1, kind="stable")[:, :n]
            for target, values in zip(ranking, (codes[rows], shares), strict=True):
                target[rows, : best.shape[1]] = np.take_along_axis(values, best, axis=1)

        self._run(order, chunks)
        return ranking
