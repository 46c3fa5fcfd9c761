"""The text that names a run and reports its scores, with the notes that must go with them."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from knnlab.config.logged_config import file_name
from knnlab.config.schema import Config
from knnlab.evaluation.objectives import shown_scores
from knnlab.evaluation.prediction_intervals import COVERAGE, MIN_ROWS
from knnlab.evaluation.result import (
    RANDOM,
    STRICT,
    WITHOUT,
    Result,
    interval_ends,
    is_strict,
    open_question,
    shown,
)
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.features.dataset import GIVEAWAY_WORD, Source, quoted
from knnlab.progress import counted
from knnlab.project import Project
from knnlab.report.run_names import run_name
from knnlab.settings import Columns, SplitConfig

_VAGUE = 10  # an interval is of no use if its upper end is over this many times its lower one
_MAX_NAMES = 20
_MEASURES = {
    "r2": "R²",
    "map_at_3": "MAP@3",
    "f1_macro": "Macro F1",
    "brier": "The Brier score",
} | {name: name.replace("_", " ").upper() for name in ("rmse", "mae", "mape", "mcc", "roc_auc")}


def data_name(project: Project, config: Config, rows: int) -> str:
    simulated = " simulated" if project.is_sample(config.data.path) else ""
    return f"{file_name(config)}, {rows:,}{simulated} rows"


def score_report(project: Project, config: Config, result: Result) -> str:
    metrics, objective = result.metrics, config.objective
    source = result.info.source
    lines = [
        f"{config.experiment} ({run_name(config)}) on {data_name(project, config, source.rows)}",
        f"  test {_with_interval(metrics, objective)}, "
        f"validation {shown(metrics[f'val_{objective}'])}",
        *(_number_lines if config.task == "regression" else _class_lines)(config, result),
    ]
    if giveaways := result.info.giveaways:
        lines.append(
            f"  without {listed(giveaways)}: test {shown(metrics[f'{objective}{WITHOUT}'])}, "
            f"validation {shown(metrics[f'val_{objective}{WITHOUT}'])}"
        )
    if shared := metrics.get("n_test_in_both"):
        what = f"record or {quoted(source.layout.group)}" if source.layout.group else "record"
        new = metrics.get(f"{objective}_new_rows")
        lines.append(
            f"  {shared:,.0f} test rows repeat a {what} of the training file, so are in both"
            + ("" if new is None else f"; the others score {shown(new)}")
        )
    if withheld := list(source.layout.withheld):
        lines.append(f"  Kept from the model, since the split is by groups: {listed(withheld)}")
    used = (*source.layout.read_by_steps, *withheld)
    if left_out := [name for name in source.left_out if name not in used]:
        lines.append(f"  Left out of the features (see data.columns): {listed(left_out)}")
    lines += [f"  Note: {note}" for note in notes(config, result, metrics)]
    return "\n".join(lines)


def _with_interval(metrics: dict[str, float], name: str) -> str:
    score = metrics[name]
    low, high = interval_ends((metrics[f"{name}_low"], metrics[f"{name}_high"]), score)
    return f"{name} {shown(score)} ({LEVEL:.0%} interval {low} to {high})"


def _class_lines(config: Config, result: Result) -> list[str]:
    metrics, info, tested = result.metrics, result.info, int(result.metrics["n_test"])
    wrong = round(metrics["error_rate"] * tested)
    lines = [
        f"  {counted(wrong, 'error')} in {tested:,} test rows: "
        f"accuracy {metrics['accuracy']:.4f}, majority baseline {metrics['baseline_accuracy']:.4f}",
    ]
    name, baseline = config.objective, metrics.get(f"baseline_{config.objective}")
    if name != "accuracy" and baseline is not None:
        lines.append(f"  baseline of the best constant prediction: {name} {shown(baseline)}")
    if info.positive_class is not None:
        errors = int(metrics["false_negatives"]), int(metrics["false_positives"])
        costs = config.decision.pair
        told = decision_lines(info.positive_class, info.threshold, costs, errors, tested)
        lines += [f"  {line}" for line in told]
    return lines


def decision_lines(
    positive: str,
    threshold: float | None,
    costs: tuple[float, float] | None,
    errors: Sequence[int],
    rows: int,
) -> list[str]:
    """Describe two classes' errors. In `costs` and `errors`, false negatives come first.

    >>> decision_lines("bad", None, None, (1, 2), 10)
    ["'bad' was missed in 1 row (false negatives) and wrongly predicted in 2 (false positives)"]
    """
    lines = [
        f"{positive!r} was missed in {counted(errors[0], 'row')} (false negatives) "
        f"and wrongly predicted in {errors[1]:,} (false positives)"
    ]
    if threshold is not None:
        lines.append(f"{positive!r} is predicted from a probability of {threshold:.3g} up")
    if costs:
        total = costs[0] * errors[0] + costs[1] * errors[1]
        lines.append(
            f"at {costs[0]:g} for a false negative and {costs[1]:g} for a false positive, the "
            f"errors cost {total:,.10g}, or {shown(total / rows)} per row"
        )
    return lines


def _number_lines(config: Config, result: Result) -> list[str]:
    metrics, names = result.metrics, shown_scores(config.task, config.objective)
    names = [name for name in names if f"baseline_{name}" in metrics]
    baseline = ", ".join(
        f"{name} {shown(metrics[f'baseline_{name}'], like=metrics[name])}" for name in names
    )
    return [
        *(f"  test {_with_interval(metrics, name)}" for name in names if name != config.objective),
        f"  baseline of the best constant prediction: {baseline}",
        f"  the {COVERAGE:.0%} prediction intervals hold {metrics['coverage']:.1%} of "
        f"{metrics['n_test']:,.0f} test rows, and are {shown(metrics['interval_width'])} wide "
        "on average",
    ]


def notes(config: Config, result: Result, scores: Mapping[str, float] | None = None) -> list[str]:
    """Return the caveats of a result's score. They quote figures only if `scores` is given."""
    source, own = result.info.source, [config.note] if config.note else []
    return [
        *source.notes,
        *score_notes(config, result.metrics),
        *giveaway_notes(result.info.giveaways),
        *split_notes(config, source, scores),
        *own,
    ]


