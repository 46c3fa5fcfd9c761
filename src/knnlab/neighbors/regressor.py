"""`KNNRegressor`: exact kNN regression as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, validate_data

from knnlab.neighbors.classifier import InputChecks
from knnlab.neighbors.core import RegressorCore


class KNNRegressor(MultiOutputMixin, RegressorMixin, InputChecks, RegressorCore):
    """Exact k-nearest-neighbour regressor: the weighted mean of the neighbours' targets.

    It has `KNNClassifier`'s order of neighbours and its parameters, except `class_weight`.

    Examples
    --------
    >>> KNNRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.2]])
    array([15.])
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of X, shape (rows, features), with y, shape (rows,) or (rows, outputs)."""
        self.check_params()
        rows, targets = validate_data(self, X, y, dtype=np.float64, order="C", multi_output=True)
        return super().fit(rows, as_targets(targets))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the weighted mean of each row's neighbours' targets."""
        return self.average(X).mean


def as_targets(y: ArrayLike) -> np.ndarray:
    """Return a copy of y as finite numbers."""
    return check_array(y, dtype=np.float64, order="C", copy=True, ensure_2d=False, input_name="y")
