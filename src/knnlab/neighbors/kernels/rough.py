"""Float32 copies of leaves and boxes, in which a search is quicker and nearly right."""

import math
from typing import NamedTuple

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.lanes import item, load, narrowed, store
from knnlab.neighbors.kernels.layout import LEAF

_FARTHEST = 1e12  # in units of the data's extent; squares of this still fit float32


class Rough(NamedTuple):
    """Some queries in float32, centred so that a large offset does not use up its digits."""

    centre: np.ndarray  # float64 (features,), as is the next
    scales: np.ndarray
    queries: np.ndarray  # float32 (queries, features)
    slacks: np.ndarray  # float64 (queries,). A rough radius that holds k rows, plus the slack
    growth: float  # and times this, holds the true k nearest.


class Tiles(NamedTuple):
    """The copies of the leaves, or of the nodes, that were read lately."""

    originals: np.ndarray  # float64 (leaves or nodes, features, LEAF)
    copies: np.ndarray  # float32 (a power of two, features, LEAF)
    held: np.ndarray  # which original each copy is of, or -1


@kernel
def round_queries(
    queries: np.ndarray,
    centre: np.ndarray,
    scales: np.ndarray,
    coded: np.ndarray,
    p: float,
    rounded: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill `rounded`, and `sizes` with the distances from the centre: infinite if too far."""
    for q in range(len(queries)):
        total = squares = most = 0.0
        for feature in range(len(centre)):
            value = (queries[q, feature] - centre[feature]) * scales[feature]
            rounded[q, feature] = min(max(value, -_FARTHEST), _FARTHEST)
            size = 0.0 if coded[feature] else abs(value)
            total, squares, most = total + size, squares + size * size, max(most, size)
        size = total if p == 1 else math.sqrt(squares) if p == 2 else most
        sizes[q] = size if most < _FARTHEST else np.inf


@subroutine
def copy_tile(originals: np.ndarray, index: int, rough: Rough, tile: np.ndarray) -> None:
    for feature in range(len(tile)):
        values = load(originals, (index * len(tile) + feature) * LEAF, LEAF)
        values = (values - item(rough.centre, feature)) * item(rough.scales, feature)
        store(tile, feature * LEAF, narrowed(values))


@subroutine
def place_of(tiles: Tiles, index: int, rough: Rough) -> int:
    """Return where in `tiles.copies` this original's copy is, making it if need be."""
    place = index & (len(tiles.held) - 1)
    if item(tiles.held, place) != index:
        tiles.held[place] = index
        copy_tile(tiles.originals, index, rough, tiles.copies[place])
    return place
