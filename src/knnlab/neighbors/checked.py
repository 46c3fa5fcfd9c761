"""scikit-learn's interface and checks, for the models of `plain.py`."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data


class Checked(BaseEstimator):
    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _as_rows(self, X: ArrayLike) -> np.ndarray:
        return validate_data(self, X, dtype=np.float64, order="C", reset=False)
