"""Boosted oblivious trees, whose outputs are some of the learned space's coordinates.

All nodes of one level of an oblivious tree make the same test, so a tree is three small arrays.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel, subroutine

DEPTH = 6
LEAVES = 2**DEPTH
ROUNDS, ROUNDS_PER_CHECK = 600, 20
RATE, RATE_ROWS, MAX_RATE = 0.12, 3000, 0.2  # the rate grows with the root of the rows
ROW_SHARE, MAX_SPLIT_ROWS = 0.75, 12_000  # the rows that choose a tree's tests
MAX_SPLIT_COLUMNS = 32  # half of the columns compete for a test, up to this many
PENALTY = 2.0  # a leaf's value is shrunk as if by this many rows
NOISE = 0.7  # added to each column's gain, in units of the gain that chance gives
BINS = 33  # 256 ranks in bins of 8, shifted by up to 7
ONE = 2**16  # in fixed point; MAX_SPLIT_ROWS of these sum to well under 2**31
BLOCK = 1024


class Trees(NamedTuple):
    columns: np.ndarray  # uint32 (trees, DEPTH)
    thresholds: np.ndarray  # uint8 (trees, DEPTH)
    leaves: np.ndarray  # float32 (trees, outputs, LEAVES)

    def coordinates(self, ranks: np.ndarray, classify: bool) -> np.ndarray:
        """Map (inputs, rows) to the predicted target, or twice the roots of the probabilities.

        Roots spread out the small probabilities, where a difference matters most.
        """
        shape = (len(self.leaves), DEPTH)
        if (
            (self.columns.shape, self.thresholds.shape) != (shape, shape)
            or self.leaves.shape[2:] != (LEAVES,)
            or not 0 <= self.columns.min() <= self.columns.max() < len(ranks)
        ):
            raise ValueError("The trees do not match their inputs.")
        scores = np.zeros((self.leaves.shape[1], ranks.shape[1]), np.float32)
        _add_trees(*map(frozen, (*self, ranks)), np.empty(BLOCK, np.uint8), scores)
        if not classify:
            return scores
        shares = _probabilities(scores)
        return 2 * np.sqrt(shares if len(shares) > 1 else np.vstack([shares, 1 - shares]))


def boost(
    ranks: np.ndarray,
    targets: np.ndarray,
    held_out: np.ndarray,
    classify: bool,
    checks: int,
    rng: np.random.Generator,
) -> Iterator[tuple[float, Trees]]:
    """Yield the summed loss on the rows `held_out` (a mask) and the trees so far, `checks` times.

    `ranks` is (inputs, rows). `targets` is (outputs, rows): a standardised number, an indicator
    of one of two classes, or an indicator of each class.
    """
    order, n = np.argsort(held_out, kind="stable"), np.count_nonzero(~held_out)
    by_column = ranks.take(order, axis=1)
    by_row, targets = by_column.T.copy(), targets.take(order, axis=1)
    rounds, outputs = checks * ROUNDS_PER_CHECK, len(targets)
    trees = Trees(
        np.zeros((rounds, DEPTH), np.uint32),
        np.zeros((rounds, DEPTH), np.uint8),
        np.zeros((rounds, outputs, LEAVES), np.float32),
    )
    scores = np.zeros_like(targets)
    if classify:
        shares = (targets[:, :n].sum(axis=1, keepdims=True) + 0.5) / (n + 1)
        scores += np.log(shares if outputs > 1 else shares / (1 - shares))
    trees.leaves[0] = scores[:, :1]
    rate = min(RATE * (n / RATE_ROWS) ** 0.5, MAX_RATE)
    rate *= min(outputs / 4, 2) ** 0.5 if outputs > 1 else 1
    penalty = np.float32(PENALTY / 4 if classify else PENALTY)
    n_columns = min(max((len(ranks) + 1) // 2, 3), len(ranks), MAX_SPLIT_COLUMNS)
    sums = np.empty((n_columns, LEAVES // 2, BINS), np.int64)
    gains, leaf = np.empty(BINS - 1, np.float32), np.empty(len(order), np.uint8)
    leaf_sums = np.empty((2, LEAVES), np.float32)
    row_share = min(ROW_SHARE, MAX_SPLIT_ROWS / n)
    rows, packed = np.empty(n, np.uint32), np.empty(n, np.int64)
    lead, hessian = 0, np.ones((outputs, n), np.float32)
    predicted = _probabilities(scores) if classify else scores
    for start in range(0, rounds, ROUNDS_PER_CHECK):
        shape = (ROUNDS_PER_CHECK, DEPTH)
        candidates = rng.random((*shape, len(ranks))).argsort()[..., :n_columns].astype(np.uint32)
        noise, shifts = rng.normal(0, NOISE, candidates.shape), rng.integers(8, size=shape)
        for turn, pick in enumerate(rng.random(ROUNDS_PER_CHECK)):
            fitted = predicted[:, :n]
            gradient = targets[:, :n] - fitted
            hessian = fitted * (1 - fitted) if classify else hessian
            # One output, likelier if poorly fitted, chooses the tests. The leaves then serve all.
            if outputs > 1:
                errors = np.einsum("or,or->o", gradient, gradient).cumsum()
                lead = errors.searchsorted(pick * errors[-1])
            chosen = rng.random(n, np.float32) < row_share
            size, chance = _pack(gradient[lead], hessian[lead], penalty, chosen, rows, packed)
            draws = rows[:size], candidates[turn], chance * noise[turn], shifts[turn]
            tests = trees.columns[start + turn], trees.thresholds[start + turn]
            _choose_tests(by_row, by_column, packed, penalty * ONE, draws, sums, gains, tests, leaf)
            leaves = trees.leaves[start + turn]
            _fit_leaves(leaf, gradient, hessian, penalty, rate, leaf_sums, leaves, scores)
            predicted = _probabilities(scores) if classify else scores
        loss = _loss(predicted[:, n:], targets[:, n:], classify)
        yield loss, Trees(*(array[: start + ROUNDS_PER_CHECK] for array in trees))


def _probabilities(scores: np.ndarray) -> np.ndarray:
    if len(scores) == 1:
        return 1 / (1 + np.exp(-scores.clip(-30, 30)))
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -30))
    return odds / sum(odds)  # NumPy's own sum adds a lone row in another order.


def _loss(predicted: np.ndarray, targets: np.ndarray, classify: bool) -> float:
    if not classify:
        return float(np.square(predicted - targets).sum())
    right = (predicted * targets).sum(axis=0) if len(targets) > 1 else 1 - abs(predicted - targets)
    return float(-np.log((right + 1e-4) / (1 + 1e-4)).sum())


@kernel
def _pack(
    gradient: np.ndarray,
    hessian: np.ndarray,
    penalty: float,
    chosen: np.ndarray,
    rows: np.ndarray,
    packed: np.ndarray,
) -> tuple[int, float]:
    """Fill `packed` with both derivatives in fixed point, as the halves of one int64.

    One integer addition then sums both, which is most of the work of growing a tree. `rows` gets
    the `chosen` rows. Return their number, and the gain that chance gives a test.
    """
    size, largest, squares, weight = 0, 1e-9, 0.0, np.float64(penalty)
    for row, slope in enumerate(gradient):
        largest, squares = max(largest, abs(slope)), squares + slope * slope
        weight += hessian[row]
        rows[np.uint64(size)] = row
        size += chosen[row]
    scale = ONE / largest
    for row in range(len(packed)):
        packed[row] = (np.int64(gradient[row] * scale) << 32) + np.int64(hessian[row] * ONE)
    return size, squares * scale**2 / (weight * ONE)


@kernel
def _choose_tests(
    by_row: np.ndarray,
    by_column: np.ndarray,
    packed: np.ndarray,
    penalty: float,
    draws: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    sums: np.ndarray,
    gains: np.ndarray,
    tests: tuple[np.ndarray, np.ndarray],
    leaf: np.ndarray,
) -> None:
    """Fill one tree's `tests` (its columns and thresholds), and every row's `leaf`.

    Coarse bins choose a level's column; then single ranks around its best bin set the threshold.
    """
    rows, candidates, noise, shifts = draws
    columns, thresholds = tests
    leaf[:] = 0
    for level in range(DEPTH):
        nodes, shift, competing = 1 << level, shifts[level], candidates[level]
        sums[:, :nodes] = 0
        for row in rows:
            node, term, values = leaf[row], packed[row], by_row[row]
            for slot in range(len(competing)):
                sums[slot, node, np.uint64((values[competing[slot]] + shift) >> 3)] += term
        best, column, lowest = -np.inf, competing[0], 0
        for slot in range(len(competing)):
            cut = _best_cut(sums[slot, :nodes], penalty, gains)
            gain = gains[cut] + noise[level, slot]
            if gain > best:
                best, column, lowest = gain, competing[slot], max(8 * cut - shift - 9, 0)
        ranks, fine = by_column[column], sums[0, :nodes]
        fine[:] = 0
        for row in rows:
            fine[leaf[row], np.uint64(min(max(ranks[row] - lowest, 0), BINS - 1))] += packed[row]
        threshold = np.uint8(min(lowest + _best_cut(fine, penalty, gains), 255))
        columns[level], thresholds[level] = column, threshold
        _descend(ranks, threshold, leaf)


@subroutine
def _best_cut(sums: np.ndarray, penalty: float, gains: np.ndarray) -> int:
    """Fill the gain of cutting all nodes after each bin, and return the best bin."""
    gains[:] = 0
    for node in sums:
        total = 0
        for place in range(BINS):
            total += node[place]
            node[place] = total
        if total:
            for place in range(len(gains)):
                gains[place] += _gain(node[place], penalty) + _gain(total - node[place], penalty)
    best = 0
    for place in range(len(gains)):
        if gains[place] > gains[best]:
            best = place
    return best


@subroutine
def _gain(packed: int, penalty: float) -> Any:
    gradient, hessian = np.float32(packed >> 32), np.float32(packed & 0xFFFFFFFF)
    return gradient * gradient / (hessian + penalty)


@subroutine
def _descend(ranks: np.ndarray, threshold: int, leaf: np.ndarray) -> None:
    for row in range(len(ranks)):
        leaf[row] = 2 * leaf[row] + (ranks[row] > threshold)


@kernel
def _fit_leaves(
    leaf: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    penalty: float,
    rate: float,
    sums: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add a damped Newton step to one tree's `leaves`, and to every row's `scores`."""
    steps, weights = sums[0], sums[1]
    for output in range(len(scores)):
        sums[:] = 0
        for row in range(gradient.shape[1]):
            steps[leaf[row]] += gradient[output, row]
            weights[leaf[row]] += hessian[output, row]
        for node in range(LEAVES):
            steps[node] = rate * min(max(steps[node] / (weights[node] + penalty), -5), 5)
            leaves[output, node] += steps[node]
        for row in range(len(leaf)):
            scores[output, row] += steps[leaf[row]]


@kernel
def _add_trees(
    columns: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    ranks: np.ndarray,
    leaf: np.ndarray,
    scores: np.ndarray,
) -> None:
    for start in range(0, ranks.shape[1], BLOCK):
        stop = start + BLOCK
        for tree in range(len(leaves)):
            leaf[:] = 0
            for level in range(DEPTH):
                _descend(ranks[columns[tree, level], start:stop], thresholds[tree, level], leaf)
            for output in range(len(scores)):
                total, values = scores[output, start:stop], leaves[tree, output]
                for row in range(len(total)):
                    total[row] += values[leaf[row]]
