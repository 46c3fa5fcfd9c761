"""A text's terms: its words, its pairs of words, and the runs of letters within its words."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

SLOTS = 2**20  # terms are hashed into this many columns for words, and as many for letters
_CHUNK_CHARACTERS = 2_000_000
# Chinese and Japanese have no spaces. Most Chinese characters are words, as is a run of katakana.
_OWN_WORD = r"([\p{Han}\pP\pS]|[\p{Katakana}ー]+)"


def distinct_texts(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's place among the different texts, and those with a space between words.

    Case and spacing make no difference, and a missing text is an empty one.

    >>> places, texts = distinct_texts(pd.Series(["No, thanks!", None, "no ,  THANKS!", "很好"]))
    >>> places.tolist(), texts.tolist()
    ([0, 1, 0, 2], ['no , thanks !', '', '很 好'])
    """
    places, written = pd.factorize(column.astype("str").fillna(""))
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in written.tolist()]
    spaced = pc.replace_substring_regex(pa.array(folded, pa.large_string()), _OWN_WORD, r" \1 ")
    joined = [" ".join(text.split()) for text in spaced.to_pylist()]
    merged, texts = pd.factorize(np.array(joined, object))
    return merged[places], texts


def without_word(column: pd.Series, word: str) -> pd.Series:
    """Return the `distinct_texts` of the rows, without this word."""
    places, texts = distinct_texts(column)
    kept = np.array([" ".join(w for w in text.split() if w != word) for text in texts], object)
    return pd.Series(kept[places], column.index, "str")


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """Return a uint64 for each text, the same in every release and on every machine."""
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def count_words(texts: np.ndarray) -> tuple["csr_matrix", np.ndarray]:
    """Return how often each of the `distinct_texts` holds each word, and the words."""
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(analyzer=str.split, dtype=np.float32)
    counts = vectorizer.fit_transform([*texts, "."])  # It refuses texts without any word.
    return counts[:-1], vectorizer.get_feature_names_out()


def chunks(texts: np.ndarray) -> list[np.ndarray]:
    """Cut texts into runs that are short enough for `count_terms`."""
    chunk = np.cumsum([len(text) for text in texts]) // _CHUNK_CHARACTERS
    return np.split(texts, np.flatnonzero(np.diff(chunk)) + 1)


def count_terms(texts: np.ndarray) -> "csr_matrix":
    """Count the terms of the `distinct_texts`, in a matrix of shape (texts, 2 * SLOTS)."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import HashingVectorizer

    shared: dict[str, Any] = {"n_features": SLOTS, "dtype": np.float32, "norm": None}
    shared |= {"alternate_sign": False, "lowercase": False}
    phrases = HashingVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), **shared)
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **shared)
    counts, words = count_words(texts)
    # Cutting up each different word once is several times quicker than cutting up every text.
    terms = hstack([phrases.transform(texts), counts @ letters.transform(words)], "csr")
    terms.sort_indices()  # so that a text's sums are rounded alike in any batch
    return terms


@dataclass(frozen=True)
class Vocabulary:
    """The training texts' terms, the commonest first, for TF-IDF."""

    slots: np.ndarray  # each term's column in `count_terms`
    holders: np.ndarray  # how many texts hold each term
    texts: np.ndarray  # the number of texts, as an array of one

    def tfidf(self, counts: "csr_matrix", in_halves: bool = True) -> "csr_matrix":
        """Weigh `count_terms`' matrix, in place, and return the columns of the known terms.

        A row has length 1, which words and letters share equally if `in_halves`. Unknown terms
        count as rare ones before they are dropped, so a text that is full of them comes out short.
        """
        holders = np.ones(2 * SLOTS, np.float32)
        holders[self.slots] = self.holders
        rarity = 1 + np.log(np.float32(1 + self.texts[0]) / (1 + holders[counts.indices]))
        counts.data = (1 + np.log(counts.data)) * rarity
        parts = np.repeat(2 * np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))
        parts += in_halves & (counts.indices >= SLOTS)
        squares = np.bincount(parts, counts.data**2) * (2 if in_halves else 1)
        counts.data /= np.sqrt(squares).astype(np.float32)[parts]
        return counts[:, self.slots]


def own_tfidf(
    texts: np.ndarray,
    most: int | None = None,
    in_halves: bool = False,
    on_progress: Callable[[int], object] = lambda texts: None,
) -> tuple[Vocabulary, "csr_matrix"]:
    """Learn a vocabulary of at `most` so many terms, and return it with the texts' TF-IDF rows.

    `on_progress` is called with the number of texts counted so far.
    """
    from scipy.sparse import vstack

    parts, holders = [], np.zeros(2 * SLOTS, np.int32)
    for chunk in chunks(texts):
        parts.append(count_terms(chunk))
        holders += np.bincount(parts[-1].indices, minlength=len(holders))
        on_progress(sum(part.shape[0] for part in parts))
    slots = np.flatnonzero(holders).astype(np.int32)
    slots = slots[np.argsort(-holders[slots], kind="stable")[:most]]
    vocabulary = Vocabulary(slots, holders[slots], np.array([len(texts)]))
    rows = [vocabulary.tfidf(parts.pop(0), in_halves) for _ in range(len(parts))]
    return vocabulary, vstack(rows, "csr")
