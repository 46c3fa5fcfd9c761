"""An order of the training rows in which ties between equally near rows favour no label."""

import numpy as np
import pandas as pd

_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples, modulo 1, are spread most evenly


def fair_order(records: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a permutation of the rows that does not depend on the order in which they came.

    Among equally near rows the first k vote, and in a file sorted by label those would all agree.
    So the rows are shuffled by `records`, a uint64 hash of each row's features. Rows with equal
    features are interleaved, so that their first k have nearly the same mix of labels as all of
    them. Integer `labels` are classes; floats are a regression target.

    >>> labels = np.repeat([0, 1], [3, 9])
    >>> labels[fair_order(np.full(12, 2**62, np.uint64), labels)]
    array([1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1])
    """
    places = records / 2.0**64
    rows = pd.DataFrame({"record": records, "label": labels})
    rows = rows[rows["record"].duplicated(keep=False)]
    offsets = places[rows.index]
    if labels.dtype.kind == "f":
        ranks = rows.groupby("record")["label"].rank(method="first")
        places[rows.index] = (offsets + ranks * _GOLDEN_RATIO) % 1
    else:
        alike = rows.groupby(["record", "label"])["label"]
        # Where two classes are equally frequent in a record, chance decides which comes first.
        offsets += 1e-9 * pd.util.hash_pandas_object(rows, index=False).to_numpy() / 2.0**64
        places[rows.index] = (offsets + alike.cumcount()) / alike.transform("size")
    return np.argsort(places, kind="stable")
