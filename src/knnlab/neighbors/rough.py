"""Preparing a search in float32, and bounding its error."""

import numpy as np

from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.kernels.layout import LEAF, Tree, aligned
from knnlab.neighbors.kernels.rough import Rough, Tiles, round_queries

_ORDERS = (1, 2, np.inf)
_MAX_FEATURES = 2**20  # keeps float32's relative error below 1/2
_UNDERFLOW = 1e-15  # of the data's extent: more than float32 or float64 can lose to underflow
TILE_VALUES = 2**18  # in the copies of leaves that one search keeps


def can_be_rough(tree: Tree, p: float) -> bool:
    return p in _ORDERS and len(tree.coded) <= _MAX_FEATURES


def make_rough(tree: Tree, queries: np.ndarray, p: float) -> Rough:
    """Centre the queries on their middle, and scale them by the extent of the tree.

    By the triangle inequality, a rough distance is within e * (distance + 2 * |query|) of the exact
    one, where e covers the rounding of the inputs and of the sum. That applies twice: to the k
    rows, then to the nearest.
    """
    paired, root = tree.coded | np.append(False, tree.coded[:-1]), tree.boxes[-1]
    low, high = np.where(paired, 0, root[:, 0].min(axis=1)), root[:, 1].max(axis=1)
    sample = np.sort(queries[:: len(queries) // 9 + 1], axis=0)
    centre = np.where(paired, 0, sample[len(sample) // 2].clip(low, high))
    scales = np.where(tree.coded, 1, 1 / max((high - low)[~tree.coded].max(), 1e-100))
    rounded, sizes = np.empty(queries.shape, np.float32), np.empty(len(queries))
    round_queries(frozen(queries), centre, scales, tree.coded, p, rounded, sizes)
    error = (queries.shape[1] + 8) * 2.0**-23
    return Rough(centre, scales, rounded, 4 * error * sizes + _UNDERFLOW, 1 + 4 * error)


def new_tiles(originals: np.ndarray) -> Tiles:
    originals = originals.reshape(len(originals), -1, LEAF)
    size = 1 << (min(len(originals), TILE_VALUES // originals[0].size + 1) - 1).bit_length()
    copies = aligned((size, *originals.shape[1:]), np.float32, np.empty)
    return Tiles(originals, copies, np.full(size, -1))
