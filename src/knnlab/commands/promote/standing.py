"""Judges the champion as it stands, its stored model, on the data of a candidate.

Rerunning the champion's config cannot show that the data is ruined: both would learn the ruin.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from knnlab.commands.predict.tables import PredictionSummary
from knnlab.commands.promote.candidate import Candidate
from knnlab.commands.promote.matching import is_known
from knnlab.data.table import read_table
from knnlab.errors import UserError
from knnlab.evaluation.calibration import applied
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.objectives import USUAL, is_own, objective_named
from knnlab.evaluation.paired import PairedTest
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.result import shown
from knnlab.evaluation.running_score import RunningScore
from knnlab.evaluation.splits import Fold
from knnlab.model.card import Card
from knnlab.model.drift import finding_lines
from knnlab.model.examples import read_all_examples
from knnlab.model.predictor import Predictor
from knnlab.model.spelling import with_trained_spelling
from knnlab.stages.train import fit_and_predict

RISK = 0.005  # of each test; up to five are made
# To count, a score must also lose this share of its distance from a perfect one.
MARGIN = 0.15
_MAX_ROWS = 10_000  # judged of each kind
_MAX_FOLDS = 5
_SHUFFLES = 999
_OTHER_MIX, _MAX_MIXED_CLASSES = 0.08, 20


class Refusal(UserError):
    """The candidate lost, as opposed to not being comparable."""


def judge(
    candidate: Candidate, card: Card, champion: Predictor, validation: LabelledPredictions
) -> str:
    """Say how the champion does on the rows that are new to it, or raise a `Refusal`.

    `card` is that of the candidate's model, and `validation` is from the champion's run.
    """
    data, objective = candidate.trial.data, candidate.objective
    inputs = _as_champion_reads(candidate, champion)
    known = is_known(read_all_examples(champion.folder), inputs[list(champion.layout.columns)])
    # A row whose subject or copy the champion has seen would flatter it.
    groups = np.arange(len(known)) if data.groups is None else data.groups[: len(known)]
    unseen = ~np.isin(groups, groups[known])

    def predicted(positions: np.ndarray) -> LabelledPredictions:
        score = RunningScore(champion.card.classes)
        rows = with_trained_spelling(inputs.iloc[positions], champion.card)
        score.add(rows[champion.layout.target], champion.predict(rows, TOP))
        answers = score.answers()
        assert answers is not None
        return replace(answers, groups=groups[positions])

    # The old rows flatter the champion, so a low score on them means that their labels changed.
    for kind, mask in (("new rows", ~known), ("rows that it was fitted on", known)):
        if mask.any() and (fall := contradiction(validation, predicted(_some(mask)), objective)):
            raise Refusal(
                f"the data contradicts what the champion validated at. On {mask.sum():,} {kind}, "
                f"{fall}. Their labels may be wrong, or their columns may have changed, which "
                "`knnlab check champion FILE` shows."
            )
    changed = _changed_columns(champion, inputs[~known])
    if not unseen.any():
        return f"The data agrees with the champion, and has no rows wholly new to it.{changed}"
    positions = _some(unseen)
    new = _held_out(candidate, card, positions, groups)
    old = replace(_recoded(predicted(positions), pd.Index(new.classes)), costs=new.costs)
    if new.why_not(objective) or old.why_not(objective):
        objective = USUAL[card.task]
    scores = new.score(objective), old.score(objective)
    verdict = (
        f"On {len(positions):,} rows that neither was fitted on, {objective} is "
        f"{shown(scores[0])} against {shown(scores[1])} for the champion as it stands."
    )
    if _is_far_below(*scores, objective) and PairedTest([old], objective).p_value([new]) <= RISK:
        raise Refusal(f"it is clearly worse than the champion. {verdict}")
    return verdict + changed


def _changed_columns(champion: Predictor, new_rows: pd.DataFrame) -> str:
    """Name them without refusing: a population that has moved is a good reason for a new model."""
    summary = PredictionSummary(champion)
    summary.drift.add(with_trained_spelling(new_rows, champion.card))
    if findings := summary.drift.findings():
        return f"\nWarning: the new rows differ from the champion's.\n{finding_lines(findings)}"
    return ""


def contradiction(
    validation: LabelledPredictions, rows: LabelledPredictions, objective: str
) -> str | None:
    """Say how the rows score clearly worse than the validation rows did, if they do.

    Accuracy hides the ruin of a rare class and rmse is noisy, so mcc or mae is tested too.
    """
    validation = validation.take(_some(np.ones(len(validation.true), bool)))
    validation = _recoded(validation, pd.Index(rows.classes))
    rows = replace(rows, classes=validation.classes, costs=validation.costs)
    usual, second = ("rmse", "mae") if rows.is_numeric else ("accuracy", "mcc")
    if is_own(objective) or rows.why_not(objective) or validation.why_not(objective):
        objective = usual
    if _has_other_mix(rows, validation):  # Only the classes' recalls do not depend on the mix.
        validation = validation.take(np.flatnonzero(np.isin(validation.true, rows.true)))
        objective = second = "balanced_accuracy"
    for name in dict.fromkeys([objective, second]):
        now, before = rows.score(name), validation.score(name)
        if _is_far_below(now, before, name) and _chance(validation, rows, name) <= RISK:
            return f"its {name} is {shown(now)}, against {shown(before)} in validation"
    return None


def _has_other_mix(rows: LabelledPredictions, validation: LabelledPredictions) -> bool:
    if rows.is_numeric or len(rows.classes) > _MAX_MIXED_CLASSES:
        return False
    new, old = (np.bincount(x.true, minlength=len(rows.classes)) for x in (rows, validation))
    overlap = (new * old).any()
    return bool(overlap and np.abs(new / new.sum() - old / old.sum()).sum() / 2 > _OTHER_MIX)


def _is_far_below(score: float, reference: float, name: str) -> bool:
    objective = objective_named(name)
    room = abs(reference - objective.best) if math.isfinite(objective.best) else 0.0
    return (reference - score) * objective.direction > MARGIN * room


def _chance(validation: LabelledPredictions, rows: LabelledPredictions, name: str) -> float:
    """How often groups dealt at random from both sets score as badly as `rows`."""
    both = validation.followed_by(rows).contributions(name) * objective_named(name).direction
    first, second = (
        pd.factorize(each.groups)[0] if len(each.groups) else np.arange(len(each.true))
        for each in (validation, rows)
    )
    start = first.max() + 1
    totals = np.bincount(np.append(first, start + second), both - both.mean())
    random, count = np.random.default_rng(0), len(totals) - start
    dealt = np.array([random.choice(totals, count, replace=False).sum() for _ in range(_SHUFFLES)])
    return (1 + (dealt <= totals[start:].sum() + 1e-9 * totals.std()).sum()) / (1 + _SHUFFLES)


def _held_out(
    candidate: Candidate, card: Card, positions: np.ndarray, groups: np.ndarray
) -> LabelledPredictions:
    """The candidate's predictions of these rows, each by a model fitted on nearly all the others.

    Its stored model has seen them all, and its folds have fewer rows than the champion had.
    """
    data, config = candidate.trial.data, candidate.row_by_row
    everything = np.arange(data.source.rows)
    folds = max(2, math.ceil(_MAX_FOLDS * len(positions) / len(everything)))
    dealt = np.random.default_rng(0).permutation(np.unique(groups[positions]))
    parts = []
    for left_out in filter(len, np.array_split(dealt, folds)):
        is_out = np.isin(groups, left_out)
        fold = Fold(fit=everything[~is_out], queries=positions[is_out[positions]])
        parts.append(fit_and_predict(data, fold, config).predictions)
    made = applied(card.calibration, Predictions.joined(parts), data.classes)
    return replace(made.labelled(data), groups=groups[positions])


def _as_champion_reads(candidate: Candidate, champion: Predictor) -> pd.DataFrame:
    """The candidate's labelled rows, in the champion's columns."""
    trial, layout = candidate.trial, champion.layout
    today = trial.data.source.layout.format
    frame = read_table(
        trial.path,
        layout.inputs,
        today.model_copy(update={"columns": layout.format.columns | today.columns}),
        target=layout.target,
        label=layout.label,
        window=candidate.config.data.window,
    )
    return frame.loc[trial.data.labels.index[: trial.data.source.rows]]


def _recoded(rows: LabelledPredictions, classes: pd.Index) -> LabelledPredictions:
    """The same predictions, coded by `classes` followed by any labels that those lack."""
    if rows.is_numeric:
        return rows
    classes = classes.append(pd.Index(rows.classes).difference(classes))
    codes = np.append(classes.get_indexer(rows.classes), -1)
    true, top, positive = codes[rows.true], codes[rows.top], int(codes[rows.positive])
    return replace(rows, true=true, top=top, positive=positive, classes=classes)


def _some(mask: np.ndarray) -> np.ndarray:
    """The positions that the mask picks, or a sample of them."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(mask))[:_MAX_ROWS])
