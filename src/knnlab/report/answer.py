"""The report's opening, in plain words: the recommended model, its score and its rivals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from knnlab.comparison.leaderboards import DataLeaderboards, Entry, Leaderboard
from knnlab.comparison.parameters import Settings, describe, distinguishing, model_choices
from knnlab.comparison.recommendation import Rival, flaws, line_with
from knnlab.evaluation.objectives import direction
from knnlab.evaluation.result import RANDOM, STRICT, WITHOUT, ResultInfo, shown
from knnlab.features.dataset import quoted
from knnlab.progress import counted
from knnlab.report.describe import SplitSides, listed
from knnlab.report.score_words import in_counts, score_sentences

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
    validation: str
    test: str
    outcome: str


_ABSENT = {
    "model": ("Baselines that learn", "No model such as boosting ran under these settings."),
    "tuned": ("The tuned choice", "No tuning was run under these settings."),
    "champion": ("The champion", "No model has been put in use yet."),
}


@dataclass(frozen=True)
class Facts:
    """What is known of the recommended run besides its leaderboard. Its files may be lost."""

    rivals: Sequence[Rival]
    figures: Mapping[str, float]  # the objective's interval and baseline, as means over the seeds
    info: ResultInfo | None = None
    sides: SplitSides | None = None
    caveats: Sequence[str] = ()
    tuned_settings: int = 0  # how many `knnlab tune` scored


@dataclass(frozen=True)
class Answer:
    model: str
    settings: str
    sentences: Sequence[str]
    warnings: Sequence[str]  # of the score, which the first sentence gives
    advice: Sequence[str]
    comparisons: Sequence[Comparison]
    data: str


def answer(data: DataLeaderboards, objective: str, facts: Facts) -> Answer:
    """Describe the first line of the first leaderboard."""
    board = data.boards[0]
    best = board.entries[0]
    sentences = [
        score_sentences(best, objective, facts.figures)
        + _validated_baseline(best, objective, facts),
        in_counts(best, objective, facts.figures, facts.info),
        _strictness(data, objective, facts.sides),
        _choice(board, facts.tuned_settings),
        _ahead_on_test(board, objective),
    ]
    warnings = list(_warnings(data, objective, facts))
    if reasons := "; ".join(_flattery(data, objective, facts)):
        warnings.insert(0, f"The score may be too good for new rows: {reasons}.")
    return Answer(
        _model_name(best.settings),
        _name(best.settings, board),
        [sentence for sentence in sentences if sentence],
        warnings,
        list(_advice(best, objective, facts.rivals)),
        _comparisons(board, objective, facts),
        _data(data, board, facts.info),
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
    keys = [key for key in distinguishing(own)[0] if key not in usual]
    return describe(settings, [*usual, *keys])


def _full_name(settings: Settings, board: Leaderboard) -> str:
    if not settings:
        return ""
    details = _name(settings, board)
    return f"{_model_name(settings)} ({details})" if details else _model_name(settings)


def _validated_baseline(best: Entry, objective: str, facts: Facts) -> str:
    """An older run that cannot be repeated has a baseline on its validation rows only."""
    baseline = next((r.validation for r in facts.rivals if r.role == "constant"), None)
    if baseline is None or f"baseline_{objective}" in facts.figures:
        return ""
    return (
        f" In validation it scores {shown(best.score(f'val_{objective}').mean)}, and the baseline, "
        f"which gives every row the same answer, scores {shown(baseline)}."
    )


def _second_score(best: Entry, metric: str) -> float | None:
    return best.score(metric).mean if metric in best.runs[0].metrics else None


def _random_score(data: DataLeaderboards, objective: str) -> float | None:
    """The run's second score, or else the score of its settings in a run on a random split."""
    best = data.boards[0].entries[0]
    if (own := _second_score(best, objective + RANDOM)) is not None:
        return own
    for board in data.boards[1:]:
        is_random = board.split.name in ("random", "stratified") and not board.split.group
        if is_random and (twin := line_with(board, best.settings)):
            return twin.score(objective).mean
    return None


