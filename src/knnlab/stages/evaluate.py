"""Stage 5: score the predictions of the test and validation rows."""

import hashlib
from contextlib import suppress
from typing import Any

import numpy as np

from knnlab.config.identity import digest
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.baseline import Baseline
from knnlab.evaluation.calibration import applied
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import OBJECTIVES, direction
from knnlab.evaluation.result import Evaluation, ResultInfo, Trained
from knnlab.features.dataset import Dataset
from knnlab.report.class_counts import confusion_table
from knnlab.splitting.splits import Split, row_order

_CURVE_POINTS, _SCATTER_POINTS = 200, 1_000


def evaluate(data: Dataset, split: Split, trained: Trained, config: Config) -> Evaluation:
    """Return every metric, the objective's interval, and what else is reported of a result."""
    objective, test = config.objective, trained.test.labelled(data)
    validation = trained.validation.labelled(data)
    scores = _scores(test, objective)
    order = row_order(data, config.split)
    order = None if order is None else order[split.test]
    low, high = test.interval(objective, order)
    metrics = {
        **scores,
        **{f"val_{name}": score for name, score in _scores(validation, objective).items()},
        f"{objective}_low": low,
        f"{objective}_high": high,
        **_baselines(Baseline(data.targets[split.train], test), scores, objective),
        **(
            number_metrics(test, validation, trained.test, order)
            if data.is_numeric
            else error_counts(test)
        ),
        "n_train": len(split.train),
        "n_validation": len(trained.validation.positions),
        "n_test": len(split.test),
        "rows_kept": trained.fit.rows_kept,
    }
    if data.source.test_file and data.groups is not None:
        is_new = ~np.isin(data.groups[split.test], data.groups[split.train])
        metrics["n_test_in_both"] = int(np.count_nonzero(~is_new))
        if is_new.any() and not test.take(is_new).why_not(objective):
            metrics[f"{objective}_new_rows"] = test.take(is_new).score(objective)
    for ending, sides in trained.variants.items():
        for side, predictions in sides.items():
            prefix, rows = "val_" if side == "validation" else "", predictions.labelled(data)
            if not rows.why_not(objective):
                metrics[f"{prefix}{objective}{ending}"] = rows.score(objective)
    test_file = data.source.test_file
    kept = hashlib.sha256(data.labels.index[: data.source.rows].to_numpy(np.int64)).hexdigest()
    numbers = ["as numbers"] if data.is_numeric else []
    table = None if data.is_numeric else confusion_table(test.true, test.prediction, data.classes)
    info = ResultInfo(
        source=data.source,
        rows_hash=digest([data.source.sha256, data.source.layout.target, kept, *numbers])[:16],
        split_hash=split.hash + (test_file.sha256[:16] if test_file else ""),
        objective=objective,
        positive_class=None if test.positive < 0 else data.classes[test.positive],
        learned_weights=trained.fit.learned_weights,
        giveaways=split.giveaways,
        confusion=vars(table) if table else {},
        curves=curves(test),
        threshold=getattr(trained.calibration, "threshold", None),
        importances=_importances(data, trained, objective),
        space=_space(data, trained),
    )
    return Evaluation(metrics, info, data, trained)


def _scores(rows: LabelledPredictions, objective: str) -> dict[str, float]:
    """Return all scores by name.

    A project's own objective is there as `module.function` and, unless a built-in score has that
    name, also as `function`.
    """
    score = rows.score(objective)
    return {objective.rpartition(".")[2]: score, objective: score} | rows.scores()


def _importances(data: Dataset, trained: Trained, objective: str) -> dict[str, float]:
    """How much worse the objective gets when each column is shuffled, the most first."""
    found = trained.inspection
    if not found or found.shuffled is None:
        return {}
    rows = applied(trained.calibration, found.shuffled, data.classes).labelled(data)
    copies = [*map(rows.take, np.arange(len(rows.true)).reshape(len(found.columns) + 1, -1))]
    if copies[0].why_not(objective):
        return {}
    whole, *shuffled = (direction(objective) * copy.score(objective) for copy in copies)
    losses = {name: whole - score for name, score in zip(found.columns, shuffled, strict=True)}
    return dict(sorted(losses.items(), key=lambda item: -item[1]))


def _space(data: Dataset, trained: Trained) -> tuple[list[Any], ...] | None:
    """The x, y and label of some test rows in the model's learned space, if it has one."""
    found = trained.inspection
    if not found or not len(found.placed):
        return None
    return *found.points.T.round(3).tolist(), data.labels.iloc[found.placed].tolist()


def _baselines(baseline: Baseline, scores: dict[str, float], objective: str) -> dict[str, float]:
    """The test score of the best constant answer, for each objective that is among `scores`."""
    metrics = {}
    for name in scores:
        if name in OBJECTIVES or name == objective:
            with suppress(UserError):  # a project's own objective may have no score for a constant
                metrics[f"baseline_{name}"] = baseline.answers(name).score(name)
    return metrics


def error_counts(test: LabelledPredictions) -> dict[str, int]:
    """Count the rows of classes that the model never saw, if any, and two classes' errors."""
    unseen = int(np.count_nonzero(test.given == 0))
    counts = {"n_test_unseen_class": unseen} if unseen else {}
    if test.positive < 0:
        return counts
    missed, false_alarms = (int(errors.sum()) for errors in test.errors)
    return counts | {"false_negatives": missed, "false_positives": false_alarms}


def number_metrics(
    test: LabelledPredictions, validation: LabelledPredictions, made: Any, order: np.ndarray | None
) -> dict[str, float]:
    """Return each score's interval, and how well the prediction intervals fit."""
    metrics = {}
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
    elif test.why_not("average_precision"):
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
