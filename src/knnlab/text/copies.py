"""Finds the rows whose texts are copies of each other, exact or with small changes."""

import numpy as np
import pandas as pd

from knnlab.data.repeats import first_with_same, linked
from knnlab.text.terms import distinct_texts, own_tfidf

MIN_BYTES = 30  # shorter texts, such as "Love it!" or a name, are often equal without being copied
MIN_COSINE = 0.8
MAX_ROWS, MAX_SHARE = 24, 0.01  # more rows than both share a form or a template, not one record
_BANDS, _BAND_HASHES = 12, 3  # finds 98% of the pairs that share two thirds of their terms


def copied_texts(column: pd.Series) -> np.ndarray | None:
    """For each row, the first row with a copy of its text; None if there is no copy.

    Only prose has copies. In a column of mostly short texts, a repeated one is a name or a title.
    """
    places, texts = distinct_texts(column)
    sizes = np.array([len(text.encode()) - text.count(" ") for text in texts])
    is_long = sizes >= MIN_BYTES
    if 2 * is_long[places].sum() <= np.count_nonzero(sizes[places]):
        return None
    long, codes = np.flatnonzero(is_long), np.full(len(places), -1)
    similar = linked(len(texts), *long[_similar_pairs(texts[long])])
    # Equal texts stay together even if those that resemble them are too many.
    for sets in (len(texts) + places, similar[places]):
        is_few = np.bincount(sets)[sets] <= max(MAX_ROWS, MAX_SHARE * len(places))
        codes = np.where(is_few & is_long[places], sets, codes)
    first = first_with_same(codes)
    return None if (first == np.arange(len(first))).all() else first


def _similar_pairs(texts: np.ndarray) -> np.ndarray:
    """Return (2, pairs). MinHash proposes pairs, and the cosine of their TF-IDF rows decides."""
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
