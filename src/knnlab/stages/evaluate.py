"""Stage 5: score the predictions of the test and validation rows."""

import hashlib
from dataclasses import asdict

import numpy as np
import pandas as pd

from knnlab.config.identity import digest
from knnlab.config.schema import Config
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.predictions import Predictions, Trained
from knnlab.evaluation.result import WITHOUT, Evaluation, ResultInfo
from knnlab.evaluation.splits import Split, row_order
from knnlab.features.dataset import Dataset
from knnlab.report.confusion_table import confusion_table


def evaluate(data: Dataset, split: Split, trained: Trained, config: Config) -> Evaluation:
    """Return every metric, the objective's interval, and what else is reported of a result."""
    objective, test = config.objective, trained.test.labelled(data)
    sizes = np.bincount(data.codes[split.train])
    validation = trained.validation.labelled(data)
    scores = _scores(test, objective)
    order = row_order(data, config.split)
    low, high = test.interval(objective, None if order is None else order[split.test])
    metrics = {
        **scores,
        **{f"val_{name}": score for name, score in _scores(validation, objective).items()},
        f"{objective}_low": low,
        f"{objective}_high": high,
        "baseline_accuracy": float((test.true == sizes.argmax()).mean()),
        "n_train": len(split.train),
        "n_validation": len(trained.validation.positions),
        "n_test": len(split.test),
        "rows_kept": trained.fit.rows_kept,
    }
    if data.source.test_file and data.groups is not None:
        is_new = ~np.isin(data.groups[split.test], data.groups[split.train])
        metrics["n_test_in_both"] = int(np.count_nonzero(~is_new))
        if is_new.any():
            new = Predictions(*(values[is_new] for values in vars(trained.test).values()))
            metrics[f"{objective}_new_rows"] = new.labelled(data).score(objective)
    if other := trained.without:
        for prefix, predictions in (("", other.test), ("val_", other.validation)):
            metrics[f"{prefix}{objective}{WITHOUT}"] = predictions.labelled(data).score(objective)
    true, predicted = (
        pd.Series(pd.Categorical.from_codes(codes, dtype=data.labels.dtype))
        for codes in (test.true, test.top[:, 0])
    )
    test_file = data.source.test_file
    kept = hashlib.sha256(data.labels.index[: data.source.rows].to_numpy(np.int64)).hexdigest()
    info = ResultInfo(
        source=data.source,
        rows_hash=digest([data.source.sha256, data.source.layout.target, kept])[:16],
        split_hash=split.hash + (test_file.sha256[:16] if test_file else ""),
        objective=objective,
        positive_class=None if test.positive < 0 else data.classes[test.positive],
        learned_weights=trained.fit.learned_weights,
        giveaways=split.giveaways,
        confusion=asdict(confusion_table(true, predicted)),
    )
    return Evaluation(metrics, info, data, trained)


def _scores(rows: LabelledPredictions, objective: str) -> dict[str, float]:
    """A project's own objective is there as `module.function` and, if free, as `function`."""
    score = rows.score(objective)
    return {objective.rpartition(".")[2]: score, objective: score} | rows.scores()
