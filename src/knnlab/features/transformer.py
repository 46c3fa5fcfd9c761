"""A scikit-learn transformer as the last step of scaling."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnlab.errors import UserError
from knnlab.features import named_estimators
from knnlab.features.encoding import LARGEST, allocate


@dataclass(frozen=True)
class FittedTransformer:
    estimator: Any

    @classmethod
    def fit(
        cls, estimator: Any, matrix: np.ndarray, targets: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Return the fitted transformer, and `matrix` as its `fit_transform` gives it."""
        if not hasattr(estimator, "transform"):
            raise UserError(
                f"scaler._target_: {type(estimator).__name__} cannot transform new rows. Name a "
                "transformer such as sklearn.decomposition.PCA."
            )

        def apply() -> Any:
            if hasattr(estimator, "fit_transform"):
                return estimator.fit_transform(matrix, targets)
            return estimator.fit(matrix, targets).transform(matrix)

        return cls(estimator), _checked(estimator, apply, matrix)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        return _checked(self.estimator, lambda: self.estimator.transform(matrix), matrix)

    def save(self, file: Path) -> None:
        named_estimators.save(self.estimator, file)

    @classmethod
    def load(cls, file: Path, trusted: Collection[str]) -> Self:
        return cls(named_estimators.load(file, trusted))


def _checked(transformer: Any, apply: Callable[[], Any], matrix: np.ndarray) -> np.ndarray:
    """Call `apply`, and return its result as a dense, finite matrix with a row for each input."""
    name = type(transformer).__name__
    try:
        made = apply()
        if issparse(made):
            made = made.astype(np.float64).toarray(out=allocate(*made.shape))
        made = np.ascontiguousarray(made, np.float64)
    except named_estimators.REFUSALS as error:
        raise UserError(
            f"The scaler {name} cannot transform these rows. Change scaler.params or the scaler. "
            f"It says: {named_estimators.brief(error)}"
        ) from None
    if made.ndim != 2 or len(made) != len(matrix) or not made.shape[1]:
        raise UserError(
            f"The scaler {name} turns {len(matrix):,} rows into an array of shape {made.shape}. "
            "It must keep every row and at least one column."
        )
    if not -LARGEST <= made.min() <= made.max() <= LARGEST:
        raise UserError(
            f"The scaler {name} gives missing, infinite or huge values for some of these rows. "
            "Change scaler.params or the scaler."
        )
    return made
