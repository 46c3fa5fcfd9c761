"""Sorting rows into the leaves of a balanced kd-tree.

A large part is halved by moving its rows, so that memory is read in order. One that fits the cache
is sorted by its `keys` alone: one integer a row, with the row's number in the low bits, and above
them the leading bits of the feature being split. Keys are thus distinct, and identical rows stay in
training order.
"""

import numpy as np

from knnlab.neighbors.compiled import kernel, subroutine
from knnlab.neighbors.kernels.lanes import count, full, item, load, lowest, magnitude, where
from knnlab.neighbors.kernels.layout import FAN, LEAF

ROW_BITS = 2**31 - 1
LARGEST_VALUE = 1e150  # so that no squared distance overflows
_SAMPLE = 32  # rows that choose the feature to split
_LANE_NUMBERS = np.arange(float(LEAF))


@subroutine
def _left_size(n_rows: int) -> int:
    """Return about half the rows, in whole subtrees."""
    subtree = LEAF
    while subtree * FAN < n_rows:
        subtree *= FAN
    return (n_rows + subtree - 1) // subtree // 2 * subtree


@subroutine
def _spread_of_levels(X: np.ndarray, feature: int, keys: np.ndarray, step: int) -> float:
    """Estimate the summed squared deviations of a coded pair's one-hot columns."""
    spread, level = 0.0, X[keys[0] & ROW_BITS, feature]
    for i in range(0, len(keys), step):
        row = X[keys[i] & ROW_BITS]
        spread += (row[feature] != level) * row[feature + 1] ** 2
    return spread


@subroutine
def _widest_feature(
    X: np.ndarray, coded: np.ndarray, keys: np.ndarray, step: int, sums: np.ndarray
) -> int:
    """Return the feature that varies most among every `step`-th row, or -1 if none does."""
    for feature in range(X.shape[1]):
        sums[0, feature] = sums[1, feature] = 0.0
    origin, n_rows = X[keys[0] & ROW_BITS], 0
    for i in range(0, len(keys), step):
        row = X[keys[i] & ROW_BITS]
        n_rows += 1
        for feature in range(len(row)):
            offset = row[feature] - origin[feature]
            sums[0, feature] += offset
            sums[1, feature] += offset * offset
    widest, most = -1, 0.0
    for feature in range(X.shape[1]):
        spread = sums[1, feature] - sums[0, feature] * sums[0, feature] / n_rows
        if coded[feature] and spread > 0:
            spread = _spread_of_levels(X, feature, keys, step)
        if spread > most:
            widest, most = feature, spread
    return widest