def _strictness(data: DataLeaderboards, objective: str, sides: SplitSides | None) -> str:
    """Say what a strict split's score is for, and why a random split gives another."""
    if sides is None or sides.ending != RANDOM:
        return ""
    best, text = data.boards[0].entries[0], f"The score is for {sides.strict}."
    if (random := _random_score(data, objective)) is None:
        return f"{text} That is stricter than a random split, which tests on {sides.random}."
    if direction(objective) * (random - best.score(objective).mean) <= 0:
        return f"{text} A random split, which tests on {sides.random}, gives {shown(random)}."
    return (
        f"{text} A random split gives a better {shown(random)}, because it tests on "
        f"{sides.random}, which is easier. Expect that score only on such rows."
    )


def _choice(board: Leaderboard, tuned: int) -> str:
    ran = len(board.entries)
    tuning = f"Tuning also tried {counted(tuned, 'setting')}, on the validation rows only."
    if ran == 1:
        sentences = ["It is the only setting that was run on these test rows."]
    else:
        sentences = [f"Of the {ran:,} settings that were run, it had the best validation score."]
        if close := sum(entry.verdict.word in ("same", "noise") for entry in board.entries):
            sentences.append(f"Its lead over {close:,} of the others may be chance.")
        elif all(entry.verdict.word == "worse" for entry in board.entries[1:]):
            sentences.append("Its lead over every other is more than chance explains.")
        sentences.append("The test rows played no part in the choice.")
    return " ".join([*sentences, tuning] if tuned else sentences)


def _ahead_on_test(board: Leaderboard, objective: str) -> str:
    def gain(entry: Entry) -> float:
        return direction(objective) * entry.score(objective).mean

    best, leader = board.entries[0], max(board.entries, key=gain)
    score = shown(leader.score(objective).mean)
    if score == shown(best.score(objective).mean):
        return ""
    who = _full_name(leader.settings, board)
    text = f"Another model is ahead on the test rows, with {score}: {who}."
    if (ahead := sum(gain(entry) > gain(best) for entry in board.entries)) > 1:
        text = f"{ahead:,} other settings are ahead on the test rows, led by {who} with {score}."
    return (
        f"{text} That does not decide: the best of several test scores is partly luck, and rows "
        "that are used to choose are no longer a fair test."
    )


def _comparisons(board: Leaderboard, objective: str, facts: Facts) -> list[Comparison]:
    best = board.entries[0]
    validation = best.score(f"val_{objective}").mean
    lines = [
        Comparison(
            "The recommended model", shown(validation), shown(best.score(objective).mean), ""
        )
    ]
    for rival in facts.rivals:
        test = board.entries[rival.rank - 1].score(objective).mean if rival.rank else None
        if rival.role == "constant":
            test = facts.figures.get(f"baseline_{objective}")
        own, test_text = ("" if s is None else shown(s) for s in (rival.validation, test))
        outcome = f"{_outcome(rival, validation, objective)} {rival.remark}".strip()
        lines.append(Comparison(_who(rival, board), own, test_text, outcome))
    present = {rival.role for rival in facts.rivals} - {"model"}
    without_k = {e.settings["model"] for e in board.entries if "model.k" not in e.settings}
    if without_k - {"majority"}:
        present.add("model")
    absent = (row for role, row in _ABSENT.items() if role not in present)
    return lines + [Comparison(who, "", "", why) for who, why in absent]


def _who(rival: Rival, board: Leaderboard) -> str:
    model, has_k = _full_name(rival.settings, board), "model.k" in rival.settings
    return {
        "constant": "Baseline: the same answer for every row",
        "model": model[:1].upper() + model[1:] if has_k else f"Baseline: {model}",
        "tuned": f"The tuned choice: {model}",
        "champion": f"The champion, now in use: {model}".removesuffix(": "),
    }[rival.role]


