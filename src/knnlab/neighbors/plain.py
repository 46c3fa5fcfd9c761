"""The kNN models on arrays of floats, without scikit-learn, which takes a second to import.

`KNNClassifier` and `KNNRegressor` add its interface and its checks of the input.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from knnlab.neighbors.averages import Average, average_targets
from knnlab.neighbors.base import BaseKNN
from knnlab.neighbors.labels import encode_labels, given_class_weights
from knnlab.neighbors.params import check_choice, check_number
from knnlab.neighbors.votes import Ranking, balanced_class_weights, rank_votes


class PlainClassifier(BaseKNN):
    feature_names_in_: np.ndarray  # if a KNNClassifier was fitted to a DataFrame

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

    def fit(self, X: Any, y: Any) -> Self:
        """Index a copy of X, shape (rows, features), with labels y, shape (rows,)."""
        self.classes_, self.codes_ = encode_labels(y)
        self._build_index(X)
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

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        self._check_fitted()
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


class PlainRegressor(BaseKNN):
    def fit(self, X: Any, y: Any) -> Self:
        """Index a copy of X, shape (rows, features), with y, shape (rows,) or (rows, outputs)."""
        self.targets_ = np.array(y, np.float64, order="C")
        self._build_index(X)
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

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        self._check_fitted()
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
