"""The regressor of `model=svm`. Stored models name this module, so it cannot move."""

from typing import Any, Self

import numpy as np
from sklearn.svm import SVR


class ScaledSVR(SVR):
    """SVR on a standardised target, so that `C` and `epsilon` suit a label of any unit."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.centre_, self.spread_ = float(np.mean(y)), float(np.std(y)) or 1.0
        return super().fit(X, (np.asarray(y) - self.centre_) / self.spread_, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        return super().predict(X) * self.spread_ + self.centre_
