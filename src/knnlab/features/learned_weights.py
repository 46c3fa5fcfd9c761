"""Feature weights for kNN, learned by gradient ascent on a smoothed score of held-out rows.

Each scoring searches the neighbours once, which gives the objective and also the gradient of the
smoothed score in every weight. Steps follow the sign of that gradient (Rprop), so they need no
learning rate and cross orders of magnitude quickly.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.metrics import minkowski_order
from knnlab.neighbors.scoring import PER_CLASS, row_scores
from knnlab.neighbors.threads import in_threads, thread_count
from knnlab.neighbors.votes import balanced_class_weights, rank_votes
from knnlab.progress import progress
from knnlab.rerank.sampling import compact_regions

MAX_CELLS = 2_500_000  # rows x columns of the sample
MIN_ROWS = 10_000
MAX_QUERY_CELLS = 160_000  # queries x columns of one scoring
MIN_QUERIES, MAX_QUERIES = 1_000, 20_000
BLOCK_QUERIES = 700
FOLDS = 5
TIME_CUTS = (0.95, 0.9, 0.85)  # late, because what a calendar column is worth changes with time
FIRST_STEP, MAX_STEP, LAST_STEP = 0.4, 0.8, 0.01  # in log weight
SHRINKAGE = 0.3  # the pull towards equal weights, which matters only on small tables
# The pull towards the starting weights, per query, when rows have a time. Data drifts, so a small
# gain on past rows is not worth a large change of weights.
DRIFT = 0.004
EVEN_STEP = 2.0  # standard deviations between the values of a column that is half 0 and half 1
EDGE_SOFTNESS = 0.25  # how gradually votes fade out around the k-th neighbour
RANK_SOFTNESS = 2.2  # the smoothing of class ranks, in log vote; it shrinks with more queries
MAX_ORDER = 8.0  # stands in for Chebyshev, whose maximum has no useful gradient


@dataclass(frozen=True)
class _Cut:
    """One validation split: the rows to search among, and the rows to predict."""

    known: np.ndarray
    queries: np.ndarray


def learn_weights(
    X: np.ndarray,
    codes: np.ndarray,
    *,
    owners: np.ndarray,
    classifier: KNNClassifier,
    objective: str,
    time: np.ndarray | None,
    groups: np.ndarray | None,
    budget: int,
    seed: int,
) -> np.ndarray:
    """Return one weight per group of standardised columns; the largest is 1.

    `owners`, shape (columns,), numbers the weights from 0. With `time`, later rows are predicted
    from earlier ones. Rows with the same `groups` id are never neighbours. Equal weights are kept
    unless the learned ones score better on `objective`; `budget` counts the scorings of both.
    """
    rng = np.random.default_rng(seed)
    equal = np.ones(owners.max() + 1)
    start = _first_weights(X, codes, owners, rng)
    rows = compact_regions(X, start[owners], max(MAX_CELLS // X.shape[1], MIN_ROWS), rng)
    cuts = _cuts(
        None if time is None else time[rows],
        np.arange(len(rows)) if groups is None else groups[rows],
        min(max(MAX_QUERY_CELLS // X.shape[1], MIN_QUERIES), MAX_QUERIES),
        rng,
    )
    cuts = [cut for cut in cuts if len(cut.queries) and len(cut.known) > classifier.n_neighbors]
    if len(equal) == 1 or budget < 2 or not cuts:
        return equal
    labels = np.unique(codes[rows], return_inverse=True)[1]
    scorer = _Scorer(X[rows], labels, owners, classifier, objective, cuts)
    drift_penalty = 0.0 if time is None else DRIFT * sum(len(cut.queries) for cut in cuts)
    weights, score = _rprop(scorer, start, drift_penalty, budget - 1)
    return weights / weights.max() if score >= scorer.score(equal)[0] else equal


def _first_weights(
    X: np.ndarray, codes: np.ndarray, owners: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return starting weights: how many times closer two rows of one class lie than any two."""
    rows = rng.choice(len(X), min(len(X), max(MAX_CELLS // X.shape[1], MIN_ROWS)), replace=False)
    by_class = rows[np.argsort(codes[rows], kind="stable")]
    same = codes[by_class[1:]] == codes[by_class[:-1]]
    if not same.any():
        return np.ones(owners.max() + 1)

    def typical(roots: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        # The mean root is robust to heavy tails and, unlike the median, to discrete columns.
        total, count = np.bincount(owners, roots.sum(axis=0)), np.bincount(owners, pairs)
        return (total / count.clip(1)) ** 2 + 0.01

    anywhere = np.sqrt(np.abs(X[rows[1:]] - X[rows[:-1]]))
    within = np.sqrt(np.abs(X[by_class[1:][same]] - X[by_class[:-1][same]]))
    each = np.ones(len(owners))
    closer = typical(anywhere, each * len(anywhere)) / typical(within, each * len(within))
    # Standardising inflates a rare value, such as a year that began days ago, and validation on
    # earlier rows cannot show the harm. So a column's typical step is limited to EVEN_STEP.
    step = typical(anywhere, np.count_nonzero(anywhere, axis=0))
    return closer / np.maximum(step / EVEN_STEP, 1)


def _cuts(
    time: np.ndarray | None, groups: np.ndarray, limit: int, rng: np.random.Generator
) -> list[_Cut]:
    """Return cuts with at most `limit` queries in all, none of which shares a group across it."""
    ids, groups = np.unique(groups, return_inverse=True)
    fold = rng.permutation(len(ids))[groups] % FOLDS
    if time is None:
        needed = min(FOLDS, -(-limit * FOLDS // len(groups)))
        sides = [(fold != index, fold == index) for index in range(needed)]
    else:
        sides = []
        for index, moment in enumerate(np.quantile(time, TIME_CUTS)):
            early, late = time <= moment, time > moment
            if np.isin(groups[early], groups[late]).mean() > 1 / FOLDS:
                # Groups span the cut, and removing them all would leave too little to search.
                late &= fold == index
            sides.append((early & ~np.isin(groups, groups[late]), late))
    return [
        _Cut(np.flatnonzero(known), rng.permutation(np.flatnonzero(asked))[: limit // len(sides)])
        for known, asked in sides
    ]


@dataclass(frozen=True)
class _Scorer:
    X: np.ndarray
    codes: np.ndarray
    owners: np.ndarray
    classifier: KNNClassifier
    objective: str
    cuts: list[_Cut]

    def score(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the objective, and the gradient of its smooth stand-in in each log weight."""
        scaled, threads = self.X * weights[self.owners], thread_count(self.classifier.n_jobs)
        results: list[tuple[np.ndarray, np.ndarray]] = []
        for cut in self.cuts:
            search = clone(self.classifier).fit(scaled[cut.known], self.codes[cut.known])
            rank_block = partial(self._rank_block, scaled, cut.known, search.set_params(n_jobs=1))
            blocks = np.array_split(cut.queries, len(cut.queries) // BLOCK_QUERIES + 1)
            results.extend(in_threads(rank_block, blocks, threads))
        tops, gradients = zip(*results, strict=True)
        truth = self.codes[np.concatenate([cut.queries for cut in self.cuts])]
        score = row_scores(truth, np.vstack(tops), self.objective).mean()
        return float(score), np.bincount(self.owners, np.sum(gradients, axis=0))

    @cached_property
    def _balance(self) -> np.ndarray:
        return balanced_class_weights(self.codes, self.codes.max() + 1)

    def _rank_block(
        self, scaled: np.ndarray, known: np.ndarray, model: KNNClassifier, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the three best classes of `rows`, and their gradient in each column."""
        reach = min(max(2 * model.n_neighbors, 20), len(known))
        distances, found = model.kneighbors(scaled[rows], reach)
        voters, truth = self.codes[known[found]], self.codes[rows]
        ranking = rank_votes(
            distances,
            voters,
            k=model.n_neighbors,
            weights=model.weights,
            power=model.power,
            class_weights=self._balance if model.class_weight else None,
            n_classes=len(self._balance),
            top=3,
        )
        strength = self._balance[voters] if model.class_weight else 1.0
        softness = RANK_SOFTNESS / sum(len(cut.queries) for cut in self.cuts) ** 0.25
        pull = _distance_gradients(distances, voters, truth, strength, softness, model)
        if self.objective in PER_CLASS:
            pull *= self._balance[truth, None]
        order = min(minkowski_order(model.metric, model.p), MAX_ORDER)
        return ranking.codes, _column_gradients(scaled, scaled[rows], known[found], pull, order)


def _distance_gradients(
    distances: np.ndarray,
    voters: np.ndarray,
    truth: np.ndarray,
    strength: np.ndarray | float,
    softness: float,
    model: KNNClassifier,
) -> np.ndarray:
    """Return the gradient of the smoothed score in each neighbour's log distance.

    The vote is the classifier's, except that it fades out around the k-th neighbour.
    """
    logs = np.log(distances + 1e-3 * distances[:, -1:] + 1e-300)
    edge = slice(model.n_neighbors * 3 // 4, model.n_neighbors * 5 // 4 + 1)
    width = EDGE_SOFTNESS * (logs[:, -1:] - logs[:, [logs.shape[1] // 4]]) + 1e-3
    inside = expit((logs[:, edge].mean(axis=1, keepdims=True) - logs) / width)
    power = {"uniform": 0.0, "distance": model.power}.get(model.weights, 1.0)
    votes = strength * inside * np.exp(-power * (logs - logs[:, :1]))
    gain = _vote_gradients(votes + 1e-100, voters, truth, softness)
    fading = gain * (1 - inside) / width
    gradients = -power * gain - fading
    gradients[:, edge] += fading.sum(axis=1, keepdims=True) / gradients[:, edge].shape[1]
    return gradients


def _vote_gradients(
    votes: np.ndarray, voters: np.ndarray, truth: np.ndarray, softness: float
) -> np.ndarray:
    """Return the gradient of 1 / (smoothed rank of the true class) in each log vote.

    A rank, unlike a share of the vote, does not reward a metric for mere confidence.
    """
    rows = np.arange(len(votes))[:, None]
    row_and_class = pd.factorize((rows * (voters.max() + 1) + voters).ravel())[0]
    totals = np.bincount(row_and_class, votes.ravel())[row_and_class].reshape(votes.shape)
    right, part = voters == truth[:, None], votes / totals
    own = (votes * right).sum(axis=1, keepdims=True)
    ahead = expit(np.log(totals / (own + 1e-100)) / softness) * ~right * (own > 0)
    rank = 1 + (part * ahead).sum(axis=1, keepdims=True)
    threat = part * ahead * (1 - ahead) / softness
    return (right * part * threat.sum(axis=1, keepdims=True) - threat) / rank**2


def _column_gradients(
    known: np.ndarray, queries: np.ndarray, found: np.ndarray, pull: np.ndarray, order: float
) -> np.ndarray:
    """Share each neighbour's gradient among the columns, by their part in its distance."""
    gradients = np.zeros(known.shape[1])
    block = max(1, 200_000 // (found.shape[1] * known.shape[1]))
    for start in range(0, len(queries), block):
        rows = slice(start, start + block)
        parts = np.abs(known.take(found[rows], axis=0) - queries[rows, None]) ** order
        gradients += np.einsum(
            "qn,qnc->c", pull[rows] / (np.einsum("qnc->qn", parts) + 1e-100), parts
        )
    return gradients


def _rprop(
    scorer: _Scorer, start: np.ndarray, drift_penalty: float, scorings: int
) -> tuple[np.ndarray, float]:
    """Run Rprop. Return the last weights and their score: the best score would be partly luck."""
    logs, steps, previous = np.log(start), np.full(len(start), FIRST_STEP), np.zeros(len(start))
    with progress("Learning weights", scorings) as advance:
        for _ in range(scorings):
            weights = np.exp(logs)
            score, gradient = scorer.score(weights)
            penalty = SHRINKAGE * logs + drift_penalty * (logs - np.log(start))
            direction = np.sign(gradient - (penalty - penalty.mean()))
            turn = direction * previous
            steps = np.minimum(steps * np.select([turn > 0, turn < 0], [1.2, 0.5], 1), MAX_STEP)
            logs = logs + direction * steps
            previous = np.where(turn < 0, 0, direction)
            advance(1)
            if steps.max() < LAST_STEP:
                break
    return weights, score
