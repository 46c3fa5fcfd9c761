"""The rules behind a new project's settings. They never see a score, or a test row's features."""

import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from knnlab.commands.new.section import Choice
from knnlab.data.columnar import number_columns
from knnlab.data.labels import LEARNABLE_ROWS, stray_classes
from knnlab.data.vectors import usual_length, vector_columns
from knnlab.model.backends.nca import NcaModel
from knnlab.nca.encoding import MAX_INDICATORS, MAX_LEARNING_ROWS

USUAL_K = 5
UNEVEN = 1.5  # the largest class over the smallest
NEARLY_CONSTANT = 0.95  # the share of rows with a column's commonest value
# The limits within which a table gets model=nca, as measured by benchmarks/default_model.py.
MIN_ROWS, MAX_ROWS = 40, 1_000_000  # training rows
MAX_CLASSES = 1000
MAX_INPUTS, MAX_CELLS = 2000, 50_000_000


def choose_rare_classes(labels: pd.Series, asked: Collection[str]) -> dict[str, Choice]:
    """Leave out stray classes, each of which would weigh in the score as much as a real one.

    They are counted in all rows, since a class of one row may be in the test rows alone.
    """
    keys = ("data.min_class_rows", "data.drop_rare_before_split")
    if labels.dtype.kind == "f" or any(key in asked for key in keys):
        return {}
    sizes = labels.value_counts().to_numpy()
    rows = sizes[stray_classes(sizes)].sum()
    if not rows:
        return {}
    reason = f"smaller classes cannot be learned; they hold {rows:,} of {len(labels):,} rows"
    choices = Choice(LEARNABLE_ROWS, reason), Choice(True, "those rows are left out")
    return dict(zip(keys, choices, strict=True))


def choose_objective(sizes: np.ndarray) -> Choice:
    """Choose accuracy or balanced accuracy by `sizes`, the training rows of each class."""
    common = sizes[sizes >= LEARNABLE_ROWS]
    if 1 < len(common) <= 0.9 * len(sizes):
        return Choice("accuracy", "classes too small to learn would drag balanced_accuracy down")
    judged = common if len(common) > 1 else sizes
    spread = f"{judged.min():,} to {judged.max():,} training rows each"
    if judged.max() > UNEVEN * judged.min():
        return Choice("balanced_accuracy", f"the classes are uneven: {spread}")
    return Choice("accuracy", f"the classes are about even: {spread}")


def choose_model(
    features: pd.DataFrame, rows: np.ndarray, sizes: np.ndarray, asked: Collection[str]
) -> Choice:
    """kNN in a learned space, unless the table or the `asked` keys call for plain kNN."""
    own = {f"model.{name}" for name in NcaModel.model_fields} - {"model.k"}
    for key in asked:
        if key.startswith(("model.", "scaler.")) and key not in own:
            return Choice("knn", f"you have set {key.removesuffix('.name')}")
    learned_from = min(len(rows), MAX_LEARNING_ROWS)
    sample = features.iloc[rows[:learned_from]].select_dtypes("category")
    inputs = features.shape[1] + (sample.nunique().clip(2, MAX_INDICATORS) - 1).sum()
    inputs += sum(usual_length(features[name]) for name in vector_columns(features))
    obstacles = {
        "too few rows": len(rows) < MIN_ROWS,
        "too many rows": len(rows) > MAX_ROWS,
        "too many classes": len(sizes) > MAX_CLASSES,
        "too few rows of a class": _typical_class(sizes) < USUAL_K,
        "too many columns": inputs > min(MAX_INPUTS, MAX_CELLS / learned_from),
    }
    needs_nca = own.intersection(asked) - {"model.class_weight"}
    obstacle = next((text for text, applies in obstacles.items() if applies), None)
    if obstacle and not needs_nca:
        return Choice("knn", f"{obstacle} for model=nca, which learns the distance")
    return Choice("nca", "neighbours in a learned space; knn is the plain kind")


def _typical_class(sizes: np.ndarray) -> int:
    """The size of the median row's class."""
    return int(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


def choose_votes(model: str, sizes: np.ndarray, objective: str) -> dict[str, Choice]:
    if model not in ("knn", "nca"):
        return {}
    k = min(USUAL_K, _typical_class(sizes), math.isqrt(sizes.sum()))
    reason = "a usual start" if k == USUAL_K else "there are few rows to vote"
    choices = {}
    if model == "knn":
        choices["model.k"] = Choice(k, f"{reason}; `knnlab tune` finds a better one")
    # Balancing would let a class of a few rows outvote all that lies around them.
    if objective == "balanced_accuracy" and sizes.min() >= 2 * USUAL_K:
        choices["model.class_weight"] = Choice("balanced", "classes count alike, as in the score")
    return choices


def choose_scaler(features: pd.DataFrame, rows: np.ndarray) -> Choice:
    for name, column in number_columns(features):
        counts = np.unique(column[rows][~np.isnan(column[rows])], return_counts=True)[1]
        if len(counts) > 1 and counts.max() / counts.sum() >= NEARLY_CONSTANT:
            reason = f"{name!r} is nearly constant; standardising would blow up its rare values"
            return Choice("minmax", reason)
    return Choice("standard", "every column counts alike, whatever its unit")
