"""`KNNRegressor`: exact kNN regression as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from knnlab.neighbors.averages import Average, average_targets
from knnlab.neighbors.base import BaseKNN


class KNNRegressor(MultiOutputMixin, RegressorMixin, BaseKNN):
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
        self.targets_ = as_targets(targets)
        self._build_index(rows)
        return self

    def average(self, X: ArrayLike, on_progress: Callable[[int], object] | None = None) -> Average:
        """Return the weighted mean and standard deviation of each row's neighbours' targets.

        `on_progress` is called with the number of rows just finished.
        """
        queries = self._queries(X)
        result = Average(*np.empty((2, len(queries), *self.targets_.shape[1:])))
        vote: dict[str, Any] = {"k": self.n_neighbors, "weights": self.weights, "power": self.power}

        def store(rows: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
            made = average_targets(distances, indices, self.targets_, **vote)
            result.mean[rows], result.spread[rows] = made

        self._search_voters(queries, store, on_progress)
        return result

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the weighted mean of each row's neighbours' targets."""
        return self.average(X).mean

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        check_is_fitted(self)
        return {"targets": self.targets_, **self.index_.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **params: Any) -> Self:
        """Return a fitted model that uses the arrays in place. Damaged ones raise ValueError."""
        try:
            model = cls._from_index(arrays, params)
            model.targets_ = np.asarray(arrays["targets"])
        except KeyError as missing:
            raise ValueError(f"The saved model lacks the array {missing}.") from None
        if len(model.targets_) != model.n_samples_fit_:
            raise ValueError("The saved model's targets do not match its training rows.")
        return model


def as_targets(y: ArrayLike) -> np.ndarray:
    """Return a copy of y as finite numbers."""
    return check_array(y, dtype=np.float64, order="C", copy=True, ensure_2d=False, input_name="y")
