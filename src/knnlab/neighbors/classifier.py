"""`KNNClassifier`: exact kNN classification as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from knnlab.neighbors.base import BaseKNN
from knnlab.neighbors.labels import encode_labels, given_class_weights
from knnlab.neighbors.params import check_choice, check_number
from knnlab.neighbors.votes import Ranking, balanced_class_weights, rank_votes


class KNNClassifier(ClassifierMixin, BaseKNN):
    """Exact k-nearest-neighbour classifier, whose answers do not depend on threads or row batches.

    Neighbours are ordered by (distance, training row), at the cut-off too. A tied vote goes to
    the class whose nearest member comes first.

    Parameters
    ----------
    n_neighbors : how many training rows vote.
    weights : "uniform", "distance", or a kernel: "triangular", "epanechnikov", "gaussian".
    power : with `weights="distance"`, a vote is `distance ** -power`.
    metric : "euclidean", "manhattan", "chebyshev", "minkowski" or "cosine".
    p : the order of the "minkowski" metric, at least 1.
    coded_columns : columns that hold a category's level as a whole number. Each is followed by a
        column of values, and the pair stands for one-hot columns with that value at that level.
    class_weight : None, "balanced" to divide each vote by its class's size, or {label: weight}.
    n_jobs : threads; None uses every usable core.

    Examples
    --------
    >>> model = KNNClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "mid", "high"])
    >>> model.predict_top([[1.8]], 3)
    array([['low', 'mid', None]], dtype=object)
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        power: float = 1.0,
        metric: str = "euclidean",
        p: float = 2,
        coded_columns: Sequence[int] = (),
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            power=power,
            metric=metric,
            p=p,
            coded_columns=coded_columns,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    def check_params(self) -> None:
        super().check_params()
        if not isinstance(self.class_weight, dict | None):
            check_choice("class_weight", self.class_weight, ["balanced"])

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of X, shape (rows, features), with labels y, shape (rows,)."""
        self.check_params()
        rows, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        self.classes_, self.codes_ = encode_labels(labels)
        self._build_index(rows)
        self.class_weight_ = self._class_weights()
        return self

    def rank(
        self, X: ArrayLike, n: int, on_progress: Callable[[int], object] | None = None
    ) -> Ranking:
        """Return each row's n best classes, as positions in `classes_`, with their vote shares.

        `on_progress` is called with the number of rows just finished.
        """
        queries = self._queries(X)
        check_number("n", n, 1, whole=True)
        ranking = Ranking(np.empty((len(queries), n), np.int32), np.empty((len(queries), n)))

        def vote(rows: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
            ranking.codes[rows], ranking.shares[rows] = rank_votes(
                distances,
                self.codes_.take(indices),
                k=self.n_neighbors,
                weights=self.weights,
                power=self.power,
                class_weights=self.class_weight_,
                n_classes=len(self.classes_),
                top=n,
            )

        self._search_voters(queries, vote, on_progress)
        return ranking

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the winning label of each row."""
        winners = self.rank(X, 1).codes[:, 0]
        return self.classes_[winners]

    def predict_top(self, X: ArrayLike, n: int) -> np.ndarray:
        """Return the n best labels, shape (rows, n), with None where candidates run out."""
        codes = self.rank(X, n).codes
        return np.append(self.classes_.astype(object), [None])[codes]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return vote shares, shape (rows, classes). With many classes, prefer `rank`."""
        check_is_fitted(self)
        codes, shares = self.rank(X, min(self.n_neighbors, len(self.classes_)))
        # A tied winner gains the least possible amount, so that argmax agrees with `predict`.
        runner_up = shares[:, 1:].max(axis=1, initial=0)
        shares[:, 0] = np.maximum(shares[:, 0], np.nextafter(runner_up, 1))
        probabilities = np.zeros((len(codes), len(self.classes_)))
        rows, ranks = np.nonzero(codes >= 0)
        probabilities[rows, codes[rows, ranks]] = shares[rows, ranks]
        return probabilities

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        check_is_fitted(self)
        arrays = {"classes": self.classes_, "codes": self.codes_, **self.index_.to_arrays()}
        if hasattr(self, "feature_names_in_"):
            arrays["feature_names"] = self.feature_names_in_
        return {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **params: Any) -> Self:
        """Return a fitted model that uses the arrays in place. Damaged ones raise ValueError."""
        try:
            model = cls._from_index(arrays, params)
            classes, codes = arrays["classes"], arrays["codes"]
        except KeyError as missing:
            raise ValueError(f"The saved model lacks the array {missing}.") from None
        if classes.ndim != 1 or codes.dtype != np.int32 or codes.shape != (model.n_samples_fit_,):
            raise ValueError("The saved model's labels do not match its training rows.")
        if codes.min() < 0 or codes.max() >= len(classes):
            raise ValueError("The saved model's labels lie outside its classes.")
        model.classes_, model.codes_ = np.asarray(classes), np.asarray(codes)
        model.class_weight_ = model._class_weights()
        if "feature_names" in arrays:
            model.feature_names_in_ = np.asarray(arrays["feature_names"], dtype=object)
        return model

    def _class_weights(self) -> np.ndarray | None:
        if isinstance(self.class_weight, dict):
            return given_class_weights(self.class_weight, self.classes_)
        if self.class_weight == "balanced":
            return balanced_class_weights(self.codes_, len(self.classes_))
        return None
