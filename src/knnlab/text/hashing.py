"""Finds the terms of texts in their UTF-8 bytes, and hashes each to a column.

The columns are those of scikit-learn's `HashingVectorizer`, which takes several times as long.
"""

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine

SLOTS = 2**20  # terms are hashed into this many columns for words, and as many for letters
_SPACE, _LOW_BITS = ord(" "), 2**32 - 1


def term_cells(texts: np.ndarray) -> np.ndarray:
    """Return row * 2 * SLOTS + column for every term. A single space parts a text's words."""
    padded = [f" {text} ".encode() for text in texts]
    data = np.frombuffer(b"".join(padded), np.uint8)
    edges = np.cumsum([0, *map(len, padded)], dtype=np.int64)
    cells = np.empty(3 * len(data), np.int64)  # A byte starts at most three terms, on average.
    return cells[: _find_terms(frozen(data), edges, cells)]


@kernel
def _find_terms(data: np.ndarray, edges: np.ndarray, cells: np.ndarray) -> int:
    """Fill `cells` for the texts between the `edges`, and return how many there are."""
    count = 0
    for row in range(len(edges) - 1):
        first, end = row * 2 * SLOTS, edges[row + 1]
        word = pair = edges[row] + 1
        for stop in range(word + 1, end):
            if data[stop] == _SPACE:
                cells[count] = first + _slot(data, word, stop)
                cells[count + 1] = first + _slot(data, pair, stop)
                count += 2 if pair < word else 1  # The first word ends no pair.
                pair, word = word, stop + 1
        # Runs of three and four characters, which may start or end with a space.
        for start in range(edges[row], end - 2):
            if _continues(data[start]):
                continue
            length = 0
            for last in range(start, end):
                if last + 1 < end and _continues(data[last + 1]):
                    continue
                length += 1
                if length >= 3:
                    cells[count] = first + SLOTS + _slot(data, start, last + 1)
                    count += 1
                if length == 4 or (length > 1 and data[last] == _SPACE):
                    break
    return count


@subroutine
def _continues(byte: int) -> bool:
    """Whether the byte is a later one of its character."""
    return byte >> 6 == 2


@subroutine
def _slot(data: np.ndarray, start: int, stop: int) -> int:
    """The size of the bytes' signed 32-bit MurmurHash3, with seed 0, modulo SLOTS."""
    state = 0
    for at in range(start, stop, 4):
        block = 0
        for place in range(min(4, stop - at)):
            block |= data[at + place] << 8 * place
        state ^= _rotated(block * 0xCC9E2D51, 15) * 0x1B873593
        if at + 4 <= stop:
            state = _rotated(state, 13) * 5 + 0xE6546B64
    state = (state ^ stop - start) & _LOW_BITS
    state = (state ^ state >> 16) * 0x85EBCA6B & _LOW_BITS
    state = (state ^ state >> 13) * 0xC2B2AE35 & _LOW_BITS
    state ^= state >> 16
    return min(state, 2**32 - state) % SLOTS


@subroutine
def _rotated(value: int, bits: int) -> int:
    """The low 32 bits, rotated to the left."""
    value &= _LOW_BITS
    return (value << bits | value >> 32 - bits) & _LOW_BITS
