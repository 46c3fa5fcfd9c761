"""Find a column of subjects without its name or the labels: each value's rows are near-copies."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

MIN_SUBJECTS = 10
_MIN_MEASUREMENTS, _MAX_MEASUREMENTS = 3, 20
_MIN_LATER_ROWS = 20
_NEAR_COPY = 0.15  # the share of a measurement's variance that lies within subjects
_UNORDERED = 0.5  # the same between consecutive numbers: 1 for ids, near 0 for a quantity


def find_subjects(
    texts: Mapping[str, pa.Array], numbers: pd.DataFrame, whole: list[str]
) -> str | None:
    """Return the first of `texts`, or else of the `whole` numbers, that names subjects."""
    varied = numbers.loc[:, numbers.max() > numbers.min()]
    step = max(1, -(-varied.shape[1] // _MAX_MEASUREMENTS))
    ranks = varied.iloc[:, ::step].rank(pct=True).fillna(0.5)  # Ranks tame outliers.
    measurements = ranks.to_numpy()
    for name in (*texts, *whole):
        values = texts[name].to_pandas() if name in texts else numbers[name]
        others = measurements[:, ranks.columns != name]
        if _are_near_copies(pd.factorize(values, sort=True)[0], others, name not in texts):
            return name
    return None


def _are_near_copies(codes: np.ndarray, measurements: np.ndarray, is_number: bool) -> bool:
    repeated = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    _, codes, sizes = np.unique(codes[repeated], return_inverse=True, return_counts=True)
    later_rows = len(codes) - len(sizes)
    if len(sizes) < MIN_SUBJECTS or later_rows < _MIN_LATER_ROWS:
        return False
    measurements = measurements[repeated]
    measurements = measurements[:, np.ptp(measurements, axis=0) > 0]
    if measurements.shape[1] < _MIN_MEASUREMENTS:
        return False
    means = np.column_stack([np.bincount(codes, column) / sizes for column in measurements.T])
    variance = measurements.var(axis=0)
    within = ((measurements - means[codes]) ** 2).sum(axis=0) / later_rows / variance
    between = (np.diff(means, axis=0) ** 2).mean(axis=0) / 2 / variance
    return bool(
        np.median(within) < _NEAR_COPY and (not is_number or np.median(between) > _UNORDERED)
    )
