"""The shape of the tree, as compiled code sees it."""

from typing import NamedTuple

import numpy as np

LEAF = 32  # rows in a leaf
GROUP = 8  # rows of a leaf that the scan accepts or rejects together
FAN = 16  # children of a node
SPARE_ROWS = LEAF + 8  # after a matrix that is to become leaves: for padding and alignment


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