def score_notes(config: Config, metrics: dict[str, float]) -> list[str]:
    """The caveats that follow from the scores themselves."""
    if config.task == "regression":
        return _interval_notes(metrics)
    return _unseen_class_notes(metrics) if config.objective == "log_loss" else []


def _unseen_class_notes(metrics: dict[str, float]) -> list[str]:
    if not (rows := int(metrics.get("n_test_unseen_class", 0))):
        return []
    return [
        f"The model never saw the class of {counted(rows, 'test row')}. Such a row has a log loss "
        "of 36, which raises the mean; objective=brier is less swayed by it."
    ]


def _interval_notes(metrics: dict[str, float]) -> list[str]:
    found = []
    if (rows := int(metrics["n_validation"])) < MIN_ROWS:
        found.append(
            f"{rows} validation rows are too few for {COVERAGE:.0%} prediction intervals, which "
            f"need {MIN_ROWS}. `low` and `high` rest on the single largest error, and may hold "
            "far fewer of the new rows."
        )
    if metrics["rmse_high"] > _VAGUE * metrics["rmse_low"]:
        found.append(
            f"These rows cannot give a useful {LEVEL:.0%} interval of the test scores: there are "
            "too few test rows or groups, or a handful of large errors decides the score."
        )
    return found


def giveaway_notes(names: Sequence[str], without: float | None = None) -> list[str]:
    """Warn of columns that give the label away. `without` is the score without them."""
    score = "" if without is None else f" Without it, the validation score is {shown(without)}."
    if not names:
        return []
    subject = listed(names) if len(names) == 1 else f"Each of {listed(names)}"
    if all(map(GIVEAWAY_WORD.fullmatch, names)):
        return [
            f"The label is all but given away by {listed(names)}. If texts lack that when "
            f"predicting, the score is a leak: take it out of the file's texts.{score}"
        ]
    return [
        f"{subject} all but gives the label away. If it is not known when predicting, the "
        f"score is a leak: mark it as identifier in data.columns.{score}"
    ]


