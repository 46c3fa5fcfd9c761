"""Building the tree from training rows, or restoring it from its saved leaves."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.kernels.build import (
    LARGEST_VALUE,
    ROW_BITS,
    box_leaves,
    choose_split,
    fill_leaves,
    move_rows,
)
from knnlab.neighbors.kernels.layout import FAN, LEAF, MAX_CODE, Tree, aligned, leaves_in
from knnlab.neighbors.threads import in_threads

# Rows that one task sorts into leaves: enough for a thread, yet few enough for a quick Ctrl-C.
_MIN_TASK_ROWS, _MAX_TASK_ROWS = 8192, 2**19
_CACHED_VALUES = 100_000

OUT_OF_RANGE = f"Features must lie between -{LARGEST_VALUE} and {LARGEST_VALUE}. Rescale them."


def build_tree(
    X: np.ndarray, threads: int, coded_columns: ArrayLike = (), overwrite: bool = False
) -> Tree:
    """Return a tree of X (rows, features), the same for any number of threads.

    With `overwrite`, the leaves take over the memory of X, provided that `new_matrix` made it.
    """
    n_rows, n_features = X.shape
    if n_rows > ROW_BITS:
        raise ValueError(f"At most {ROW_BITS} training rows can be indexed, got {n_rows}.")
    coded = coded_mask(coded_columns, n_features)
    check_coded(X, coded)
    points = leaves_in(X) if overwrite else None
    if points is None:
        points = aligned((math.ceil(n_rows / LEAF), n_features, LEAF), np.float64)
        points.reshape(-1, n_features)[:n_rows] = X
    X, keys = points.reshape(-1, n_features), np.empty(n_rows, np.int64)
    rows = np.arange(len(X), dtype=np.int32)
    cached_rows = max(_CACHED_VALUES // n_features, FAN * LEAF)
    task_rows = min(max(n_rows // (2 * threads - 1), _MIN_TASK_ROWS), _MAX_TASK_ROWS)

    def halve(part: range) -> list[range]:
        span, sums = slice(part.start, part.stop), np.empty((2, n_features))
        feature, n_left = choose_split(X[span], rows[span], coded, sums, keys[span])
        keys[span].partition(n_left)
        move_rows(X[span], rows[span], feature, n_left, keys[span])
        return [part[:n_left], part[n_left:]]

    def finish(part: range) -> None:
        span, sums = slice(part.start, part.stop), np.empty((2, n_features))
        order = np.sort(rows[span].astype(np.int64) << 31 | np.arange(len(part))) & ROW_BITS
        copies = X[span].take(order, axis=0), rows[span].take(order)
        leaves = points[part.start // LEAF :], rows[part.start :]
        fill_leaves(*copies, coded, sums, order, np.empty(64, np.int64), *leaves)

    def divide(task: range) -> list[range]:
        """Cut a large part in two, or sort a small one into leaves."""
        if len(task) > max(task_rows, cached_rows):
            return halve(task)
        waiting = [task]
        while waiting:
            if len(part := waiting.pop()) > cached_rows:
                waiting += halve(part)
            else:
                finish(part)
        return []

    parts = [range(n_rows)]
    while parts:
        parts = [half for halves in in_threads(divide, parts, threads) for half in halves]
    return _with_boxes(points, rows.reshape(-1, LEAF), coded, n_rows, threads)


def restore_tree(
    points: np.ndarray, rows: np.ndarray, coded_columns: ArrayLike, threads: int
) -> tuple[Tree, int]:
    """Return the tree over saved leaves, and its number of rows.

    Compiled code checks no bounds, so the leaves are checked here and all else is derived anew.
    """
    if points.dtype != np.float64 or points.ndim != 3 or points.shape[2] != LEAF or not points.size:
        raise ValueError(f"The saved points are damaged: {points.dtype}, shape {points.shape}.")
    if rows.dtype != np.int32 or rows.shape != (len(points), LEAF):
        raise ValueError(f"The saved row numbers are damaged: {rows.dtype}, shape {rows.shape}.")
    in_last_leaf = int(np.count_nonzero(rows[-1] != ROW_BITS))
    n_rows = rows.size - LEAF + in_last_leaf
    if not in_last_leaf or not _is_permutation(rows.reshape(-1)[:n_rows]):
        raise ValueError("The saved row numbers are damaged: they must name each row once.")
    if not (points[-1, :, in_last_leaf:] == np.inf).all():
        raise ValueError("The saved points are damaged: there are more points than rows.")
    coded = coded_mask(coded_columns, points.shape[1])
    try:
        return _with_boxes(points, rows, coded, n_rows, threads), n_rows
    except ValueError:
        raise ValueError("The saved points are damaged: some are out of range.") from None


def coded_mask(columns: ArrayLike, n_features: int) -> np.ndarray:
    """Return `Tree.coded`, given the first column of each coded pair."""
    starts, coded = np.asarray(columns), np.zeros(n_features, bool)
    if starts.size:
        listed = starts.ndim == 1 and starts.dtype.kind == "i"
        if not listed or np.diff(starts, prepend=-2, append=n_features).min() < 2:
            raise ValueError(
                "coded_columns must list, in order, the first column of each pair among "
                f"{n_features} columns, got {columns!r}."
            )
        coded[starts] = True
    return frozen(coded)


def check_coded(X: np.ndarray, coded: np.ndarray) -> None:
    for column in np.flatnonzero(coded):
        codes, values = X[:, column], X[:, column + 1]
        if (codes != codes.round()).any() or np.abs(codes).max() > MAX_CODE or values.min() < 0:
            raise ValueError(
                f"Coded column {column} must hold whole numbers up to {MAX_CODE}, and the next "
                "column no negative ones."
            )


def _is_permutation(numbers: np.ndarray) -> bool:
    if numbers.min() < 0 or numbers.max() >= len(numbers):
        return False
    seen = np.zeros(len(numbers), bool)
    seen[numbers] = True
    return bool(seen.all())


def _with_boxes(
    points: np.ndarray, rows: np.ndarray, coded: np.ndarray, n_rows: int, threads: int
) -> Tree:
    level_sizes = [math.ceil(len(points) / FAN)]
    while level_sizes[-1] > 1:
        level_sizes.append(math.ceil(level_sizes[-1] / FAN))
    starts = np.cumsum([0, *level_sizes])
    boxes = aligned((starts[-1], points.shape[1], 2, FAN), np.float64)
    boxes[starts[1:] - 1] = [[np.inf], [-np.inf]]  # Only a level's last node has unused places.
    step = _MAX_TASK_ROWS // LEAF

    def box(leaf: int) -> int:
        leaves = frozen(points[leaf : leaf + step])
        return box_leaves(leaves, n_rows - leaf * LEAF, boxes[leaf // FAN :])

    if sum(in_threads(box, range(0, len(points), step), threads)) != n_rows * points.shape[1]:
        raise ValueError(OUT_OF_RANGE)
    first_rows = np.full((starts[-1], FAN), ROW_BITS, np.int32)
    first_rows.reshape(-1)[: len(rows)] = rows.min(axis=1)
    for start, stop in pairwise(starts[:-1]):
        parents, slots = np.divmod(np.arange(stop - start), FAN)
        boxes[stop + parents, :, 0, slots] = boxes[start:stop, :, 0].min(axis=2)
        boxes[stop + parents, :, 1, slots] = boxes[start:stop, :, 1].max(axis=2)
        first_rows[stop + parents, slots] = first_rows[start:stop].min(axis=1)
    stops = np.append(np.flatnonzero(coded), len(coded))
    return Tree(*map(frozen, (points, rows, boxes, first_rows, starts[:-1], coded, stops)))
