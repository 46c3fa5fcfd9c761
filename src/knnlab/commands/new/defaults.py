"""The rules behind a new project's settings. They see training rows only, and never a score."""

import math

import numpy as np
import pandas as pd

from knnlab.commands.new.section import Choice

USUAL_K = 5
UNEVEN = 1.5  # the largest class over the smallest
NEARLY_CONSTANT = 0.95  # the share of rows with a column's commonest value


def choose_objective(sizes: np.ndarray) -> Choice:
    """`sizes` holds the training rows of each class."""
    # A few stray labels do not make the classes uneven.
    common = sizes[sizes >= USUAL_K]
    judged = common if len(common) > 1 else sizes
    spread = f"{judged.min():,} to {judged.max():,} training rows each"
    if judged.max() > UNEVEN * judged.min():
        return Choice("balanced_accuracy", f"the classes are uneven: {spread}")
    return Choice("accuracy", f"the classes are about even: {spread}")


def choose_votes(sizes: np.ndarray, objective: str) -> dict[str, Choice]:
    typical_class = int(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))
    k = min(USUAL_K, typical_class, math.isqrt(sizes.sum()))
    reason = "a usual start" if k == USUAL_K else "there are few rows to vote"
    choices = {"model.k": Choice(k, f"{reason}; `knnlab tune` finds a better one")}
    # Balancing would let a class of a few rows outvote all that lies around them.
    if objective == "balanced_accuracy" and sizes.min() >= 2 * USUAL_K:
        choices["model.class_weight"] = Choice("balanced", "classes count alike, as in the score")
    return choices


def choose_scaler(features: pd.DataFrame, rows: np.ndarray) -> Choice:
    for name in features.select_dtypes("number"):
        shares = features[name].iloc[rows].value_counts(normalize=True)
        if len(shares) > 1 and shares.max() >= NEARLY_CONSTANT:
            reason = f"{name!r} is nearly constant; standardising would blow up its rare values"
            return Choice("minmax", reason)
    return Choice("standard", "every column counts alike, whatever its unit")
