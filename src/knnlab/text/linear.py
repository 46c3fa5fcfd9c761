"""Linear models of a label from TF-IDF rows: one for each fold, all fitted in the same passes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from knnlab.neighbors.compiled import frozen, kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

PENALTIES = (2.0, 0.6, 0.2, 0.07)  # tried in this order, each from the solution of the one before
PASSES = 3  # over the rows, for each penalty
SHARPNESS = (0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # factors from margins to log odds
_JUDGED_ROWS = 10_000
_BIAS = np.float32(0.5)  # the value of a constant term, which every row has


class Fitted(NamedTuple):
    """Scores are a standardised number, or the classes' log odds."""

    weights: np.ndarray  # (terms + 1, outputs): the folds' mean; the last row is the intercept
    held_out: np.ndarray  # (rows, outputs): each row's scores from the model without its fold


def fit_linear(
    rows: "csr_matrix",
    targets: np.ndarray,
    folds: np.ndarray,
    rng: np.random.Generator,
    on_progress: Callable[[float], object],
) -> Fitted:
    """Fit ridge regression to one column of `targets`, or a linear SVM to the classes' shares.

    The held-out scores choose the penalty, and a factor that makes the scores calibrated.
    """
    count, outputs = targets.shape
    goals = targets if outputs == 1 else 2 * targets - 1
    weights = np.zeros((rows.shape[1] + 1, (folds.max() + 1) * outputs), np.float32)
    duals, sums = np.zeros((count, weights.shape[1]), np.float32), np.empty_like(weights[0])
    matrix = frozen(rows.indptr, np.int64), frozen(rows.indices, np.int32), frozen(rows.data)
    problem = matrix, frozen(goals, np.float32), frozen(folds, np.int64)
    by_fold = weights.reshape(len(weights), -1, outputs)
    judged, least = rng.permutation(count)[:_JUDGED_ROWS], np.inf
    for number, penalty in enumerate(PENALTIES, 1):
        for _ in range(PASSES):
            _descend(*problem, np.float32(penalty), rng.permutation(count), duals, sums, weights)
        scores = np.empty_like(targets)
        for fold in range(by_fold.shape[1]):
            scores[folds == fold] = rows[folds == fold] @ by_fold[:-1, fold]
            scores[folds == fold] += _BIAS * by_fold[-1, fold]
        loss, factor = _calibrated(scores[judged], targets[judged])
        if loss >= least:
            break
        least, best = loss, Fitted(by_fold.mean(axis=1) * factor, scores * factor)
        on_progress(number / len(PENALTIES))
    best.weights[-1] *= _BIAS
    return best


def class_shares(scores: np.ndarray) -> np.ndarray:
    """Turn each row's log odds into probabilities."""
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    return odds / odds.sum(axis=1, keepdims=True)


def _calibrated(scores: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Return the least loss that a factor on the scores gives, and that factor."""
    if targets.shape[1] > 1:
        return min(
            (float(-(targets * np.log(class_shares(factor * scores) + 1e-4)).sum()), factor)
            for factor in SHARPNESS
        )
    slope = float(np.clip((scores * targets).sum() / ((scores**2).sum() + 1e-9), SHARPNESS[0], 3))
    return float(((slope * scores - targets) ** 2).sum()), slope


@kernel
def _descend(
    matrix: tuple[np.ndarray, np.ndarray, np.ndarray],
    goals: np.ndarray,
    folds: np.ndarray,
    penalty: float,
    order: np.ndarray,
    duals: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Make one pass of dual coordinate descent, on the squared error or the squared hinge loss.

    The columns of `weights`, `duals` and `sums` are each fold's outputs, side by side.
    """
    starts, terms, values = matrix
    outputs, intercepts = goals.shape[1], weights[-1]
    for row in order:
        curvature = penalty + _BIAS * _BIAS
        for column in range(len(sums)):
            sums[column] = _BIAS * intercepts[column]
        for place in range(starts[row], starts[row + 1]):
            own, value = weights[terms[place]], values[place]
            curvature += value * value
            for column in range(len(sums)):
                sums[column] += value * own[column]
        for fold in range(len(sums) // outputs):
            for output in range(outputs):
                column, goal = fold * outputs + output, goals[row, output]
                old = duals[row, column]
                new = old + (goal - sums[column] - penalty * old) / curvature
                # A row that is beyond its margin pulls on nothing.
                if fold == folds[row] or (outputs > 1 and abs(goal) == 1 and new * goal < 0):
                    new = np.float32(0)
                duals[row, column], sums[column] = new, new - old
                intercepts[column] += _BIAS * (new - old)
        for place in range(starts[row], starts[row + 1]):
            own, value = weights[terms[place]], values[place]
            for column in range(len(sums)):
                own[column] += value * sums[column]
