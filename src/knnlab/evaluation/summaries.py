"""The parts of a result besides its objectives: baselines, counts, and the points of its plots."""

from dataclasses import replace
from typing import Any

import numpy as np

from knnlab.evaluation.metrics import LabelledPredictions

_CURVE_POINTS, _SCATTER_POINTS = 200, 1_000


def class_metrics(test: LabelledPredictions, training: np.ndarray) -> dict[str, float]:
    metrics = {"baseline_accuracy": float((test.true == np.bincount(training).argmax()).mean())}
    if test.positive >= 0:
        missed, false_alarms = (int(errors.sum()) for errors in test.errors)
        metrics |= {"false_negatives": missed, "false_positives": false_alarms}
    return metrics


def number_metrics(
    test: LabelledPredictions,
    validation: LabelledPredictions,
    made: Any,
    training: np.ndarray,
    order: np.ndarray | None,
) -> dict[str, float]:
    """Return each score's interval and baseline, and how well the prediction intervals fit."""
    mean = replace(test, top=np.full_like(test.top, training.mean()))
    metrics = {f"baseline_{name}": score for name, score in mean.scores().items()}
    for name in test.scores():
        metrics[f"{name}_low"], metrics[f"{name}_high"] = test.interval(name, order, validation)
    return metrics | {
        "coverage": float(((made.low <= test.true) & (test.true <= made.high)).mean()),
        "interval_width": float((made.high - made.low).mean()),
    }


def curves(test: LabelledPredictions) -> dict[str, tuple[list[float], list[float]]]:
    """The x and y of each plot that the test rows allow."""
    if test.is_numeric:
        points = {"predicted": _thinned(_SCATTER_POINTS, test.true, test.prediction)}
    elif test.why_not("roc_auc"):
        points = {}
    else:
        _, positives, negatives = test.by_share
        found, false = positives.cumsum(), negatives.cumsum()
        recall, alarms = np.append(0, found / found[-1]), np.append(0, false / false[-1])
        points = {
            "roc": _thinned(_CURVE_POINTS, alarms, recall),
            "precision_recall": _thinned(_CURVE_POINTS, recall[1:], found / (found + false)),
            "calibration": reliability(test.probability, test.is_positive, 10)[:2],
        }
    return {name: (x.tolist(), y.tolist()) for name, (x, y) in points.items()}


def reliability(probability: np.ndarray, is_positive: np.ndarray, bins: int) -> tuple[Any, ...]:
    """The mean probability, positive rate and size of bins of about equally many rows."""
    edges = np.quantile(probability, np.arange(1, bins) / bins)
    place = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
    sizes = np.bincount(place)
    return np.bincount(place, probability) / sizes, np.bincount(place, is_positive) / sizes, sizes


def _thinned(most: int, *arrays: np.ndarray) -> tuple[Any, ...]:
    kept = np.unique(np.linspace(0, len(arrays[0]) - 1, most).round().astype(int))
    return tuple(array[kept] for array in arrays)
