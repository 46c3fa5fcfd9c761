"""The table of distances. The schema reads it, so it imports neither scikit-learn nor numba."""

import math

# Each is a Minkowski distance of this order; None takes the order from `p`.
METRICS = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf, "minkowski": None}


def minkowski_order(metric: str, p: float) -> float:
    return float(METRICS[metric] or p)
