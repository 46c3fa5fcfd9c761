"""Class labels as small integers."""

from typing import Any

import numpy as np


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's position among them as int32.

    >>> encode_labels(np.array([7, 3, 7]))
    (array([3, 7]), array([1, 0, 1], dtype=int32))
    """
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < max(len(y), 2**16):
        # Labels that are codes already need no sort, which is slow on millions of rows.
        present = np.zeros(int(y.max()) + 1, bool)
        present[y] = True
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum(dtype=np.int32) - 1)[y]
    if y.dtype.kind not in "iu":
        from sklearn.utils.multiclass import check_classification_targets

        check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    return classes, codes.astype(np.int32)


def given_class_weights(by_label: dict[Any, float], classes: np.ndarray) -> np.ndarray:
    """Return a weight for each class: the one given, or else 1."""
    from sklearn.utils.class_weight import compute_class_weight

    weights = compute_class_weight(by_label, classes=classes, y=classes)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"Each class_weight must be a positive number, got {by_label}.")
    return weights
