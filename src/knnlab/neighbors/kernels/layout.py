"""The shape of the tree, as compiled code sees it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

LEAF = 32  # rows in a leaf
GROUP = 8  # rows of a leaf that the scan accepts or rejects together
FAN = 16  # children of a node
MAX_CODE = 2**24  # of a level; the scan converts codes to integers
_CACHE_LINE = 64


class Tree(NamedTuple):
    """A kd-tree whose nodes have 16 children, stored so that distances vectorise across them.

    Level 0 holds the parents of the leaves. The children of a level's node i are the nodes, or
    leaves, 16i to 16i + 15 of the level below. Unused places lie infinitely far away.

    A coded feature holds a category's level, and the next feature a value of at least 0. The pair
    stands for one-hot columns with that value at that level.
    """

    points: np.ndarray  # float64 (leaves, features, LEAF)
    rows: np.ndarray  # int32 (leaves, LEAF): the training row of each point
    boxes: np.ndarray  # float64 (nodes, features, 2, FAN): each child's low and high edge
    first_rows: np.ndarray  # int32 (nodes, FAN): each child's lowest training row
    level_starts: np.ndarray  # int64 (levels,): each level's first node
    coded: np.ndarray  # bool (features,)
    stops: np.ndarray  # int64: each coded feature, then the number of features


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    return _on_line(np.zeros(n_bytes + _CACHE_LINE, np.uint8)).view(dtype).reshape(shape)


def new_matrix(n_rows: int, n_features: int) -> np.ndarray:
    """Return a matrix of zeros whose memory can become the leaves of its tree."""
    return aligned((n_rows + -n_rows % LEAF, n_features), np.float64)[:n_rows]


def leaves_in(X: np.ndarray) -> np.ndarray | None:
    """Return the memory of a matrix in the shape of `Tree.points`, if `new_matrix` made it."""
    shape, memory = (math.ceil(len(X) / LEAF), X.shape[1], LEAF), X.base
    if not isinstance(memory, np.ndarray) or memory.shape != (math.prod(shape) * 8 + _CACHE_LINE,):
        return None
    leaves = _on_line(memory).view(np.float64).reshape(shape)
    return leaves if leaves.ctypes.data == X.ctypes.data else None


def _on_line(memory: np.ndarray) -> np.ndarray:
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start - _CACHE_LINE]
