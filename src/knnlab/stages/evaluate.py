"""Stage 5: score the test and validation rows, and write the result's folder."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from knnlab.config.identity import digest
from knnlab.config.schema import Objective
from knnlab.evaluation import result as files
from knnlab.evaluation.metrics import TOP, LabelledPredictions, two_class_scores
from knnlab.evaluation.result import Result, ResultInfo
from knnlab.evaluation.splits import Split
from knnlab.evaluation.uncertainty import interval
from knnlab.features.dataset import Dataset
from knnlab.report.confusion_table import ConfusionTable, confusion_table
from knnlab.stages.train import Predictions


@dataclass(frozen=True)
class Outcome:
    """What a fitted model made of the rows that it had not seen."""

    validation: Predictions
    test: Predictions
    rows_kept: int
    learned_weights: dict[str, float] | None


def evaluate(
    data: Dataset, split: Split, outcome: Outcome, objective: Objective, key: str, folder: Path
) -> Result:
    test = LabelledPredictions(data.codes[split.test], outcome.test.codes)
    validation = LabelledPredictions(
        data.codes[outcome.validation.positions], outcome.validation.codes
    )
    sizes = np.bincount(data.codes[split.train])
    positive = _positive_class(sizes)
    low, high = interval(test.contributions(objective), _groups(data, split.test))
    metrics = {
        **_scores(test, outcome.test, positive),
        **{f"val_{n}": s for n, s in _scores(validation, outcome.validation, positive).items()},
        f"{objective}_low": low,
        f"{objective}_high": high,
        "baseline_accuracy": float((test.true == sizes.argmax()).mean()),
        "n_train": len(split.train),
        "n_validation": len(validation.true),
        "n_test": len(split.test),
        "rows_kept": outcome.rows_kept,
    }
    true, predicted = (
        pd.Series(pd.Categorical.from_codes(codes, dtype=data.labels.dtype))
        for codes in (test.true, test.top[:, 0])
    )
    kept = hashlib.sha256(data.labels.index.to_numpy(np.int64)).hexdigest()
    facts = ResultInfo(
        fingerprint=key,
        source=data.source,
        rows_hash=digest([data.source.sha256, data.source.layout.target, kept])[:16],
        split_hash=split.hash,
        objective=objective,
        positive_class=None if positive is None else data.classes[positive],
        learned_weights=outcome.learned_weights,
        confusion=asdict(confusion_table(true, predicted)),
    )
    folder.mkdir(parents=True, exist_ok=True)
    _write_predictions(data, split.test, test, folder / files.PREDICTIONS_FILE)
    _write_validation(data, outcome.validation.positions, validation, folder)
    test.per_class(data.classes).to_json(
        folder / files.PER_CLASS_FILE, orient="split", index=False, double_precision=15
    )
    (folder / files.FACTS_FILE).write_text(facts.model_dump_json(), encoding="utf-8")
    (folder / files.METRICS_FILE).write_text(json.dumps(metrics, indent=2) + "\n")
    return Result(folder, metrics, facts)


def plot_result(facts: ResultInfo, title: str, folder: Path) -> None:
    from knnlab.report.confusion import draw_confusion
    from knnlab.report.curves import plot_weights

    folder.mkdir(parents=True, exist_ok=True)
    draw_confusion(ConfusionTable(**facts.confusion), folder / "confusion.png", title=title)
    if facts.learned_weights:
        plot_weights(facts.learned_weights, folder / "weights.png", title=title)


def _positive_class(sizes: np.ndarray) -> int | None:
    """The rarer of two training classes; of two equal ones, the later in sorted order."""
    present = np.flatnonzero(sizes)[::-1]
    return int(present[sizes[present].argmin()]) if len(present) == 2 else None


def _scores(
    answers: LabelledPredictions, predictions: Predictions, positive: int | None
) -> dict[str, float]:
    if positive is None:
        return answers.scores()
    share = (predictions.shares * (predictions.codes == positive)).sum(axis=1)
    return answers.scores() | two_class_scores(answers.true == positive, share)


def _groups(data: Dataset, positions: np.ndarray) -> np.ndarray | None:
    return None if data.groups is None else data.groups[positions]


def _write_predictions(
    data: Dataset, positions: np.ndarray, test: LabelledPredictions, path: Path
) -> None:
    names = pa.array(data.classes, pa.string())
    codes = {"label": test.true} | {f"top_{r + 1}": test.top[:, r] for r in range(TOP)}
    labels = {
        name: pa.DictionaryArray.from_arrays(column, names, mask=column < 0)
        for name, column in codes.items()
    }
    table = pa.table({"row": data.labels.index.to_numpy()[positions]} | labels)
    # Without Arrow's schema, the dictionaries read back as plain text.
    pq.write_table(
        table,
        path,
        use_dictionary=list(labels),
        dictionary_pagesize_limit=2**26,
        write_statistics=["row"],
        store_schema=False,
    )


def _write_validation(
    data: Dataset, positions: np.ndarray, answers: LabelledPredictions, folder: Path
) -> None:
    """What a paired comparison of two runs needs."""
    groups = _groups(data, positions)
    narrow = np.min_scalar_type(-len(data.classes))
    np.savez(
        folder / files.VALIDATION_FILE,
        true=answers.true.astype(narrow),
        top=answers.top.astype(narrow),
        units=(positions if groups is None else groups).astype(np.int32),
    )
