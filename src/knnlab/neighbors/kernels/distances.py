"""Distances from a query to the points of a leaf and to the boxes of a node.

Searches compare *costs*: the squared distance where p is 2, and otherwise the distance itself.
Points and boxes go through the same roundings in the same order, so a box never costs more than a
point inside it. A coded pair of columns (see `Tree`) adds the same cost as its one-hot columns.
"""

from typing import Any

import numpy as np

from knnlab.neighbors.compiled import subroutine
from knnlab.neighbors.kernels.lanes import (
    full,
    item,
    larger,
    load,
    magnitude,
    smaller,
    where,
)
from knnlab.neighbors.kernels.layout import FAN, GROUP, LEAF, Tree

# A box's cost is lowered by this factor, because rounded powers and roots can change an order.
_BELOW_ROUNDING = 1 - 1e-10


@subroutine
def add_difference(costs: Any, differences: Any, p: float) -> Any:
    """Add one feature. For p other than 1 and 2 the cost is Chebyshev's, which is a lower bound."""
    if p == 2:
        return costs + differences * differences
    if p == 1:
        return costs + magnitude(differences)
    return larger(costs, magnitude(differences))


def per_order(costs: Any) -> Any:
    """Compile `costs(p, *arguments)` once for each order, so that its loop never tests p."""
    inner = subroutine(costs)

    def outer(p: float, a: Any, b: Any, c: Any, d: Any) -> Any:
        if p == 2:
            return inner(2.0, a, b, c, d)
        return inner(1.0, a, b, c, d) if p == 1 else inner(np.inf, a, b, c, d)

    return subroutine(outer)


def _point_costs(width: int) -> Any:
    """Return a subroutine that gives the costs of `width` points of a leaf, from `origin` on."""

    def point_costs(
        p: float, points: np.ndarray, origin: int, stops: np.ndarray, query: np.ndarray
    ) -> Any:
        costs = zeros = full(0.0, width)
        start = 0
        for stop in stops:
            for feature in range(start, stop):
                values = load(points, origin + feature * LEAF, width)
                # Subtracted this way round, `values` needs no register, and AVX2 has none to spare.
                costs = add_difference(costs, full(item(query, feature), width) - values, p)
            if stop < len(query):
                codes, value = load(points, origin + stop * LEAF, width), item(query, stop + 1)
                shared = where(codes == item(query, stop), value, zeros)
                values = load(points, origin + (stop + 1) * LEAF, width)
                costs = add_difference(add_difference(costs, values - shared, p), shared - value, p)
            start = stop + 2
        return costs

    return per_order(point_costs)


leaf_costs, group_costs = _point_costs(LEAF), _point_costs(GROUP)


@subroutine
def _clip(values: Any, boxes: np.ndarray, edges: int) -> Any:
    offset = edges * 2 * FAN
    return larger(smaller(values, load(boxes, offset + FAN, FAN)), load(boxes, offset, FAN))


@per_order
def box_costs(p: float, boxes: np.ndarray, node: int, stops: np.ndarray, query: np.ndarray) -> Any:
    costs = zeros = full(0.0, FAN)
    start, origin = 0, node * len(query)
    for stop in stops:
        for feature in range(start, stop):
            value = full(item(query, feature), FAN)
            costs = add_difference(costs, _clip(value, boxes, origin + feature) - value, p)
        if stop < len(query):
            code, value = full(item(query, stop), FAN), full(item(query, stop + 1), FAN)
            shared = where(_clip(code, boxes, origin + stop) == code, value, zeros)
            nearest = _clip(shared, boxes, origin + stop + 1)
            costs = add_difference(add_difference(costs, nearest - shared, p), shared - value, p)
        start = stop + 2
    return costs


@subroutine
def needs_powers(p: float) -> bool:
    return p != 2 and p != 1 and p != np.inf


@subroutine
def _minkowski(
    low: np.ndarray, high: np.ndarray, coded: np.ndarray, query: np.ndarray, p: float, most: float
) -> float:
    """Return the distance to a box, or a point, whose largest difference is `most`."""
    # Scaled only where a power would leave the range of floats, to keep ties on integers exact.
    scale = 1.0 if most == 0 or 1e-250 < most**p < 1e250 else most
    total, feature = 0.0, 0
    while feature < len(query):
        nearest = max(low[feature], min(high[feature], query[feature]))
        if coded[feature]:
            shared = query[feature + 1] if nearest == query[feature] else 0.0
            feature, nearest = feature + 1, shared
            total += (abs(max(low[feature], min(high[feature], shared)) - shared) / scale) ** p
        total += (abs(nearest - query[feature]) / scale) ** p
        feature += 1
    return scale * total ** (1 / p)


@subroutine
def minkowski_point_cost(
    tree: Tree, leaf: int, lane: int, query: np.ndarray, p: float, chebyshev: float, limit: float
) -> float:
    if chebyshev * _BELOW_ROUNDING > limit:
        return np.inf
    point = tree.points[leaf, :, lane]
    return _minkowski(point, point, tree.coded, query, p, chebyshev)


@subroutine
def minkowski_box_cost(
    tree: Tree, node: int, slot: int, query: np.ndarray, p: float, chebyshev: float, limit: float
) -> float:
    if chebyshev * _BELOW_ROUNDING > limit:
        return np.inf
    low, high = tree.boxes[node, :, 0, slot], tree.boxes[node, :, 1, slot]
    cost = _minkowski(low, high, tree.coded, query, p, chebyshev)
    for feature in range(len(query)):
        if low[feature] != high[feature]:
            return cost * _BELOW_ROUNDING
    return cost  # A box of identical rows gets their exact cost, so that ties can be skipped.
