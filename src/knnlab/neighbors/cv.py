"""Choosing k and the weighting by cross-validation, with one search a fold."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from knnlab.neighbors.averages import average_targets
from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.core import KNNCore, check_choice, encode_labels
from knnlab.neighbors.regressor import KNNRegressor, as_targets
from knnlab.neighbors.scoring import (
    REGRESSION_SCORINGS,
    SCORINGS,
    SELECTIONS,
    choose_trial,
    default_ks,
    regression_row_scores,
    row_scores,
    standard_errors,
)
from knnlab.neighbors.threads import in_threads, thread_count
from knnlab.neighbors.votes import class_weights, neighbors_needed, rank_votes

Trial = dict[str, Any]
Scorer = Callable[[Trial], np.ndarray]


class _Fold(NamedTuple):
    """Validation rows with all the neighbours that any trial needs."""

    truth: np.ndarray
    distances: np.ndarray
    indices: np.ndarray
    known: np.ndarray  # the targets that `indices` point to
    leave_one_out: bool


@dataclass(eq=False, repr=False)
class _BaseKNNCV(BaseEstimator):
    _estimator: ClassVar[Any]
    _scorings: ClassVar[Collection[str]]
    # Under scikit-learn's metadata routing, `groups` reach `fit` without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    n_neighbors: Sequence[int] | int | None = None
    _: KW_ONLY
    weights: Sequence[str] | str = ("uniform", "distance")
    cv: Any = 5
    scoring: str = "r2"
    selection: str = "best"
    power: float = 1.0
    metric: str = "euclidean"
    p: float = 2
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Score every trial, then fit the chosen one on all rows. `groups` go to the splitter."""
        self._model(1).check_params()
        check_choice("scoring", self.scoring, self._scorings)
        check_choice("selection", self.selection, SELECTIONS)
        if isinstance(self.cv, str) and self.cv != "loo":
            raise ValueError(f"cv cannot be {self.cv!r}. Give a number, a splitter or 'loo'.")
        several = get_tags(self).target_tags.multi_output
        rows, labels = validate_data(
            self, X, y, dtype=np.float64, order="C", ensure_min_samples=2, multi_output=several
        )
        targets = self._targets(labels)
        if groups is not None and isinstance(self.cv, str | Integral | None):
            raise ValueError(f"cv={self.cv!r} would not keep groups apart. Use cv=GroupKFold().")
        if isinstance(self.cv, str):
            trials = self._trials(len(rows) - 1)
            distances, indices = self._searcher(rows, trials, len(rows) - 1).kneighbors()
            fold = _Fold(targets, distances, indices, targets, leave_one_out=True)
            scores = np.array(list(self._row_scores(fold, trials)))
        else:
            splitter = check_cv(self.cv, targets, classifier=is_classifier(self))
            splits = list(splitter.split(rows, targets, groups))
            trials = self._trials(min(len(targets[train]) for train, _ in splits))
            folds = (self._fold(rows, targets, train, test, trials) for train, test in splits)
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
        """Return the chosen model's prediction for each row."""
        return self._chosen().predict(X)

    def _targets(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _scorer(self, fold: _Fold) -> Scorer:
        """Return a function from a trial to the score of each of the fold's rows."""
        raise NotImplementedError

    def _chosen(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _model(self, n_neighbors: int, weights: str = "uniform") -> Any:
        model = self._estimator(n_neighbors, weights=weights)
        shared = model.get_params().keys() - {"n_neighbors", "weights", "coded_columns"}
        return model.set_params(**{name: getattr(self, name) for name in shared})

    def _vote(self, trial: Trial) -> dict[str, Any]:
        return {"k": trial["n_neighbors"], "weights": trial["weights"], "power": self.power}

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

    def _searcher(self, X: np.ndarray, trials: list[Trial], n_train: int) -> KNNCore:
        widest = max(neighbors_needed(t["n_neighbors"], t["weights"], n_train) for t in trials)
        searcher = KNNRegressor(widest, metric=self.metric, p=self.p, n_jobs=self.n_jobs)
        return searcher.fit(X, np.zeros(len(X)))

    def _fold(
        self, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, trials: list[Trial]
    ) -> _Fold:
        known = y[train]
        distances, indices = self._searcher(X[train], trials, len(known)).kneighbors(X[test])
        return _Fold(y[test], distances, indices, known, leave_one_out=False)

    def _row_scores(self, fold: _Fold, trials: list[Trial]) -> Iterator[np.ndarray]:
        return in_threads(self._scorer(fold), trials, thread_count(self.n_jobs))


@dataclass(eq=False, repr=False, kw_only=True)
class KNNClassifierCV(ClassifierMixin, _BaseKNNCV):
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

    _estimator, _scorings = KNNClassifier, SCORINGS

    scoring: str = "accuracy"
    class_weight: str | dict[Any, float] | None = None

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the chosen model's vote shares, shape (rows, classes)."""
        return self._chosen().predict_proba(X)

    def predict_top(self, X: ArrayLike, n: int) -> np.ndarray:
        """Return the chosen model's n best labels, shape (rows, n)."""
        return self._chosen().predict_top(X, n)

    def _targets(self, y: np.ndarray) -> np.ndarray:
        self.classes_, codes = encode_labels(y)
        return codes

    def _scorer(self, fold: _Fold) -> Scorer:
        codes, n_classes = fold.known[fold.indices], len(self.classes_)
        weights = class_weights(self.class_weight, self.classes_, fold.known)
        if fold.leave_one_out and self.class_weight == "balanced":
            # A left-out row's own class is one row smaller, so that class gets a second code with
            # a weight of its own.
            sizes = np.bincount(fold.known)
            codes[codes == fold.truth[:, None]] += n_classes
            weights = 1 / np.r_[sizes, np.maximum(sizes - 1, 1)]

        def score(trial: Trial) -> np.ndarray:
            ranked = rank_votes(
                fold.distances,
                codes,
                **self._vote(trial),
                class_weights=weights,
                n_classes=n_classes if weights is None else len(weights),
                top=SCORINGS[self.scoring],
            ).codes
            ranked[ranked >= n_classes] -= n_classes
            return row_scores(fold.truth, ranked, self.scoring)

        return score


class KNNRegressorCV(MultiOutputMixin, RegressorMixin, _BaseKNNCV):
    """`GridSearchCV` over `KNNRegressor`'s k and weighting, at the cost of one search a fold.

    It has `KNNClassifierCV`'s parameters, except `class_weight`. Folds are not stratified, and
    `scoring` is "r2", "neg_root_mean_squared_error", "neg_mean_squared_error" or
    "neg_mean_absolute_error".

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [1, 2, 1, 8, 9, 8]
    >>> KNNRegressorCV([2, 5], weights="uniform", cv="loo").fit(X, y).best_params_
    {'n_neighbors': 2, 'weights': 'uniform'}
    """

    _estimator, _scorings = KNNRegressor, REGRESSION_SCORINGS

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return as_targets(y)

    def _scorer(self, fold: _Fold) -> Scorer:
        def score(trial: Trial) -> np.ndarray:
            made = average_targets(fold.distances, fold.indices, fold.known, **self._vote(trial))
            return regression_row_scores(fold.truth, made.mean, self.scoring)

        return score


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
