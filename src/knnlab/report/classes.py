"""Labels as integer codes, and the choice of the classes that a plot has room for."""

import numpy as np
import pandas as pd

NO_LABEL = -1


def encode(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code (NO_LABEL for a missing label), and the name of each code."""
    categorical = labels.astype("category").array
    return categorical.codes, categorical.categories.astype(str)


def count_classes(codes: np.ndarray, classes: int) -> np.ndarray:
    """Count the rows of each class."""
    return np.bincount(codes[codes != NO_LABEL], minlength=classes)


def largest_classes(counts: np.ndarray, limit: int) -> np.ndarray:
    """Return the codes of up to `limit` classes that have rows, the largest first."""
    return np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))]


def positions_in(chosen: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    """Map codes to their position in `chosen`; any other code, or none, to `len(chosen)`."""
    position = np.full(classes + 1, len(chosen), dtype=np.int16)  # the last slot is NO_LABEL's
    position[chosen] = np.arange(len(chosen))
    return position[codes]
