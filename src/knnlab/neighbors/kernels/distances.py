"""Distances from a query to the points of a leaf and to the boxes of a node.

Searches compare *costs*: the squared distance where p is 2, and otherwise the distance itself.
Points and boxes go through the same roundings in the same order, so a box never costs more than a
point inside it.
"""

from typing import Any

import numpy as np

from knnlab.neighbors.compiled import subroutine
from knnlab.neighbors.kernels.lanes import full, larger, load, magnitude, smaller
from knnlab.neighbors.kernels.layout import FAN, GROUP, LEAF

# Covers the rounding of powers and roots, which need not keep order.
_BELOW_ROUNDING = 1 - 1e-10


@subroutine
def add_difference(costs: Any, differences: Any, p: float) -> Any:
    """Orders other than 1 and 2 give the Chebyshev distance, a lower bound on them all."""
    if p == 2:
        return costs + differences * differences
    if p == 1:
        return costs + magnitude(differences)
    return larger(costs, magnitude(differences))


@subroutine
def leaf_costs(points: np.ndarray, leaf: int, query: np.ndarray, p: float) -> Any:
    costs = full(0.0, LEAF)
    for feature in range(len(query)):
        values = load(points, (leaf * len(query) + feature) * LEAF, LEAF)
        costs = add_difference(costs, values - query[feature], p)
    return costs


@subroutine
def group_costs(points: np.ndarray, group: int, query: np.ndarray, p: float) -> Any:
    leaf, lane = divmod(group * GROUP, LEAF)
    costs = full(0.0, GROUP)
    for feature in range(len(query)):
        values = load(points, (leaf * len(query) + feature) * LEAF + lane, GROUP)
        costs = add_difference(costs, values - query[feature], p)
    return costs


@subroutine
def box_costs(boxes: np.ndarray, node: int, query: np.ndarray, p: float) -> Any:
    costs = full(0.0, FAN)
    for feature in range(len(query)):
        offset = (node * len(query) + feature) * 2 * FAN
        low, high = load(boxes, offset, FAN), load(boxes, offset + FAN, FAN)
        nearest = larger(low, smaller(high, query[feature]))
        costs = add_difference(costs, nearest - query[feature], p)
    return costs


@subroutine
def needs_powers(p: float) -> bool:
    return p != 2 and p != 1 and p != np.inf


@subroutine
def _minkowski(
    low: np.ndarray, high: np.ndarray, query: np.ndarray, p: float, most: float
) -> float:
    """Return the distance to a box, or a point, whose largest difference is `most`."""
    # Scaled only where a power would leave the range of floats, to keep ties on integers exact.
    scale = 1.0 if most == 0 or 1e-250 < most**p < 1e250 else most
    total = 0.0
    for feature in range(len(query)):
        nearest = max(low[feature], min(high[feature], query[feature]))
        total += (abs(nearest - query[feature]) / scale) ** p
    return scale * total ** (1 / p)


@subroutine
def minkowski_point_cost(
    point: np.ndarray, query: np.ndarray, p: float, chebyshev: float, limit: float
) -> float:
    if chebyshev * _BELOW_ROUNDING > limit:
        return np.inf
    return _minkowski(point, point, query, p, chebyshev)


@subroutine
def minkowski_box_cost(
    low: np.ndarray, high: np.ndarray, query: np.ndarray, p: float, chebyshev: float, limit: float
) -> float:
    if chebyshev * _BELOW_ROUNDING > limit:
        return np.inf
    cost = _minkowski(low, high, query, p, chebyshev)
    for feature in range(len(query)):
        if low[feature] != high[feature]:
            return cost * _BELOW_ROUNDING
    return cost  # A box of identical rows gets their exact cost, so that ties can be skipped.
