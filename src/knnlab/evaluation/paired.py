"""Is a run worse than the best one, or unlucky? A paired test on the rows that both answered."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import objective_named
from knnlab.evaluation.uncertainty import LEVEL

RISK = round(1 - LEVEL, 10)  # of calling any one of many equally good runs worse
Word = Literal["best", "same", "noise", "worse", "unknown"]


class Verdict(NamedTuple):
    word: Word
    p_value: float | None = None  # corrected for having picked the best


UNKNOWN = Verdict("unknown")


class PairedTest:
    """Tests rivals against the best run. A run is given as its predictions on each shared split."""

    def __init__(self, best: Sequence[LabelledPredictions], objective: str) -> None:
        self._best, self._name, self._objective = best, objective, objective_named(objective)
        # A group is one draw, however many rows it has and however many splits it validates.
        draws = np.concatenate([split.draws(objective) for split in best])
        self._draws = np.unique(draws, return_inverse=True)[1]

    def p_value(self, rival: Sequence[LabelledPredictions]) -> float:
        """The one-sided p-value of the rival being worse, before any correction for many tests."""
        differences = [self._row_differences(*pair) for pair in zip(self._best, rival, strict=True)]
        return sign_test(np.bincount(self._draws, np.concatenate(differences)))

    def verdicts(self, rivals: Iterable[Sequence[LabelledPredictions] | None]) -> list[Verdict]:
        """Judge each rival, holding only one in memory. None stands for answers that are lost.

        Any run could have come out best, so Bonferroni's correction counts every ordered pair.
        Runs that answer alike count once. Answers that lack what the objective reads are unknown.
        """
        if not self._is_testable(self._best):
            return [UNKNOWN for _ in rivals]
        best = self._signature(self._best)
        p_values, signatures = {best: 1.0}, list[bytes | None]()
        for rival in rivals:
            if rival is None or not self._is_testable(rival):
                signatures.append(None)
                continue
            signatures.append(signature := self._signature(rival))
            if signature not in p_values:
                p_values[signature] = self.p_value(rival)
        runs = len(p_values) + signatures.count(None)
        verdicts = {s: _verdict(p * runs * (runs - 1)) for s, p in p_values.items()}
        verdicts[best] = Verdict("same", 1.0)
        return [verdicts[s] if s else UNKNOWN for s in signatures]

    def _row_differences(self, best: LabelledPredictions, rival: LabelledPredictions) -> np.ndarray:
        if self._objective.needs_probabilities:  # two runs' shares need not be on one scale
            ours, theirs = best.contributions(self._name), rival.contributions(self._name)
        else:
            # Scored as one sample, so that a row weighs the same in both runs. Otherwise a class
            # of one row would move a balanced score without adding to its error.
            ours, theirs = best.followed_by(rival).contributions(self._name).reshape(2, -1)
        return self._objective.direction * (ours - theirs) / len(ours)

    def _is_testable(self, splits: Sequence[LabelledPredictions]) -> bool:
        return all(
            np.array_equal(best.true, split.true) and not split.why_not(self._name)
            for best, split in zip(self._best, splits, strict=True)
        )

    def _signature(self, splits: Sequence[LabelledPredictions]) -> bytes:
        reads, arrays = self._objective.reads, []
        for split in splits:
            if reads in ("prediction", "top", "all"):
                arrays.append(split.top if reads == "top" else split.prediction)
            if self._objective.needs_probabilities:
                rows = split.with_positive(self._best[0].positive)
                values = rows.share if reads == "share" and len(rows.share) else rows.given
                # 1 - p differs in its last digits from the other class's own probability.
                arrays.append(values.round(9) + 0.0)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def _verdict(p_value: float) -> Verdict:
    return Verdict("worse" if p_value <= RISK else "noise", min(p_value, 1.0))


def sign_test(differences: np.ndarray) -> float:
    """The chance of a sum this high, if each difference was as likely to have the other sign.

    Differences of one size give McNemar's exact test; others, a binomial of equal moments.

    >>> round(sign_test(np.array([1, 1, 0, 1, 1, 0, 1])), 6)
    0.03125
    """
    total, size = differences.sum(), np.abs(differences).sum()
    if total <= 1e-12 * size:
        return 1.0
    from scipy.special import betainc

    step = (differences**2).sum() / size
    wins, losses = (size + total) / (2 * step), (size - total) / (2 * step)
    return float(betainc(wins, losses + 1, 0.5))
