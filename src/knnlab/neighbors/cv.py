"""Choosing k and the weighting by cross-validation, with one search a fold."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils.validation import check_is_fitted, validate_data

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.labels import encode_labels, given_class_weights
from knnlab.neighbors.params import check_choice
from knnlab.neighbors.scoring import SCORINGS, row_scores
from knnlab.neighbors.selection import SELECTIONS, choose_trial, default_ks, standard_errors
from knnlab.neighbors.threads import in_threads, thread_count
from knnlab.neighbors.votes import balanced_class_weights, neighbors_needed, rank_votes

Trial = dict[str, Any]


class _Fold(NamedTuple):
    """Validation rows with all the neighbours that any trial needs."""

    truth: np.ndarray
    distances: np.ndarray
    neighbor_codes: np.ndarray
    class_weights: np.ndarray


class KNNClassifierCV(ClassifierMixin, BaseEstimator):
    """`GridSearchCV` over `KNNClassifier`'s k and weighting, at the cost of one search a fold.

    Parameters
    ----------
    n_neighbors : the values of k to try; None tries 1 to the root of the training rows, up to 100.
    weights : the weightings to try.
    cv : a number of stratified folds, "loo", a scikit-learn splitter, or (train, test) pairs.
    scoring : "accuracy", "balanced_accuracy", "f1_macro" or "map_at_3".
    selection : "best", or "one_se" for the largest k within one standard error of the best.
    power, metric, p, class_weight, n_jobs : as in `KNNClassifier`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> KNNClassifierCV([3, 5], cv="loo").fit(X, y).best_params_
    {'n_neighbors': 3, 'weights': 'uniform'}
    """

    def __init__(
        self,
        n_neighbors: Sequence[int] | int | None = None,
        *,
        weights: Sequence[str] | str = ("uniform", "distance"),
        cv: Any = 5,
        scoring: str = "accuracy",
        selection: str = "best",
        power: float = 1.0,
        metric: str = "euclidean",
        p: float = 2,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.cv = cv
        self.scoring = scoring
        self.selection = selection
        self.power = power
        self.metric = metric
        self.p = p
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Score every trial, then fit the chosen one on all rows. `groups` go to the splitter."""
        self._model(1).check_params()
        check_choice("scoring", self.scoring, SCORINGS)
        check_choice("selection", self.selection, SELECTIONS)
        if isinstance(self.cv, str) and self.cv != "loo":
            raise ValueError(f"cv cannot be {self.cv!r}. Give a number, a splitter or 'loo'.")
        rows, labels = validate_data(self, X, y, dtype=np.float64, order="C", ensure_min_samples=2)
        self.classes_, codes = encode_labels(labels)
        if groups is not None and isinstance(self.cv, str | Integral | None):
            raise ValueError(f"cv={self.cv!r} would not keep groups apart. Use cv=GroupKFold().")
        if isinstance(self.cv, str):
            trials = self._trials(len(rows) - 1)
            scores = np.array(list(self._row_scores(self._loo_fold(rows, codes, trials), trials)))
        else:
            splits = list(check_cv(self.cv, codes, classifier=True).split(rows, codes, groups))
            trials = self._trials(min(len(codes[train]) for train, _ in splits))
            folds = (self._fold(rows, codes, train, test, trials) for train, test in splits)
            scores = np.column_stack(
                [[each.mean() for each in self._row_scores(fold, trials)] for fold in folds]
            )
        self.cv_results_ = _results(trials, scores)
        self.n_splits_ = scores.shape[1]
        means, ks = self.cv_results_["mean_test_score"], self.cv_results_["param_n_neighbors"]
        self.best_index_ = choose_trial(means, standard_errors(scores), ks, self.selection)
        self.best_params_ = trials[self.best_index_]
        self.best_score_ = float(means[self.best_index_])
        self.best_estimator_ = self._model(**self.best_params_).fit(X, labels)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the chosen model's label for each row."""
        return self._chosen().predict(X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the chosen model's vote shares, shape (rows, classes)."""
        return self._chosen().predict_proba(X)

    def predict_top(self, X: ArrayLike, n: int) -> np.ndarray:
        """Return the chosen model's n best labels, shape (rows, n)."""
        return self._chosen().predict_top(X, n)

    def _chosen(self) -> KNNClassifier:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _model(self, n_neighbors: int, weights: str = "uniform") -> KNNClassifier:
        shared = ("power", "metric", "p", "class_weight", "n_jobs")
        return KNNClassifier(n_neighbors, weights=weights, **{s: getattr(self, s) for s in shared})

    def _searcher(self, X: np.ndarray, codes: np.ndarray, k: int) -> KNNClassifier:
        return self._model(k).set_params(class_weight=None).fit(X, codes)

    def _class_weights(self, balanced: np.ndarray) -> np.ndarray:
        """Return the weight of each code, given what it would be under "balanced"."""
        if self.class_weight == "balanced":
            return balanced
        by_label = self.class_weight if isinstance(self.class_weight, dict) else {}
        return np.resize(given_class_weights(by_label, self.classes_), len(balanced))

    def _trials(self, n_train: int) -> list[Trial]:
        ks = default_ks(n_train) if self.n_neighbors is None else self.n_neighbors
        grid = {"n_neighbors": np.ravel(ks).tolist(), "weights": np.ravel(self.weights).tolist()}
        trials = list(ParameterGrid(grid))
        for trial in trials:
            self._model(**trial).check_params()
        if (largest := max(grid["n_neighbors"])) > n_train:
            raise ValueError(
                f"n_neighbors = {largest} is more than the {n_train} training rows of the "
                "smallest fold. Lower n_neighbors or use more folds."
            )
        return trials

    def _fold(
        self,
        X: np.ndarray,
        codes: np.ndarray,
        train: np.ndarray,
        test: np.ndarray,
        trials: list[Trial],
    ) -> _Fold:
        known = codes[train]
        model = self._searcher(X[train], known, _widest(trials, len(known)))
        distances, indices = model.kneighbors(X[test])
        weights = self._class_weights(balanced_class_weights(known, len(self.classes_)))
        return _Fold(codes[test], distances, known[indices], weights)

    def _loo_fold(self, X: np.ndarray, codes: np.ndarray, trials: list[Trial]) -> _Fold:
        distances, indices = self._searcher(X, codes, _widest(trials, len(X) - 1)).kneighbors()
        # A left-out row's own class is one row smaller, so it votes under a second set of codes.
        neighbor_codes, sizes = codes[indices], np.bincount(codes)
        neighbor_codes[neighbor_codes == codes[:, None]] += len(sizes)
        weights = self._class_weights(1 / np.r_[sizes, np.maximum(sizes - 1, 1)])
        return _Fold(codes, distances, neighbor_codes, weights)

    def _row_scores(self, fold: _Fold, trials: list[Trial]) -> Iterator[np.ndarray]:
        def score(trial: Trial) -> np.ndarray:
            ranked = rank_votes(
                fold.distances,
                fold.neighbor_codes,
                k=trial["n_neighbors"],
                weights=trial["weights"],
                power=self.power,
                class_weights=fold.class_weights,
                n_classes=len(fold.class_weights),
                top=SCORINGS[self.scoring],
            ).codes
            ranked[ranked >= len(self.classes_)] -= len(self.classes_)
            return row_scores(fold.truth, ranked, self.scoring)

        return in_threads(score, trials, thread_count(self.n_jobs))


def _widest(trials: list[Trial], n_train: int) -> int:
    return max(neighbors_needed(t["n_neighbors"], t["weights"], n_train) for t in trials)


def _results(trials: list[Trial], scores: np.ndarray) -> dict[str, Any]:
    """Lay out scores of shape (trials, splits) as `GridSearchCV.cv_results_` does."""
    means = scores.mean(axis=1)
    return {
        "param_n_neighbors": np.array([trial["n_neighbors"] for trial in trials]),
        "param_weights": np.array([trial["weights"] for trial in trials], dtype=object),
        "params": trials,
        **{f"split{split}_test_score": column for split, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(-means, method="min").astype(np.int32),
    }
