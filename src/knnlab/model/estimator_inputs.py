"""The two other forms in which a scikit-learn estimator may take its rows: `model.inputs`."""

from typing import Self

import numpy as np
import pandas as pd

from knnlab.features.encoding import Category
from knnlab.model.rows import Rows
from knnlab.settings import Section

_MAX_LEVELS = 255  # of scikit-learn's boosting; rarer ones count as missing


class Standardised(Section):
    """The encoded matrix with every number standardised, whatever the scaler has done."""

    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        matrix = rows.matrix
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        # A flag keeps a step of 1: standardised, a rare one would escape the penalty.
        is_flag = ((matrix == low) | (matrix == high)).all(axis=0)
        spreads = np.where(is_flag, high - low, matrix.std(axis=0))
        return cls(centres=matrix.mean(axis=0).tolist(), spreads=np.where(spreads, spreads, 1))

    def of(self, rows: Rows) -> np.ndarray:
        return (rows.matrix - self.centres) / self.spreads


class Raw(Section):
    """The features as a DataFrame: unscaled, with missing values, and categories as such."""

    categories: tuple[Category, ...]
    empty: tuple[str, ...]  # without a value in the training rows

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        frame, categories = rows.frame, []
        for name, column in frame.select_dtypes("category").items():
            counts = column.value_counts().sort_index().nlargest(_MAX_LEVELS)
            levels = tuple(sorted(counts.index[counts > 0]))
            categories.append(Category(name=name, levels=levels, fill=None, refuse_gaps=False))
        return cls(categories=categories, empty=frame.columns[frame.isna().all()].tolist())

    def of(self, rows: Rows) -> pd.DataFrame:
        frame = rows.frame
        for category in self.categories:
            places = category.recode(frame[category.name])
            frame[category.name] = pd.Categorical.from_codes(places, range(len(category.levels)))
        frame[list(self.empty)] = 0.0
        return frame


INPUTS: dict[str, type[Standardised | Raw]] = {"standardised": Standardised, "raw": Raw}