class SplitSides(NamedTuple):
    """The two kinds of test rows that a run can be scored on, in words."""

    strict: str
    random: str
    ending: str  # of the metric for the kind that the run's own split does not score
    settings: dict[str, object]  # which score that kind


def split_sides(split: SplitConfig, source: Source) -> SplitSides | None:
    """Return None if the split is random and the audit found no reason against that."""
    layout = source.layout
    if question := open_question(split, source):
        subjects = _subjects(question.column, question.pattern) if question.kind == "group" else ""
        sides = _sides(subjects, in_order=question.kind == "order")
        return SplitSides(*sides, STRICT, question.settings)
    if not is_strict(split, source):
        return None
    settings: dict[str, object] = {"split": "stratified"}
    if layout.near_copies:
        settings["data.near_copies"] = None
    if layout.group or layout.near_copies:
        settings["data.group"] = None
    subjects = _subjects(layout.group, layout.group_pattern)
    if layout.crossed:
        subjects += f" and {layout.crossed!r}"
    return SplitSides(*_sides(subjects, in_order=split.forward), RANDOM, settings)


def split_notes(
    config: Config, source: Source, scores: Mapping[str, float] | None = None
) -> list[str]:
    """Say what kind of rows the split scores, and which overrides score the other kind.

    The note gives both splits' scores if `scores` has them.
    """
    sides = split_sides(config.split, source)
    if sides is None or (sides.ending == RANDOM and not config.data.second_score):
        return []
    strict, random, ending, settings = sides
    question = ending == STRICT
    overrides = " ".join(_override(key, value) for key, value in settings.items())
    objective = config.objective
    if not scores or objective + ending not in scores:
        verb = "does not score" if question else "scores"
        other = "them" if question else random
        return [f"This split {verb} {strict}. To score {other}, set `{overrides}`."]
    other, headline = shown(scores[objective + ending]), shown(scores[objective])
    first, second = (other, headline) if question else (headline, other)
    measure = _MEASURES.get(objective, objective.replace("_", " ").capitalize())
    return [
        f"{measure} is {first} on {strict}, and {second} on {random}. To make {other} the "
        f"headline, set `{overrides}`."
    ]


def _subjects(group: Columns | None, pattern: str | None) -> str:
    if not group:
        return ""
    return f"the stem of {quoted(group)}" if pattern else quoted(group)


def _sides(subjects: str | None, *, in_order: bool) -> tuple[str, str]:
    """Describe the test rows of a strict split, and those of a random one."""
    if subjects:
        later = "later rows with " if in_order else ""
        return f"{later}values of {subjects} that the model has never seen", "values already seen"
    if in_order:
        return "rows that come after the training rows", "rows drawn from among them"
    return "rows with no near-copy among the training rows", "rows drawn at random"


def _override(key: str, value: object) -> str:
    """Write a setting as it is typed in a shell."""
    from knnlab.config.commands import literal  # which imports Hydra

    text = f"{key}={literal(list(value) if isinstance(value, tuple) else value)}"
    return f'"{text}"' if "'" in text and not set('"$`!') & set(text) else shlex.quote(text)


def is_ordered(config: Config, source: Source) -> bool:
    """Whether the user has named the rows' order, or the audit has found a plain one."""
    found = any(finding.kind == "order" and not finding.is_open for finding in source.findings)
    return found or config.data.time not in (None, "auto")


def listed(names: Sequence[str], most: int = _MAX_NAMES) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(_quoted, names[:most])) + more


def _quoted(name: str) -> str:
    word = GIVEAWAY_WORD.fullmatch(name)
    return f"the word {word['word']!r} in {word['column']!r}" if word else repr(name)
