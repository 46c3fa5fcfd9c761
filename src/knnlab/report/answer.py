"""The report's opening, in plain words: the recommended model, its score and its rivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from knnlab.comparison.leaderboards import DataLeaderboards, Entry, Leaderboard
from knnlab.comparison.parameters import Settings, describe, distinguishing, model_choices
from knnlab.comparison.recommendation import Rival, flaws
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.evaluation.result import STRICT, WITHOUT, ResultInfo, interval_ends, shown
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.features.dataset import quoted

_MODELS = {
    "knn": "nearest neighbours",
    "nca": "nearest neighbours in a learned space",
    "reranked": "re-ranked nearest neighbours",
    "sklearn_knn": "scikit-learn's nearest neighbours",
    "boosting": "gradient-boosted trees",
    "forest": "a random forest",
    "linear": "a linear model",
    "svm": "a support vector machine",
    "majority": "the commonest class or the mean",
}
_SCORES = {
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
_SPLITS = {
    "head": "the first rows of the file",
    "tail": "the last rows of the file",
    "time": "the latest rows",
    "file": "a separate file",
}
_VERDICTS = {"worse": ", by more than chance explains", "noise": ", which may be chance"}


class Comparison(NamedTuple):
    """A line of the table that sets rivals against the recommended model."""

    who: str
    score: str
    outcome: str


_ABSENT = {
    "model": Comparison("Baselines that learn", "", "None, such as boosting, ran on this split."),
    "tuned": Comparison("The tuned choice", "", "No tuning was run on this data."),
    "champion": Comparison("The champion", "", "No model has been put in use yet."),
}


@dataclass(frozen=True)
class Answer:
    model: str
    settings: str
    sentences: Sequence[str]
    warnings: Sequence[str]
    comparisons: Sequence[Comparison]
    data: str


def answer(
    data: DataLeaderboards,
    board: Leaderboard,
    objective: str,
    rivals: Sequence[Rival],
    info: ResultInfo | None,
    interval: tuple[float, float] | None,
) -> Answer:
    """Describe the leaderboard's first line, with its run's info and interval where known."""
    best = board.entries[0]
    score = best.score(f"val_{objective}").mean
    comparisons = [Comparison("The recommended model", shown(score), "")]
    comparisons += [_comparison(r, _name(r.settings, board), score, objective) for r in rivals]
    present = {rival.role for rival in rivals} - {"model"}
    without_k = {e.settings["model"] for e in board.entries if "model.k" not in e.settings}
    if without_k - {"majority"}:
        present.add("model")
    comparisons += [row for role, row in _ABSENT.items() if role not in present]
    return Answer(
        _model_name(best.settings),
        _name(best.settings, board),
        [_score(best, objective, interval), _in_practice(best, info), _choice(board)],
        _warnings(data, board, objective, rivals, info),
        comparisons,
        _data(data, board, info),
    )


def _model_name(settings: Settings) -> str:
    name = settings["model"]
    if name == "sklearn":
        return settings["model._target_"].rpartition(".")[2]
    return _MODELS.get(name, name)


def _name(settings: Settings, board: Leaderboard) -> str:
    """Write the settings in which a model's lines differ, after a plain kNN's k and scaler."""
    lines = [e.settings for e in board.entries if e.settings["model"] == settings.get("model")]
    usual = ["model.k", "scaler"] if "model.metric" in settings else []
    own = [model_choices(line) for line in (settings, *lines)]
    keys = [key for key in distinguishing(own)[0] if key not in (*usual, "data.columns")]
    return describe(settings, [*usual, *keys])


def _score(best: Entry, objective: str, interval: tuple[float, float] | None) -> str:
    test, rows = best.score(objective).mean, best.runs[0].metrics["n_test"]
    better = "higher" if direction(objective) > 0 else "lower"
    meaning = _SCORES.get(objective, "this project's own score")
    text = f"On {rows:,.0f} test rows that it had not seen, it scores {shown(test)} in "
    text += f"{objective.replace('_', ' ') if objective in _SCORES else objective} "
    text += f"({meaning}; {better} is better)."
    if len(best.runs) > 1:
        scores = [run.metrics[objective] for run in best.runs]
        text += f" That is the mean of {len(scores)} splits, which gave {shown(min(scores))} to "
        text += f"{shown(max(scores))}."
    if interval is None:
        return f"{text} There is no interval, because the run was made for another objective."
    low, high = interval_ends(interval, test)
    kind = f"{LEVEL:.0%} interval, averaged" if len(best.runs) > 1 else f"{LEVEL:.0%} interval"
    return f"{text} On more rows like these, expect between {low} and {high} ({kind})."


def _in_practice(best: Entry, info: ResultInfo | None) -> str:
    metrics = best.runs[0].metrics
    lead = "In the first split, it" if len(best.runs) > 1 else "It"
    if "coverage" in metrics:
        return (
            f"{lead} is off by {shown(metrics['mae'])} on average; the best constant is "
            f"off by {shown(metrics['baseline_mae'])}. Each prediction comes with a {COVERAGE:.0%} "
            f"range, which held the true value for {metrics['coverage']:.0%} of the test rows."
        )
    text = (
        f"{lead} gets {metrics['accuracy']:.1%} of the test rows right; always naming the "
        f"commonest class gets {metrics['baseline_accuracy']:.1%}."
    )
    if info and info.positive_class is not None and "false_negatives" in metrics:
        text += (
            f" The model missed “{info.positive_class}” in "
            f"{metrics['false_negatives']:,.0f} and wrongly predicted it in "
            f"{metrics['false_positives']:,.0f}."
        )
    return text


def _choice(board: Leaderboard) -> str:
    if len(board.entries) == 1:
        return "It is the only setting that was run on this split."
    close = sum(entry.verdict.word in ("same", "noise") for entry in board.entries)
    text = f"It had the best validation score of {len(board.entries):,} settings."
    text += " The test rows played no part in the choice."
    if close:
        return f"{text} Its lead over {close:,} of them may be chance."
    if all(entry.verdict.word == "worse" for entry in board.entries[1:]):
        return f"{text} Its lead over every other is more than chance explains."
    return text


def _comparison(rival: Rival, settings: str, best: float, objective: str) -> Comparison:
    model = _model_name(rival.settings) if rival.settings else ""
    if settings:
        model += f" ({settings})"
    has_k = "model.k" in rival.settings
    who = {
        "constant": "Baseline: the same answer for every row",
        "model": model[:1].upper() + model[1:] if has_k else f"Baseline: {model}",
        "tuned": f"The tuned choice: {model}",
        "champion": f"The champion, now in use: {model}".removesuffix(": "),
    }[rival.role]
    if rival.validation is None:
        return Comparison(who, "", rival.remark)
    behind = direction(objective) * (best - rival.validation)
    difference = shown(abs(behind), like=best)
    if rival.verdict in ("best", "same"):
        outcome = "This is the recommended model." if rival.rank == 1 else "The same predictions."
    elif not float(difference):
        outcome = "The same score."
    elif behind < 0:
        outcome = f"Better by {difference}."
    else:
        outcome = f"Worse by {difference}{_VERDICTS.get(rival.verdict, '')}."
    return Comparison(who, shown(rival.validation), f"{outcome} {rival.remark}".strip())


def _warnings(
    data: DataLeaderboards,
    board: Leaderboard,
    objective: str,
    rivals: Sequence[Rival],
    info: ResultInfo | None,
) -> list[str]:
    best, found = board.entries[0], flaws(data, board)
    if info and not board.split.group:
        subjects = [f.column for f in info.source.findings if f.kind == "group" and not f.is_open]
        found += [f"rows that share a {quoted(name)} can be on both sides" for name in subjects]
    if (strict := best.runs[0].metrics.get(objective + STRICT)) is not None:
        found.append(f"under the stricter split that the audit proposes, it is {shown(strict)}")
    if shared := best.runs[0].metrics.get("n_test_in_both"):
        new = best.runs[0].metrics.get(f"{objective}_new_rows")
        others = "" if new is None else f", and the others score {shown(new)}"
        found.append(f"{shared:,.0f} test rows repeat a record or subject that it learned{others}")
    warnings = [f"The score may be too good for new rows: {flaw}." for flaw in found]
    if data.simulated:
        warnings.append("This data is simulated. Its scores say nothing of the real data.")
    if info and info.giveaways:
        without = best.runs[0].metrics.get(objective + WITHOUT)
        warnings.append(
            f"The label is all but given away by {', '.join(map(repr, info.giveaways))}. If that "
            "is not known when predicting, the score is a leak"
            + ("." if without is None else f": without it, the test score is {shown(without)}.")
        )
    score = best.score(f"val_{objective}").mean
    for rival in rivals:
        if rival.role == "constant" and rival.verdict != "worse":
            warnings.append("No model here clearly beats giving the same answer for every row.")
        ahead = rival.validation is not None and direction(objective) * (rival.validation - score)
        if rival.role == "tuned" and ahead > 1e-9 * abs(score):
            warnings.append("The tuned choice validated better, but has not been run. See below.")
    return warnings


def _data(data: DataLeaderboards, board: Leaderboard, info: ResultInfo | None) -> str:
    run = board.entries[0].runs[0]
    columns = f" from {len(info.source.layout.columns):,} columns" if info else ""
    tested = _SPLITS.get(board.split.name, "drawn at random")
    if board.split.group and board.split.name != "file":
        tested += f", keeping each {board.split.group!r} on one side"
    return (
        f"{data}. The model predicts “{run.params['data.target']}”{columns}. It learned from "
        f"{run.metrics['n_train']:,.0f} rows, and {run.metrics['n_test']:,.0f} were held back "
        f"for the test ({tested}). Validation scores come from {run.metrics['n_validation']:,.0f} "
        "of the training rows, each predicted by a model that had not seen it."
    )
