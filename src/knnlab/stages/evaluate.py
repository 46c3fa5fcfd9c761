"""Stage 5: score the predictions of the test and validation rows."""

import hashlib
from dataclasses import asdict

import numpy as np
import pandas as pd

from knnlab.config.identity import digest
from knnlab.config.schema import Config
from knnlab.evaluation.metrics import two_class_scores
from knnlab.evaluation.predictions import Predictions, Trained
from knnlab.evaluation.result import WITHOUT, Evaluation, ResultInfo
from knnlab.evaluation.splits import Split, row_order
from knnlab.evaluation.uncertainty import interval
from knnlab.features.dataset import Dataset
from knnlab.report.confusion_table import confusion_table


def evaluate(data: Dataset, split: Split, trained: Trained, config: Config) -> Evaluation:
    """Return every metric, the objective's interval, and what else is reported of a result."""
    objective, test = config.objective, trained.test.labelled(data)
    sizes = np.bincount(data.codes[split.train])
    positive = _positive_class(sizes)
    order = row_order(data, config.split)
    low, high = interval(
        test.contributions(objective),
        data.groups_at(split.test),
        test.weights(objective),
        None if order is None else order[split.test],
    )
    metrics = {
        **_scores(data, trained.test, positive),
        **{f"val_{n}": s for n, s in _scores(data, trained.validation, positive).items()},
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
        positive_class=None if positive is None else data.classes[positive],
        learned_weights=trained.fit.learned_weights,
        giveaways=split.giveaways,
        confusion=asdict(confusion_table(true, predicted)),
    )
    return Evaluation(metrics, info, data, trained)


def _positive_class(sizes: np.ndarray) -> int | None:
    """The rarer of two training classes; of two equal ones, the later in sorted order."""
    present = np.flatnonzero(sizes)[::-1]
    return int(present[sizes[present].argmin()]) if len(present) == 2 else None


def _scores(data: Dataset, predictions: Predictions, positive: int | None) -> dict[str, float]:
    labelled = predictions.labelled(data)
    if positive is None:
        return labelled.scores()
    share = (predictions.shares * (predictions.codes == positive)).sum(axis=1)
    return labelled.scores() | two_class_scores(labelled.true == positive, share)
