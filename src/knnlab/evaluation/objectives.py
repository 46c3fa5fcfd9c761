"""The table of objectives. The schema reads it, so it does not import scikit-learn.

An objective gives each row a contribution: their mean is the score, and their spread its sampling
error. Where the score is no plain mean over rows, they are its linear approximation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal

import numpy as np

from knnlab.errors import suggest
from knnlab.evaluation.answers import Answers
from knnlab.evaluation.own_objective import BLOCKS, OwnObjective
from knnlab.neighbors.scoring import class_sizes, regression_row_scores, row_scores

Task = Literal["classification", "regression"]
USUAL = {"classification": "accuracy", "regression": "rmse"}  # each task's default objective
_EPSILON = np.finfo(np.float64).eps  # scikit-learn's least probability, for a log loss of 36


@dataclass(frozen=True)
class Objective:
    """A way to score predictions. `worst` and `best` give its direction and its range."""

    contributions: Callable[[Answers], np.ndarray]
    worst: float = 0.0
    best: float = 1.0
    task: Task | None = "classification"  # None serves both
    two_classes: bool = False
    reads: Literal["prediction", "top", "share", "probability", "all"] = "prediction"
    per_class: bool = False  # every class weighs the same, whatever its size
    terms: tuple[str, ...] = ()  # settings that must agree before two runs' scores compare
    unit: Callable[[Answers], float] = lambda _: 1.0  # multiplies `worst` and `best`
    blocks: int = 0  # if any, its error is known only for this many blocks of rows
    exact: Callable[[Answers], float] | None = None  # in place of the contributions' mean
    refuses: Callable[[np.ndarray], str | None] = lambda _: None  # says why labels do not suit it
    constant: Callable[[np.ndarray], float] | None = None  # the one number that fits labels best

    @property
    def direction(self) -> int:
        """1 or -1: the factor that makes the better score the higher one."""
        return 1 if self.best > self.worst else -1

    @property
    def needs_probabilities(self) -> bool:
        return self.reads not in ("prediction", "top")

    def score(self, rows: Answers) -> float:
        return float(self.exact(rows) if self.exact else self.contributions(rows).mean())


def _mean_over_classes(scoring: str, rows: Answers) -> float:
    actual, predicted, both = rows.counts
    sizes = class_sizes(scoring, actual, predicted)
    # Sorted, so that not even the last digit depends on how the classes are named.
    return float(np.sort(both[sizes > 0] / sizes[sizes > 0]).mean())


_balanced_accuracy = partial(_mean_over_classes, "balanced_accuracy")
_f1_macro = partial(_mean_over_classes, "f1_macro")


def _balanced_accuracy_rows(rows: Answers) -> np.ndarray:
    actual, _, both = rows.counts
    change = (rows.right - both[rows.true] / actual[rows.true]) / actual[rows.true]
    return _balanced_accuracy(rows) + change * len(change) / np.count_nonzero(actual)


def _f1_macro_rows(rows: Answers) -> np.ndarray:
    actual, predicted, both = rows.counts
    mentions = np.maximum(actual + predicted, 1)
    cost = 2 * both / mentions**2
    change = 2 * rows.right / mentions[rows.true] - cost[rows.true] - cost[rows.prediction]
    return _f1_macro(rows) + change * len(change) / np.count_nonzero(actual + predicted)


def _mcc_terms(rows: Answers) -> tuple[float, float, float]:
    """The covariance of truth and prediction, and their two variances."""
    actual, predicted, both = rows.counts
    size = len(rows.true)  # in whole numbers, which no order of the classes can round differently
    terms = both.sum() * size - actual @ predicted, size**2 - actual @ actual
    return terms[0] / size**2, terms[1] / size**2, (size**2 - predicted @ predicted) / size**2


def _mcc(rows: Answers) -> float:
    shared, of_truth, of_predictions = _mcc_terms(rows)
    return shared / np.sqrt(of_truth * of_predictions) if of_truth * of_predictions else 0.0


def _mcc_rows(rows: Answers) -> np.ndarray:
    _, of_truth, of_predictions = _mcc_terms(rows)
    if not of_truth * of_predictions:
        return np.zeros(len(rows.true))
    actual, predicted, _ = (count / len(rows.true) for count in rows.counts)
    score, shared = _mcc(rows), rows.right - predicted[rows.true] - actual[rows.prediction]
    change = shared / np.sqrt(of_truth * of_predictions) + score * (
        actual[rows.true] / of_truth + predicted[rows.prediction] / of_predictions
    )
    return score + change - change.mean()


def _roc_auc_rows(rows: Answers) -> np.ndarray:
    """The positive class against the rest, or the mean of that over all classes that occur."""
    if rows.positive >= 0:
        return _one_against_rest(rows.share, rows.is_positive)
    assert rows.probabilities
    codes = np.flatnonzero(rows.counts[0])
    total = np.zeros(len(rows.true))
    for code, column in zip(codes, rows.probabilities.columns(codes), strict=True):
        total += _one_against_rest(column, rows.true == code)
    return total / len(codes)


def _one_against_rest(values: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """DeLong's method: the share of the other side that each row is rightly ranked against."""
    sides = values[is_own], values[~is_own]
    above = _share_below(sides[1], sides[0])
    below = 1 - _share_below(sides[0], sides[1])
    score, change = above.mean(), np.empty(len(values))
    change[is_own], change[~is_own] = (above - score) / len(above), (below - score) / len(below)
    return score + len(values) * change


