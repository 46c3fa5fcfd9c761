"""Recognises a model's training rows among others, so that no score is taken on them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from knnlab.splitting.groups import find_groups

_BITS = 36  # about 11 digits: a spreadsheet or a CSV parser may change a number's last ones
_MIN_IN_PLACE = 20


def row_hashes(rows: pd.DataFrame, columns: Iterable[str]) -> pd.Series:
    """A hash of each row's values in `columns`, with the index of `rows`."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in columns:
        if rows[name].dtype.kind == "f":
            fraction, exponent = np.frexp(rows[name].to_numpy(np.float64))
            rounded = np.ldexp(np.round(np.ldexp(fraction, _BITS)), exponent - _BITS)
            cells = np.nan_to_num(rounded, nan=np.inf) + 0.0  # which makes -0 equal to 0
        else:
            cells = rows[name].array
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(cells)
    return pd.Series(hashes, rows.index)


def were_trained_on(examples: pd.DataFrame, hashes: pd.Series) -> np.ndarray:
    """Mask the rows, given by their `row_hashes`, that are among a model's `examples`.

    Both are indexed by their place in their file. A row whose inputs equal a training row's counts
    as that row, unless the columns are so coarse that new rows often repeat old ones by chance.
    Then the file as a whole has to show that it holds training rows.
    """
    trained = row_hashes(examples, examples.columns)
    equal = hashes.isin(trained).to_numpy()
    # The share of training rows that have a duplicate estimates how often a new row matches one.
    chance = trained.duplicated(keep=False).mean()
    if not (equal.any() and chance) or find_groups(examples, None) is not None:
        return equal
    shared = hashes.index.intersection(trained.index)
    if len(shared) >= _MIN_IN_PLACE and (hashes[shared] == trained[shared]).all():
        return hashes.index.isin(shared)
    error = np.sqrt(chance * (1 - chance) * (1 / len(hashes) + 2 / len(trained)))
    is_reordered = np.array_equal(np.sort(hashes), np.sort(trained))
    return equal & (is_reordered or equal.mean() > chance + 3 * error)
