"""The table of scalers. The schema reads it, so it imports neither pandas nor scikit-learn."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat

from knnlab.config.section import Count, Natural, Option


class ScalerConfig(Option):
    """A scaler's settings. This one leaves numbers as they are."""

    scales: ClassVar[bool] = False  # overrides `centre_and_spread`
    plain: ClassVar[bool] = True  # has no settings, so `knnlab tune` may try others in its place

    def centre_and_spread(self, values: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def fixed_weights(self) -> dict[str, float] | None:
        return None

    @property
    def weight_search(self) -> dict[str, int] | None:
        """Arguments for `learn_weights`, if weights are learned for the model and objective."""
        return None


class Standard(ScalerConfig):
    scales = True

    def centre_and_spread(self, values: np.ndarray) -> tuple[float, float]:
        return values.mean(), values.std()


class MinMax(Standard):
    def centre_and_spread(self, values: np.ndarray) -> tuple[float, float]:
        return values.min(), np.ptp(values)


class Robust(Standard):
    def centre_and_spread(self, values: np.ndarray) -> tuple[float, float]:
        lower, median, upper = np.percentile(values, [25, 50, 75])
        # A column that is mostly one value has no interquartile range, yet must not stay unscaled.
        return median, (upper - lower) or values.std()


class Weighted(ScalerConfig):
    plain = False
    weights: dict[str, NonNegativeFloat]

    @property
    def fixed_weights(self) -> dict[str, float]:
        return self.weights


class Learned(Standard):
    plain = False
    budget: Count
    seed: Natural = 0

    @property
    def weight_search(self) -> dict[str, int]:
        return {"budget": self.budget, "seed": self.seed}


SCALERS = ScalerConfig.table = {
    "none": ScalerConfig,
    "minmax": MinMax,
    "standard": Standard,
    "robust": Robust,
    "weighted": Weighted,
    "learned": Learned,
}
