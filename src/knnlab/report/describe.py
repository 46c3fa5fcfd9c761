"""How runs and scores are named for people."""

from collections.abc import Sequence
from pathlib import Path

from knnlab.config.flat import as_params
from knnlab.config.project import Project
from knnlab.config.schema import Config
from knnlab.evaluation.objectives import OBJECTIVES, fits
from knnlab.evaluation.prediction_intervals import COVERAGE, MIN_ROWS
from knnlab.evaluation.result import WITHOUT, Result, shown
from knnlab.evaluation.uncertainty import LEVEL
from knnlab.features.source import Finding, Source

_VAGUE = 10  # times its lower end: an interval that reaches further says little
_MAX_NAMES = 20
_IN_RUN_NAMES = ("model", "model.k", "scaler", "split")


def run_name(config: Config, overrides: Sequence[str] = ()) -> str:
    """Such as `k=4 minmax head`, then `metric=cosine` for each override that this leaves out."""
    model, params = config.model, as_params(config)
    name = params["model._target_"].rpartition(".")[2] if model.name == "sklearn" else model.name
    kind = [] if model.vote_only else [name]
    k = [f"k={model.vote.k}"] if model.vote else []
    # Not every key is a parameter: scaler.weights.x is part of one, and model.params holds several.
    given = {key.lstrip("+~"): value for key, _, value in (o.partition("=") for o in overrides)}
    extras = [
        f"{key.removeprefix('model.')}={params.get(key, value)}"
        for key, value in given.items()
        if key.removesuffix(".name") not in _IN_RUN_NAMES
    ]
    return " ".join([*kind, *k, config.scaler.name, config.split.name, *extras])


def data_name(project: Project, config: Config, rows: int) -> str:
    simulated = " simulated" if project.is_sample(config.data.path) else ""
    return f"{Path(config.data.path).name}, {rows:,}{simulated} rows"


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
            f"  without {_listed(giveaways)}: test {shown(metrics[f'{objective}{WITHOUT}'])}, "
            f"validation {shown(metrics[f'val_{objective}{WITHOUT}'])}"
        )
    if shared := metrics.get("n_test_in_both"):
        what = f"record or {source.layout.group!r}" if source.layout.group else "record"
        new = metrics.get(f"{objective}_new_rows")
        lines.append(
            f"  {shared:,.0f} test rows repeat a {what} of the training file, so are in both"
            + ("" if new is None else f"; the others score {shown(new)}")
        )
    if left_out := [name for name in source.left_out if name not in source.layout.read_by_steps]:
        lines.append(f"  Left out of the features (see data.columns): {_listed(left_out)}")
    lines += [f"  Note: {note}" for note in notes(config, result)]
    return "\n".join(lines)


def _with_interval(metrics: dict[str, float], name: str) -> str:
    score = metrics[name]
    places = 3 if abs(score) < 10 else 4
    low, high = (shown(metrics[f"{name}_{end}"], places, score) for end in ("low", "high"))
    return f"{name} {shown(score)} ({LEVEL:.0%} interval {low} to {high})"


def _class_lines(config: Config, result: Result) -> list[str]:
    metrics, info, tested = result.metrics, result.info, int(result.metrics["n_test"])
    wrong = round(metrics["error_rate"] * tested)
    lines = [
        f"  {wrong:,} error{'s' * (wrong != 1)} in {tested:,} test rows: "
        f"accuracy {metrics['accuracy']:.4f}, majority baseline {metrics['baseline_accuracy']:.4f}",
    ]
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
    """Both kinds of error and their cost. `costs` and `errors` have the false negatives first.

    >>> decision_lines("bad", None, None, (1, 2), 10)
    ["'bad' was missed in 1 row (false negatives) and wrongly predicted in 2 (false positives)"]
    """
    lines = [
        f"{positive!r} was missed in {errors[0]:,} row{'s' * (errors[0] != 1)} (false negatives) "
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
    metrics, names = result.metrics, [name for name in OBJECTIVES if fits(name, config.task)]
    baseline = ", ".join(
        f"{name} {shown(metrics[f'baseline_{name}'], like=metrics[name])}" for name in names
    )
    return [
        *(f"  test {_with_interval(metrics, name)}" for name in names if name != config.objective),
        f"  baseline of predicting the training mean: {baseline}",
        f"  the {COVERAGE:.0%} prediction intervals hold {metrics['coverage']:.1%} of "
        f"{metrics['n_test']:,.0f} test rows, and are {shown(metrics['interval_width'])} wide "
        "on average",
    ]


def notes(config: Config, result: Result) -> list[str]:
    source, own = result.info.source, [config.note] if config.note else []
    return [
        *source.notes,
        *giveaway_notes(result.info.giveaways),
        *audit_notes(config, source),
        *(_interval_notes(result.metrics) if config.task == "regression" else ()),
        *own,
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
    """`without` is the validation score without these features."""
    score = "" if without is None else f" Without it, the validation score is {shown(without)}."
    subject = f"{_listed(names)} by itself" if len(names) == 1 else f"Each of {_listed(names)}"
    return [
        f"{subject} all but gives the label away. If it is not known when predicting, the "
        f"score is a leak: mark it as identifier in data.columns.{score}"
    ] * bool(names)


def audit_notes(config: Config, source: Source) -> list[str]:
    """Each finding, what the split does about it, and the setting that does otherwise."""
    return [f"{f.evidence} {_consequence(config, f)}" for f in source.findings]


def _consequence(config: Config, finding: Finding) -> str:
    from knnlab.config.overrides import quote  # which imports Hydra

    if finding.kind == "group" and config.data.group is None:
        fix = f"split=group data.group={quote(finding.column or '')}"
        return f"This split scores known ones; `{fix}` scores new ones."
    if finding.kind == "group":
        if config.split.path:
            return "Validation scores new ones; `data.group=null` validates on known ones."
        return "This split scores new ones; `split=stratified data.group=null` scores known ones."
    if finding.kind == "copies":
        return "They stay on one side, unless `data.near_copies=null data.group=null`."
    if config.split.forward:
        return "This split scores later rows; `split=stratified` scores rows among the known ones."
    fix = f"split=time data.time={quote(finding.column)}" if finding.column else "split=tail"
    return f"This split is optimistic for later rows; `{fix}` scores those."


def is_ordered(config: Config, source: Source) -> bool:
    """Whether the user has named the rows' order, or the audit has found one."""
    return config.data.time not in (None, "auto") or any(f.kind == "order" for f in source.findings)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" * (len(names) > _MAX_NAMES)
    return ", ".join(map(repr, names[:_MAX_NAMES])) + more
