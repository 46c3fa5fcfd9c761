"""The table of scalers. The schema reads it, so it imports neither pandas nor scikit-learn."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat

from knnlab.features import named_estimators
from knnlab.settings import Count, Natural, Option


class ScalerConfig(Option):
    """The base class of scalers, and itself `scaler=none`, which leaves numbers as they are."""

    scales: ClassVar[bool] = False  # whether it overrides `centre_and_spread`
    plain: ClassVar[bool] = True  # has no settings, so `knnlab tune` may try others in its place
    sees_labels: ClassVar[bool] = False
    unit_levels: ClassVar[bool] = False  # categories stay 0s and 1s, whatever the numbers' scale

    def quantiles(self, values: np.ndarray) -> tuple[float, ...]:
        """Return quantiles of a column, to replace each value by its rank; or none, to keep it."""
        return ()

    def transformer(self) -> Any:
        """An unfitted scikit-learn transformer for the encoded matrix, if there is one."""

    def centre_and_spread(self, values: np.ndarray) -> tuple[float, float]:
        """Given a column's training values, return what to subtract and what to divide by."""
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
        return median, upper - lower if upper > lower else values.std()


class Quantile(MinMax):
    def quantiles(self, values: np.ndarray) -> tuple[float, ...]:
        levels = np.linspace(0, 1, min(len(values), 1000))
        return tuple(np.percentile(values, levels * 100).tolist())


class Transformer(ScalerConfig):
    plain, sees_labels, unit_levels = False, True, True
    target: str = Field(alias="_target_")
    params: dict[str, Any] = Field({})

    def transformer(self) -> Any:
        return named_estimators.build("scaler", self.target, self.params)


class Weighted(ScalerConfig):
    plain, unit_levels = False, True
    weights: dict[str, NonNegativeFloat]

    @property
    def fixed_weights(self) -> dict[str, float]:
        return self.weights


class Learned(Standard):
    plain, sees_labels = False, True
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
    "quantile": Quantile,
    "sklearn": Transformer,
    "weighted": Weighted,
    "learned": Learned,
}
