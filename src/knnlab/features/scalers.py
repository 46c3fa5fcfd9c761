"""The table of scalers. The schema reads it, so it imports neither pandas nor scikit-learn."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat

from knnlab.features import estimators
from knnlab.settings import Count, Natural, Option

_Method = TypeVar("_Method", bound=Callable[..., Any])
_TAKE_BLOCKS: set[Callable[..., Any]] = set()


def takes_blocks(method: _Method) -> _Method:
    """Mark a `centre_and_spread` that works along the last axis, so on many columns at once."""
    _TAKE_BLOCKS.add(method)
    return method


class ScalerConfig(Option):
    """A scaler's settings. This one leaves numbers as they are."""

    scales: ClassVar[bool] = False  # overrides `centre_and_spread`
    plain: ClassVar[bool] = True  # has no settings, so `knnlab tune` may try others in its place
    sees_labels: ClassVar[bool] = False
    plain_levels: ClassVar[bool] = False  # categories stay 0s and 1s, whatever the numbers' scale

    def quantiles(self, values: np.ndarray) -> tuple[float, ...]:
        """If there are any, a value is first replaced by its rank among them."""
        return ()

    def transformer(self) -> Any:
        """An unfitted scikit-learn transformer for the encoded matrix, if there is one."""

    @takes_blocks
    def centre_and_spread(self, values: np.ndarray) -> tuple[Any, Any]:
        return np.zeros(values.shape[:-1]), np.ones(values.shape[:-1])

    def centres_and_spreads(self, block: np.ndarray) -> np.ndarray:
        """Return shape (2, columns) for a block of shape (columns, rows)."""
        if type(self).centre_and_spread in _TAKE_BLOCKS:
            return np.array(self.centre_and_spread(block))
        return (
            np.array([self.centre_and_spread(values) for values in block], float).reshape(-1, 2).T
        )

    @property
    def fixed_weights(self) -> dict[str, float] | None:
        return None

    @property
    def weight_search(self) -> dict[str, int] | None:
        """Arguments for `learn_weights`, if weights are learned for the model and objective."""
        return None


class Standard(ScalerConfig):
    scales = True

    @takes_blocks
    def centre_and_spread(self, values: np.ndarray) -> tuple[Any, Any]:
        mean = values.mean(axis=-1, keepdims=True)
        return mean[..., 0], values.std(axis=-1, mean=mean)


class MinMax(Standard):
    @takes_blocks
    def centre_and_spread(self, values: np.ndarray) -> tuple[Any, Any]:
        return values.min(axis=-1), np.ptp(values, axis=-1)


class Robust(Standard):
    @takes_blocks
    def centre_and_spread(self, values: np.ndarray) -> tuple[Any, Any]:
        lower, median, upper = np.percentile(values, [25, 50, 75], axis=-1)
        # A column that is mostly one value has no interquartile range, yet must not stay unscaled.
        return median, np.where(upper > lower, upper - lower, values.std(axis=-1))


class Quantile(MinMax):
    def quantiles(self, values: np.ndarray) -> tuple[float, ...]:
        levels = np.linspace(0, 1, min(len(values), 1000))
        return tuple(np.percentile(values, levels * 100).tolist())


class Transformer(ScalerConfig):
    plain, sees_labels, plain_levels = False, True, True
    target: str = Field(alias="_target_")
    params: dict[str, Any] = Field({})

    def transformer(self) -> Any:
        return estimators.build("scaler", self.target, self.params)


class Weighted(ScalerConfig):
    plain, plain_levels = False, True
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