@subroutine
def _partition(keys: np.ndarray, n_left: int) -> None:
    """Move the `n_left` lowest keys to the front: a quickselect whose inner loop never branches."""
    start, stop, random = 0, len(keys), 1
    while start < n_left < stop:
        random = (random * 1103515245 + 12345) & ROW_BITS
        span, third = stop - start, (stop - start) // 3
        first = start + (random * (span - 2 * third) >> 31)
        a, b, c = keys[first], keys[first + third], keys[first + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        part, edge = keys[start:stop], np.uint64(0)
        for i in range(len(part)):
            key = part[i]
            part[i] = part[edge]
            part[edge] = key
            edge += np.uint64(key <= pivot)
        middle = start + int(np.int64(edge))
        start, stop = (middle, stop) if middle <= n_left else (start, middle)


@subroutine
def _feature_to_split(X: np.ndarray, coded: np.ndarray, keys: np.ndarray, sums: np.ndarray) -> int:
    for step in (max(len(keys) // _SAMPLE, 2), 1):
        feature = _widest_feature(X, coded, keys, step, sums)
        if feature >= 0:
            break
    return max(feature, 0)


@subroutine
def _key(offset: float, row: int) -> np.int64:
    """Return an integer that sorts by (offset, row). Offsets keep more digits than raw values."""
    raw = np.float64(offset).view(np.int64)
    return ((raw ^ ((raw >> 63) & (2**63 - 1))) & ~ROW_BITS) | row


@kernel
def choose_split(
    X: np.ndarray, rows: np.ndarray, coded: np.ndarray, sums: np.ndarray, keys: np.ndarray
) -> tuple[int, int]:
    """Fill `keys`, and return their feature and the size of the first half.

    `rows` holds the training row of each row of X. `sums` (2, features) is scratch space.
    """
    for i in range(len(keys)):
        keys[i] = i
    feature = _feature_to_split(X, coded, keys, sums)
    origin = X[len(X) // 2, feature]
    for i in range(len(keys)):
        keys[i] = _key(X[i, feature] - origin, rows[i])
    return feature, _left_size(len(keys))


@kernel
def move_rows(X: np.ndarray, rows: np.ndarray, feature: int, n_left: int, keys: np.ndarray) -> None:
    """Move X and `rows` into the halves that the partitioned `keys` give. `keys` is lost."""
    origin, lowest_right, n_misplaced = X[len(X) // 2, feature], keys[n_left], np.uint64(0)
    for i in range(len(keys)):
        keys[n_misplaced] = i
        is_left = _key(X[i, feature] - origin, rows[i]) < lowest_right
        n_misplaced += np.uint64(is_left != (i < n_left))
    n_pairs = np.int64(n_misplaced) // 2
    for pair in range(n_pairs):
        a, b = np.uint64(keys[pair]), np.uint64(item(keys, n_pairs + pair))
        rows[a], rows[b] = rows[b], rows[a]
        for column in range(X.shape[1]):
            X[a, column], X[b, column] = X[b, column], X[a, column]


@kernel
def fill_leaves(
    X: np.ndarray,
    rows: np.ndarray,
    coded: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    ends: np.ndarray,
    points: np.ndarray,
    leaf_rows: np.ndarray,
) -> None:
    """Sort X and its sorted `rows` into `points` and `leaf_rows`. `ends` (64,) is scratch space."""
    for i in range(len(keys)):
        keys[i] = i
    start, depth = 0, 0
    ends[0] = len(keys)
    while depth >= 0:
        part = keys[start : ends[depth]]
        if len(part) <= LEAF:
            _fill_leaf(X, rows, part, points[start // LEAF], leaf_rows[start:])
            start, depth = ends[depth], depth - 1
            continue
        feature = _feature_to_split(X, coded, part, sums)
        origin = X[part[len(part) // 2] & ROW_BITS, feature]
        for i in range(len(part)):
            row = part[i] & ROW_BITS
            part[i] = _key(X[row, feature] - origin, row)
        n_left = _left_size(len(part))
        _partition(part, n_left)
        depth += 1
        ends[depth] = start + n_left


@subroutine
def _fill_leaf(
    X: np.ndarray, rows: np.ndarray, keys: np.ndarray, points: np.ndarray, leaf_rows: np.ndarray
) -> None:
    for lane in range(LEAF):
        used = lane < len(keys)
        row = keys[lane] & ROW_BITS if used else 0
        leaf_rows[lane] = rows[row] if used else ROW_BITS
        for feature in range(X.shape[1]):
            points[feature, lane] = X[row, feature] if used else np.inf


@kernel
def box_leaves(points: np.ndarray, n_rows: int, boxes: np.ndarray) -> int:
    """Write each leaf's bounding box into its parent, and return how many values are in range."""
    n_features, in_range = points.shape[1], 0
    for leaf in range(len(points)):
        unused = full(float(n_rows - leaf * LEAF), LEAF) <= load(_LANE_NUMBERS, 0, LEAF)
        for feature in range(n_features):
            values = load(points, (leaf * n_features + feature) * LEAF, LEAF)
            in_range += count(magnitude(values) <= LARGEST_VALUE)
            box = boxes[leaf // FAN, feature]
            box[0, leaf % FAN] = lowest(values)
            box[1, leaf % FAN] = -lowest(where(unused, np.inf, values * -1.0))
    return in_range