def _outcome(rival: Rival, best: float, objective: str) -> str:
    if rival.validation is None:
        return ""
    behind = direction(objective) * (best - rival.validation)
    difference = shown(abs(behind), like=best)
    if rival.verdict in ("best", "same"):
        return "This is the recommended model." if rival.rank == 1 else "The same predictions."
    if difference == shown(0, like=best):
        return "The same validation score."
    if behind < 0:
        return f"Better by {difference} in validation."
    return f"Worse by {difference} in validation{_VERDICTS.get(rival.verdict, '')}."


def _flattery(data: DataLeaderboards, objective: str, facts: Facts) -> Iterator[str]:
    """Yield each reason why the split may flatter the model."""
    board, info = data.boards[0], facts.info
    best = board.entries[0]
    yield from flaws(data, board)
    for other in data.boards:
        twin = line_with(other, best.settings)
        if twin and len(flaws(data, other)) < len(flaws(data, board)):
            score = shown(twin.score(objective).mean)
            yield f"under the split {other.split}, the same settings score {score}"
            break
    if info and not board.split.group:
        subjects = [f.column for f in info.source.findings if f.kind == "group" and not f.is_open]
        yield from (f"rows that share a {quoted(name)} can be on both sides" for name in subjects)
    if (strict := _second_score(best, objective + STRICT)) is not None:
        rows = f"on {facts.sides.strict}" if facts.sides else "under a stricter split"
        yield f"{rows}, it is {shown(strict)}"
    if shared := best.runs[0].metrics.get("n_test_in_both"):
        new = best.runs[0].metrics.get(f"{objective}_new_rows")
        others = "" if new is None else f", and the others score {shown(new)}"
        yield f"{shared:,.0f} test rows repeat a record or subject that it learned{others}"


def _warnings(data: DataLeaderboards, objective: str, facts: Facts) -> Iterator[str]:
    best, info = data.boards[0].entries[0], facts.info
    if info and info.giveaways:
        without = _second_score(best, objective + WITHOUT)
        yield (
            f"The label is all but given away by {listed(info.giveaways)}. If that "
            "is not known when predicting, the score is a leak"
            + ("." if without is None else f": without it, the test score is {shown(without)}.")
        )
    yield from facts.caveats
    score = best.score(f"val_{objective}").mean
    ends = [facts.figures.get(f"{objective}_{end}", score) for end in ("low", "high")]
    if all(direction(objective) * (end - score) > 0 for end in ends):
        yield (
            f"Its validation score, {shown(score)}, is at or beyond the worse end of the test "
            "score's 95% interval. The test rows may be easier than most."
        )


def _advice(best: Entry, objective: str, rivals: Sequence[Rival]) -> Iterator[str]:
    score = best.score(f"val_{objective}").mean
    for rival in rivals:
        if rival.is_apart:
            yield "The model now in use has settings that are no longer the project's. See below."
        if rival.role == "constant" and rival.verdict != "worse":
            yield "No model here clearly beats giving the same answer for every row."
        ahead = rival.validation is not None and direction(objective) * (rival.validation - score)
        if rival.role == "tuned" and ahead > 1e-9 * abs(score):
            yield "The tuned choice validated better, but has not been run. See below."


def _data(data: DataLeaderboards, board: Leaderboard, info: ResultInfo | None) -> str:
    run = board.entries[0].runs[0]
    columns = f" from {counted(len(info.source.layout.columns), 'column')}" if info else ""
    tested = _SPLITS.get(board.split.name, "drawn at random")
    if board.split.group and board.split.name != "file":
        tested += f", keeping each {board.split.group!r} on one side"
    return (
        f"{data}. The model predicts “{run.params['data.target']}”{columns}. It learned from "
        f"{run.metrics['n_train']:,.0f} rows, and {run.metrics['n_test']:,.0f} were held back "
        f"for the test ({tested}). Validation scores come from {run.metrics['n_validation']:,.0f} "
        "of the training rows, each predicted by a model that had not seen it."
    )