def _share_below(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The share of `values` that lie below each of the `marks`. An equal one counts half."""
    values = np.sort(values)
    return (values.searchsorted(marks) + values.searchsorted(marks, "right")) / (2 * len(values))


def _average_precision_rows(rows: Answers) -> np.ndarray:
    rank, positives, negatives = rows.by_share
    flagged = (positives + negatives).cumsum()
    precision = positives.cumsum() / flagged
    score = positives @ precision / positives.sum()
    # A row also moves the precision of every positive row from its own rank down.
    gain, loss = (
        (part * positives / flagged)[::-1].cumsum()[::-1] for part in (1 - precision, precision)
    )
    change = np.where(rows.is_positive, (precision - score + gain)[rank], -loss[rank])
    return score + change * len(rank) / positives.sum()


def _log_loss_rows(rows: Answers) -> np.ndarray:
    return -np.log(np.clip(rows.given, _EPSILON, 1 - _EPSILON))


def _brier_rows(rows: Answers) -> np.ndarray:
    """The squared errors of all classes' probabilities; halved for two, as scikit-learn does."""
    assert rows.probabilities
    others = np.maximum(rows.probabilities.squares() - rows.given**2, 0)
    return ((1 - rows.given) ** 2 + others) / (2 if rows.positive >= 0 else 1)


def _cost_rows(rows: Answers) -> np.ndarray:
    return np.array(rows.costs, np.float64) @ rows.errors


def _errors(scoring: str) -> Callable[[Answers], np.ndarray]:
    return lambda rows: -regression_row_scores(rows.true, rows.prediction, f"neg_{scoring}_error")


def _r2_rows(rows: Answers) -> np.ndarray:
    scores = regression_row_scores(rows.true, rows.prediction, "r2")
    if not np.ptp(rows.true):
        return scores
    # The labels' variance is an estimate too.
    return scores + (1 - scores.mean()) * (
        (rows.true - rows.true.mean()) ** 2 / rows.true.var() - 1
    )


def _mape_rows(rows: Answers) -> np.ndarray:
    return np.abs(rows.prediction - rows.true) / np.abs(rows.true)


def _has_zeros(labels: np.ndarray) -> str | None:
    zeros = np.count_nonzero(np.abs(labels) < _EPSILON)
    if not zeros:
        return None
    return f"divides by the label, which is 0 in {zeros:,} of the rows; mae does not"


def _least_relative_error(labels: np.ndarray) -> float:
    """The median of the labels, each weighed by the inverse of its size. Zeros are left out."""
    labels = labels[np.abs(labels) >= _EPSILON]
    if not len(labels):
        return 0.0
    return float(np.quantile(labels, 0.5, weights=1 / np.abs(labels), method="inverted_cdf"))


_of_numbers = partial(Objective, task="regression")
_of_two = partial(Objective, two_classes=True)
OBJECTIVES: dict[str, Objective] = {
    "accuracy": Objective(lambda rows: rows.right.astype(np.float64)),
    "balanced_accuracy": Objective(
        _balanced_accuracy_rows, per_class=True, exact=_balanced_accuracy
    ),
    "f1_macro": Objective(_f1_macro_rows, per_class=True, exact=_f1_macro),
    "map_at_3": Objective(lambda rows: row_scores(rows.true, rows.top, "map_at_3"), reads="top"),
    "mcc": Objective(_mcc_rows, worst=-1, per_class=True, exact=_mcc),
    "roc_auc": Objective(_roc_auc_rows, reads="share", per_class=True),
    "average_precision": _of_two(
        _average_precision_rows, reads="share", per_class=True, terms=("positive",)
    ),
    "log_loss": Objective(_log_loss_rows, inf, 0, reads="probability"),
    "brier": Objective(_brier_rows, inf, 0, reads="probability"),
    "cost": _of_two(_cost_rows, 1, 0, terms=("positive", "costs"), unit=lambda r: max(r.costs)),
    "rmse": _of_numbers(_errors("root_mean_squared"), inf, 0, constant=np.mean),
    "mae": _of_numbers(_errors("mean_absolute"), inf, 0, constant=np.median),
    "r2": _of_numbers(_r2_rows, -inf, 1, constant=np.mean),
    "mape": _of_numbers(_mape_rows, inf, 0, refuses=_has_zeros, constant=_least_relative_error),
}


def is_own(name: str) -> bool:
    """Whether the name has the form of a project's own objective, `module.function`."""
    return "." in name and all(part.isidentifier() for part in name.split("."))


def known_objective(name: str) -> str:
    if name not in OBJECTIVES and not is_own(name):
        raise ValueError(
            f"{name!r} is unknown. {suggest(name, OBJECTIVES)} Your own is written module.function"
        )
    return name


def objective_named(name: str) -> Objective:
    """Return a built-in objective, or one that calls the project's own function."""
    if not is_own(name):
        return OBJECTIVES[name]
    own = OwnObjective(name)
    return Objective(own.jackknife, -inf, inf, None, reads="all", blocks=BLOCKS, exact=own.score)


def shown_scores(task: str, objective: str) -> list[str]:
    """The scores to print: the task's usual ones, then the objective."""
    usual = ["rmse", "mae", "r2"] if task == "regression" else ["accuracy"]
    return list(dict.fromkeys([*usual, objective]))


def direction(name: str) -> int:
    return objective_named(name).direction


def fits(name: str, task: str) -> bool:
    return is_own(name) or OBJECTIVES[name].task == task
