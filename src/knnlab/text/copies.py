"""Finds the rows whose texts are copies of each other, exact or with small changes."""

import numpy as np
import pandas as pd

from knnlab.data.infer.kinds import name_words
from knnlab.data.repeats import first_with_same, linked
from knnlab.text.terms import distinct_texts, own_tfidf

# Short texts, such as "Love it!" or a job title, are often equal without being copied. So a copy
# needs at least LONG_BYTES, or PROSE_BYTES in a column where most texts are that long.
PROSE_BYTES, LONG_BYTES = 30, 50
MIN_COSINE = 0.8
# A text is a stock phrase, not a copy, if more than MAX_ROWS rows hold it and also more than a
# share of all rows. That share grows with the text's length, up to MAX_SHARE.
MAX_ROWS, SHARE_PER_BYTE, MAX_SHARE = 24, 0.0003, 0.05
_RECORD_NAMES = ("name", "subject")  # in such a column, even a short text stands for one record
_BANDS, _BAND_HASHES = 12, 3  # finds 98% of the pairs that share two thirds of their terms


def copied_texts(column: pd.Series) -> np.ndarray | None:
    """For each row, the first row with a copy of its text; None if there is no copy."""
    places, texts = distinct_texts(column)
    sizes = np.array([len(text.encode()) - text.count(" ") for text in texts])
    is_long = sizes >= (PROSE_BYTES if np.median(sizes) >= PROSE_BYTES else LONG_BYTES)
    may_be_copy = (sizes > 0) if name_words(str(column.name)) in _RECORD_NAMES else is_long
    long, codes = np.flatnonzero(is_long), np.full(len(places), -1)
    similar = linked(len(texts), *long[_similar_pairs(texts[long])])
    most = np.maximum(MAX_ROWS, len(places) * np.minimum(SHARE_PER_BYTE * sizes, MAX_SHARE))
    # Equal texts stay together even if those that resemble them are too many.
    for sets in (len(texts) + places, similar[places]):
        is_rare = np.bincount(sets)[sets] <= most[places]
        codes = np.where(may_be_copy[places] & is_rare, sets, codes)
    first = first_with_same(codes)
    return None if (first == np.arange(len(first))).all() else first


def _similar_pairs(texts: np.ndarray) -> np.ndarray:
    """Return (2, pairs). MinHash proposes pairs, and the cosine of their TF-IDF rows decides."""
    if len(texts) < 2:
        return np.empty((2, 0), int)
    rows = own_tfidf(texts)[1]
    rng, proposed = np.random.default_rng(0), []
    for _ in range(_BANDS):
        keys = np.zeros(len(texts), np.uint64)
        for hashes in rng.integers(2**32, size=(_BAND_HASHES, rows.shape[1]), dtype=np.uint32):
            keys = keys * np.uint64(1_000_003) + np.minimum.reduceat(
                hashes[rows.indices], rows.indptr[:-1]
            )
        order = np.argsort(keys, kind="stable")
        proposed.append((order[:-1] * len(texts) + order[1:])[np.diff(keys[order]) == 0])
    pairs = np.array(np.divmod(np.unique(np.concatenate(proposed)), len(texts)))
    cosines = [
        np.ravel(rows[left].multiply(rows[right]).sum(axis=1))
        for left, right in np.array_split(pairs, 2 * _BANDS, axis=1)
    ]
    return pairs[:, np.concatenate(cosines) >= MIN_COSINE]
