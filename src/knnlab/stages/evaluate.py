"""Stage 5: score the predictions of the test and validation rows."""

import hashlib
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from knnlab.config.identity import digest
from knnlab.config.schema import Config
from knnlab.evaluation.calibration import applied
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import Evaluation, ResultInfo
from knnlab.evaluation.summaries import class_metrics, curves, number_metrics
from knnlab.evaluation.trained import Trained
from knnlab.features.dataset import Dataset
from knnlab.report.class_counts import confusion_table
from knnlab.splitting.splits import Split, row_order


def evaluate(data: Dataset, split: Split, trained: Trained, config: Config) -> Evaluation:
    """Return every metric, the objective's interval, and what else is reported of a result."""
    objective, test = config.objective, trained.test.labelled(data)
    validation = trained.validation.labelled(data)
    scores = _scores(test, objective)
    order = row_order(data, config.split)
    order = None if order is None else order[split.test]
    low, high = test.interval(objective, order)
    training = data.targets[split.train]
    metrics = {
        **scores,
        **{f"val_{name}": score for name, score in _scores(validation, objective).items()},
        f"{objective}_low": low,
        f"{objective}_high": high,
        **(
            number_metrics(test, validation, trained.test, training, order)
            if data.is_numeric
            else class_metrics(test, training)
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
    info = ResultInfo(
        source=data.source,
        rows_hash=digest([data.source.sha256, data.source.layout.target, kept, *numbers])[:16],
        split_hash=split.hash + (test_file.sha256[:16] if test_file else ""),
        objective=objective,
        positive_class=None if test.positive < 0 else data.classes[test.positive],
        learned_weights=trained.fit.learned_weights,
        giveaways=split.giveaways,
        confusion={} if data.is_numeric else _confusion(data, test),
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


def _confusion(data: Dataset, test: LabelledPredictions) -> dict[str, Any]:
    true, predicted = (
        pd.Series(pd.Categorical.from_codes(codes, dtype=data.labels.dtype))
        for codes in (test.true, test.prediction)
    )
    return asdict(confusion_table(true, predicted))
