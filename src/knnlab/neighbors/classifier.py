"""`KNNClassifier`: exact kNN classification as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from knnlab.neighbors.core import ClassifierCore


class InputChecks(BaseEstimator):
    """Gives a `KNNCore` scikit-learn's checks of its state and of its input."""

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _as_rows(self, X: ArrayLike) -> np.ndarray:
        return validate_data(self, X, dtype=np.float64, order="C", reset=False)


class KNNClassifier(ClassifierMixin, InputChecks, ClassifierCore):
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

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of X, shape (rows, features), with labels y, shape (rows,)."""
        self.check_params()
        return super().fit(*validate_data(self, X, y, dtype=np.float64, order="C"))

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
