"""Measures whether new values have jumped in size, as they do when their unit changes.

Earlier stretches of rows show how far chance, seasons and trends move that size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_MIN_FACTOR = 1.5  # miles are 1.6 kilometres
_POSSIBLE, _CLEAR = 3, 5  # standard deviations of the earlier stretches
_STRETCHES = 8, 50  # the fewest and the most
_MIN_VALUES = 3
_SIGNED = 0.05  # a column is signed if this share of its values lies on each side of 0


@dataclass(frozen=True)
class Jump:
    """How many times larger new values are, and how many standard deviations that makes."""

    factor: float  # NaN if there are too few values to tell
    deviations: float

    @classmethod
    def of(cls, earlier: Sequence[float], now: float) -> Self:
        """Compare two results of `log_size`: those of earlier stretches, and that of new rows."""
        sizes = np.array(earlier)[~np.isnan(earlier)]
        if len(sizes) < _MIN_VALUES:
            return cls(math.nan, 0.0)
        step = now - sizes.mean()
        return cls(math.exp(step), abs(step) / (sizes.std(ddof=1) + 1e-9))

    def exceeds(self, factor: float) -> bool:
        return self.factor > factor or self.factor < 1 / factor

    @property
    def is_possible(self) -> bool:
        return self.exceeds(_MIN_FACTOR) and self.deviations > _POSSIBLE

    @property
    def is_clear(self) -> bool:
        return self.exceeds(_MIN_FACTOR) and self.deviations > _CLEAR

    def __str__(self) -> str:
        times = float(f"{max(self.factor, 1 / self.factor):.2g}")
        return f"about {times:,.10g} times {'larger' if self.factor > 1 else 'smaller'} than"


def stretches(old_rows: int, new_rows: int) -> list[np.ndarray]:
    """Cut the old rows' positions into stretches about as long as the new rows, where they can."""
    return np.array_split(np.arange(old_rows), np.clip(old_rows // max(new_rows, 1), *_STRETCHES))


def is_signed(values: np.ndarray) -> bool:
    return min((values < 0).sum(), (values > 0).sum()) > _SIGNED * np.count_nonzero(values)


def log_size(values: np.ndarray, signed: bool) -> float:
    """The mean logarithm of the values' sizes. Zeros are left out: they are zeros in any unit.

    `signed` values are measured from their median, since a mere shift would move them off 0.

    >>> round(math.exp(log_size(np.array([0, 1, 10, 100]), signed=False)))
    10
    """
    values = values[values != 0]
    sizes = np.abs(values - np.median(values) if signed and len(values) else values)
    sizes = sizes[sizes > 0]
    return float(np.log(sizes).mean()) if len(sizes) >= _MIN_VALUES else math.nan
