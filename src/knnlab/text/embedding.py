"""Turns a column of texts into a short vector for each row: its topics, and what it predicts.

The topics are the leading singular vectors of the TF-IDF matrix. The prediction is a linear
model's. A training text gets that of a model which saw neither it nor any text equal to it, so it
lies where a new text like it would.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from knnlab.data.folds import assign_folds, time_ranks
from knnlab.data.labels import with_tamed_tails
from knnlab.data.vectors import as_vectors
from knnlab.text.linear import class_shares, fit_linear
from knnlab.text.terms import (
    Vocabulary,
    chunks,
    count_terms,
    distinct_texts,
    own_tfidf,
    text_hashes,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

TOPICS, TOPIC_TEXTS = 16, 10_000
TOPIC_WEIGHT, NUMBER_WEIGHT = 0.5, 0.33  # against the classes' part, whose length is 1
MIN_EVIDENCE = 2
MAX_OUTPUTS, SHARED_OUTPUTS = 96, 3  # with more classes, each is known by a few shared outputs
MAX_WEIGHTS = 2**23  # terms x width, which bounds a model's size
MAX_CHARACTERS = 20_000_000  # of the texts that are learned from, which bounds the memory


@dataclass(frozen=True)
class TextEmbedding:
    vocabulary: Vocabulary
    weights: np.ndarray  # float32 (terms + 1, TOPICS + outputs); the last row is the intercept
    hashes: np.ndarray  # of the training texts, sorted
    points: np.ndarray  # float32 (training texts, TOPICS + outputs)
    evidence: np.ndarray  # one number: by how many standard errors the prediction beats chance

    @classmethod
    def fit(
        cls,
        column: pd.Series,
        labels: np.ndarray,
        groups: np.ndarray | None = None,
        time: np.ndarray | None = None,
        on_progress: Callable[[float], object] = lambda share: None,
    ) -> Self:
        """Learn from each row's label: a class code, or a float.

        `groups` and `time` decide which rows are held out together, as in `assign_folds`.
        """
        rng, (places, texts) = np.random.default_rng(0), distinct_texts(column)
        folds = np.empty(len(texts), int)
        folds[places] = assign_folds(
            places, labels, groups, None if time is None else time_ranks(time), rng
        )
        targets, hashes = _mean_targets(places, labels, rng), text_hashes(texts)
        chosen = np.argsort(hashes)  # which is also a random order
        chosen = chosen[np.cumsum([len(text) for text in texts[chosen]]) <= MAX_CHARACTERS]
        most = MAX_WEIGHTS // (TOPICS + targets.shape[1])
        vocabulary, rows = own_tfidf(
            texts[chosen],
            most,
            in_halves=True,
            on_progress=lambda done: on_progress(0.4 * done / len(chosen)),
        )
        axes = _topic_axes(rows[:TOPIC_TEXTS], int(np.count_nonzero(vocabulary.holders > 1)))
        linear = fit_linear(
            rows, targets[chosen], folds[chosen], rng, lambda done: on_progress(0.5 + done / 2)
        )
        points = _as_points(np.hstack([rows @ axes[:-1], linear.held_out]))
        weights, evidence = (
            np.hstack([axes, linear.weights]),
            _evidence(linear.held_out, targets[chosen]),
        )
        return cls(vocabulary, weights, hashes[chosen], points, np.array([evidence]))

    @property
    def tells_label(self) -> bool:
        """Whether the words predict the label. If not, a learned space is better without them."""
        return bool(self.evidence[0] > MIN_EVIDENCE)

    def transform(self, column: pd.Series) -> np.ndarray:
        """Return float32 (rows, width). A row's point depends on its own text alone."""
        places, texts = distinct_texts(column)
        hashes = text_hashes(texts)
        found = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        points, is_new = self.points[found], self.hashes[found] != hashes
        if is_new.any():
            sums = [rows @ self.weights[:-1] for rows in self._tfidf(texts[is_new])]
            points[is_new] = _as_points(np.concatenate(sums) + self.weights[-1])
        return points[places]

    def tfidf(self, column: pd.Series) -> "csr_matrix":
        """Return each row's TF-IDF, over the terms that two or more training texts hold."""
        from scipy.sparse import vstack

        places, texts = distinct_texts(column)
        shared = int(np.count_nonzero(self.vocabulary.holders > 1))
        return vstack([rows[:, :shared] for rows in self._tfidf(texts)], "csr")[places]

    def _tfidf(self, texts: np.ndarray) -> Iterator["csr_matrix"]:
        return (self.vocabulary.tfidf(count_terms(chunk)) for chunk in chunks(texts))

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        own = {
            "weights": self.weights,
            "hashes": self.hashes,
            "points": self.points,
            "evidence": self.evidence,
        }
        return {f"{prefix}_{name}": array for name, array in (own | vars(self.vocabulary)).items()}

    @classmethod
    def from_arrays(cls, prefix: str, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undo `to_arrays`. A missing array raises ValueError."""
        names = ("slots", "holders", "texts", "weights", "hashes", "points", "evidence")
        try:
            found = [arrays[f"{prefix}_{name}"] for name in names]
        except KeyError as missing:
            raise ValueError(f"The saved model lacks the array {missing}.") from None
        return cls(Vocabulary(*found[:3]), *found[3:])


def with_embeddings(frame: pd.DataFrame, points: Iterable[np.ndarray]) -> pd.DataFrame:
    """Append each text's points as a column of vectors. The texts stay, to serve as categories."""
    vectors = [pd.Series(as_vectors(matrix), frame.index) for matrix in points]
    return pd.concat([frame, *vectors], axis=1) if vectors else frame


def _mean_targets(places: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Average, over the rows of each text, a standardised number or the classes' indicators."""
    if labels.dtype.kind == "f":
        targets = with_tamed_tails(labels)[:, None]
    elif (classes := labels.max() + 1) <= MAX_OUTPUTS:
        targets = np.eye(max(classes, 2), dtype=np.float32)[labels]
    else:
        codes = rng.random((classes, MAX_OUTPUTS)).argsort(axis=1) < SHARED_OUTPUTS
        targets = codes.astype(np.float32)[labels]
    return np.array(pd.DataFrame(targets).groupby(places).mean(), np.float32, order="C")


def _evidence(scores: np.ndarray, targets: np.ndarray) -> float:
    """The covariance of held-out scores and their targets, in standard errors."""
    products = ((scores - scores.mean(axis=0)) * (targets - targets.mean(axis=0))).sum(axis=1)
    return float(products.sum() / (np.linalg.norm(products) + 1e-30))


def _topic_axes(rows: "csr_matrix", shared: int) -> np.ndarray:
    """Return (terms + 1, TOPICS), from the first `shared` terms. Surplus topics are zeros."""
    from sklearn.utils.extmath import randomized_svd

    axes = np.zeros((rows.shape[1] + 1, TOPICS), np.float32)
    if count := min(TOPICS, rows.shape[0], shared):
        with threadpool_limits(1, "blas"):  # for the same result with any number of threads
            found = randomized_svd(
                rows[:, :shared], count, n_oversamples=4, n_iter=2, random_state=0
            )
        axes[:shared, :count] = TOPIC_WEIGHT * found[2].T
    return axes


def _as_points(sums: np.ndarray) -> np.ndarray:
    """In place, scale a predicted number, or turn log odds into square roots of probabilities."""
    scores = sums[:, TOPICS:]
    scores[:] = NUMBER_WEIGHT * scores if scores.shape[1] == 1 else np.sqrt(class_shares(scores))
    return sums
