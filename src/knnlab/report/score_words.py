"""Says in plain words how well a run does: its objective beside the baseline, then in counts."""

from collections.abc import Mapping

import numpy as np

from knnlab.comparison.leaderboards import Entry, costs_of
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.evaluation.result import ResultInfo, interval_ends, shown
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.inference.wording import percent, quote
from knnlab.report.class_counts import ConfusionTable

_MEANINGS = {
    "accuracy": "the share of rows predicted right",
    "balanced_accuracy": "the share of rows predicted right, with every class counting alike",
    "f1_macro": "the balance of precision and recall, averaged over the classes",
    "map_at_3": "1 for a right first guess, 1/2 for a second and 1/3 for a third, on average",
    "mcc": "the correlation between the predicted and the true classes",
    "roc_auc": "how often a row of a class is ranked above a row that is not of it",
    "average_precision": "the share of flagged rows that are positive, averaged over thresholds",
    "log_loss": "a penalty for giving the true class a low probability",
    "brier": "the mean squared error of the probabilities",
    "cost": "the cost of the errors, per row",
    "rmse": "the typical error, in the label's unit, with large errors counting more",
    "mae": "the average error, in the label's unit",
    "mape": "the average error, as a share of the label",
    "r2": "the share of the label's variance that the model explains",
}


def measure(objective: str) -> str:
    return objective.replace("_", " ") if objective in _MEANINGS else objective


def score_sentences(best: Entry, objective: str, figures: Mapping[str, float]) -> str:
    """Give the test score, its baseline and its interval, as far as `figures` has those."""
    test, rows = best.score(objective).mean, best.runs[0].metrics["n_test"]
    better = "higher" if direction(objective) > 0 else "lower"
    meaning = _MEANINGS.get(objective, "this project's own score")
    sentences = [
        f"On {rows:,.0f} test rows that it had not seen, it scores {shown(test)} in "
        f"{measure(objective)} ({meaning}; {better} is better)."
    ]
    if len(best.runs) > 1:
        scores = [run.metrics[objective] for run in best.runs]
        sentences.append(
            f"That is the mean of {len(scores)} splits, which gave {shown(min(scores))} to "
            f"{shown(max(scores))}."
        )
    if f"{objective}_low" in figures:
        low, high = interval_ends((figures[f"{objective}_low"], figures[f"{objective}_high"]), test)
        kind = f"{LEVEL:.0%} interval, averaged" if len(best.runs) > 1 else f"{LEVEL:.0%} interval"
        sentences.append(f"On more rows like these, expect between {low} and {high} ({kind}).")
    else:
        sentences.append("There is no interval, because the run was made for another objective.")
    if (baseline := figures.get(f"baseline_{objective}")) is not None:
        sentences.append(_against_baseline(test, baseline, objective))
    return " ".join(sentences)


def _against_baseline(test: float, baseline: float, objective: str) -> str:
    text = f"The baseline, which gives every row the same answer, scores {shown(baseline)}"
    if direction(objective) * (test - baseline) <= 0:
        return f"{text}, so the model is no better on these rows."
    if objective in ("rmse", "mae", "mape"):
        return f"{text}, so the model's error is {percent(1 - test / baseline)} smaller."
    return f"{text}."


def in_counts(
    best: Entry, objective: str, figures: Mapping[str, float], info: ResultInfo | None
) -> str:
    """Say what the score means in test rows. Over several seeds, those of the first split."""
    run, several = best.runs[0], len(best.runs) > 1
    metrics, rows = run.metrics, round(run.metrics["n_test"])
    sentences = ["The counts that follow are from one of the splits."] if several else []
    if "coverage" in metrics:
        sentences.append(
            f"Each prediction comes with a {COVERAGE:.0%} range, which held the true value in "
            f"{round(metrics['coverage'] * rows):,} of the {rows:,} test rows."
        )
        return " ".join(sentences)
    positive = info.positive_class if info else None
    if positive is None or objective == "accuracy":
        text = f"Its answer is right for {round(metrics['accuracy'] * rows):,} of the {rows:,} rows"
        if objective == "accuracy":
            text += f", and the baseline's for {round(metrics['baseline_accuracy'] * rows):,}"
        sentences.append(f"{text}.")
    if info:
        sentences.append(_classes_found(ConfusionTable(**info.confusion), positive))
    if objective == "cost" and not several:
        miss, alarm = costs_of(run.params).split(":")
        text = f"At {miss} for a miss and {alarm} for a false alarm, its errors cost "
        text += _total(metrics["cost"] * rows)
        if "baseline_cost" in figures:
            text += f", and the baseline's {_total(figures['baseline_cost'] * rows)}"
        sentences.append(f"{text}.")
    return " ".join(filter(None, sentences))


def _total(cost: float) -> str:
    return f"{round(cost, 2):,.15g}"


def _classes_found(table: ConfusionTable, positive: str | None) -> str:
    """Count what the model finds of the positive class, or of its best and its weakest."""
    counts = np.array(table.counts)
    sizes, found = counts.sum(axis=1) + table.unpredicted, counts.diagonal()

    def share(place: int) -> str:
        return f"{found[place]:,} of the {sizes[place]:,} {quote(table.labels[place])} rows"

    if positive in table.labels:
        place = table.labels.index(positive)
        alarms, others = counts[:, place].sum() - found[place], sizes.sum() - sizes[place]
        return f"It finds {share(place)}, and wrongly flags {alarms:,} of the other {others:,}."
    ranked = sorted(np.flatnonzero(sizes).tolist(), key=lambda place: found[place] / sizes[place])
    if table.pooled_classes or len(ranked) < 2 or (found == sizes).all():
        return ""
    return f"At best it finds {share(ranked[-1])}, and at worst {share(ranked[0])}."
