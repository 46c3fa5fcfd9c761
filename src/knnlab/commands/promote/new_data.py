"""Decides whether a model fitted on changed data will serve later rows as well as the champion.

The data passes if its labels and units are sound, and if the champion's settings, refitted on it,
do no worse on the latest rows. They may do worse on old rows only where new rows show a drift.
The candidate run's own settings play no part here, so no run is chosen by its test rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from knnlab.commands.promote.matching import is_known
from knnlab.data.columnar import number_columns
from knnlab.data.table import read_table
from knnlab.errors import UserError
from knnlab.evaluation.calibration import applied
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.objectives import USUAL, objective_named
from knnlab.evaluation.paired import PairedTest
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.evaluation.result import shown
from knnlab.evaluation.running_score import RunningScore
from knnlab.features.dataset import names_of
from knnlab.inference.predictor import Predictor
from knnlab.model.drift import DriftCheck, finding_lines
from knnlab.model.examples import read_all_examples, read_profile
from knnlab.model.spelling import with_trained_spelling
from knnlab.model.trained_rows import row_hashes, were_trained_on
from knnlab.model.training_profile import TrainingProfile
from knnlab.model.unit_changes import Jump, is_signed, log_size, stretches
from knnlab.model.validation import MAX_ROWS, MIN_ROWS, Validation, correlation, some
from knnlab.progress import counted
from knnlab.runner.trial import Trial
from knnlab.splitting.splits import Fold, row_order
from knnlab.stages.fit import fit_model
from knnlab.stages.train import fit_and_predict

_RISK = 0.005  # the chance of calling one of two equally good sets of predictions worse
_MARGIN = 0.15  # a refit is worse if its distance from a perfect score is this much longer
_MAX_HELD_OUT = 0.2  # the largest share of the file that the two models are compared on
_PERIODS = 12  # under a split by time, the held-out rows form this many groups
_MIN_ROWS = 0.6  # a file with a smaller share of the champion's rows must clearly beat it
_FEW = 0.05  # this share of the champion's rows may be dropped unexamined
_REPEATS = 3  # an unseen number that fills this many labels may be a placeholder
_MANY = 50  # this many rows of a real new class differ from the others in some column
_STRAY = 2  # a stray value lies this many widths of its column's old range from the middle
# A column whose values jump by the first factor has changed its unit, unless the labels show the
# jump to be real. One that jumps by the second factor has changed its unit in any case.
_GROSS, _NEVER_REAL = 8, 50


class Refusal(UserError):
    """The candidate was compared and lost. Other errors mean that it could not be compared."""


@dataclass(frozen=True)
class NewData:
    trial: Trial  # the champion's settings, on the new file
    champion: Predictor
    validation: Validation  # the champion's
    objective: str

    def judge(self) -> str:
        """Say what speaks for this data, or raise a `Refusal` that names what is wrong with it."""
        new, known = self._positions(~self._is_known), self._positions(self._is_known)
        # The rows that the champion knows are checked too, since their labels may be edited.
        for rows, kind in ((new, "new rows"), (known, "rows that the champion was fitted on")):
            fault = next(filter(None, self._faults(rows)), None) if len(rows) else None
            if fault:
                fault += self._drift(new)  # an emptied or swapped column may be the cause
                raise Refusal(f"something is wrong with the {len(rows):,} {kind}. {fault}")
        wins, verdict = self._contest(new)
        if len(new) and (harm := self._harm(some(new), known)):
            raise Refusal(f"its data makes the model worse. {harm}{self._drift(new)}")
        loss = None if wins else self._loss(len(new))
        if loss:
            raise Refusal(f"the file looks cut short: {loss}. {verdict}")
        return verdict + self._drift(new)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """The file's labelled rows, as the champion reads them."""
        data, layout = self.trial.data, self.champion.layout
        today = data.source.layout.format
        frame = read_table(
            self.trial.path,
            layout.inputs,
            today.model_copy(update={"columns": layout.format.columns | today.columns}),
            target=layout.target,
            label=layout.label,
            window=self.trial.config.data.window,
        )
        labelled = frame.loc[data.labels.index[: data.source.rows]]
        return with_trained_spelling(labelled, self.champion.card)

    @cached_property
    def _old_rows(self) -> pd.DataFrame:
        return read_all_examples(self.champion.folder)

    @cached_property
    def _is_known(self) -> np.ndarray:
        return is_known(self._old_rows, self._rows[list(self._old_rows)])

    @cached_property
    def _profile(self) -> TrainingProfile:
        return read_profile(self.champion.folder, self.champion.card)

    @cached_property
    def _order(self) -> np.ndarray | None:
        return row_order(self.trial.data, self.trial.config.split)

    def _positions(self, mask: np.ndarray) -> np.ndarray:
        """Return the positions of the masked rows, from the earliest row to the latest."""
        rows = np.flatnonzero(mask)
        return rows if self._order is None else rows[self._order[rows].argsort(kind="stable")]

    def _score(self, rows: pd.DataFrame, model: Predictor | None = None) -> RunningScore:
        model = model or self.champion
        score = RunningScore(model.card.classes)
        score.add(rows[self.champion.layout.target], model.predict(rows, TOP))
        return score

    def _answers(self, positions: np.ndarray, *columns: pd.Series) -> LabelledPredictions:
        """The stored champion's predictions of these rows, with any `columns` replaced."""
        rows = self._rows.iloc[positions]
        for column in columns:
            rows[column.name] = column
        answers = self._score(rows).answers()
        assert answers is not None
        groups = self.trial.data.groups_at(positions)
        return replace(answers, groups=positions if groups is None else groups)

    def _faults(self, positions: np.ndarray) -> Iterator[str | None]:
        """Yield each check's fault or None. Units come first, since they upset the other checks."""
        sample, labels = some(positions), self._rows[self.champion.layout.target]
        answers = self._answers(sample)
        are_new = not self._is_known[positions[0]]
        if are_new:
            yield from self._changed_units(sample, answers)
        classes = len(self.champion.card.classes)
        # Rows of one new class are no fault, unless they fill a period or look like any other rows.
        if (
            classes
            and answers.true.max() >= classes
            and (
                np.ptp(answers.true)
                or (len(sample) >= MIN_ROWS and self._order is not None)
                or (len(sample) >= _MANY and not self._drift(sample))
            )
        ):
            mismatch = self._score(self._rows.iloc[sample]).label_mismatch()
            yield mismatch and f"Their labels are not the champion's: {mismatch}."
        yield self.validation.label_fault(
            answers, classes, lambda: self._cross_fitted(sample, answers) if are_new else None
        )
        if answers.is_numeric:
            validation = self.validation
            if not len(validation.label_range):  # a model of formats 1 to 3
                validation = replace(validation, label_range=labels[self._is_known].to_numpy())
            yield validation.absurd_label(labels.iloc[positions], len(labels) if are_new else None)
        if not are_new:
            yield self.validation.shortfall(answers)

    def _changed_units(self, positions: np.ndarray, answers: LabelledPredictions) -> Iterator[str]:
        """Name the columns whose size has jumped, unless the labels show the jump to be real."""
        times, rows = names_of(self.champion.layout.time), self._rows.iloc[positions]
        old = self._old_rows.sort_values([name for name in times if name in self._old_rows])
        is_new_class = 0 < len(self.champion.card.classes) <= answers.true.min()
        score = "mae" if answers.is_numeric else "accuracy"
        for name, values in number_columns(old[list(self._profile.columns)]):
            before, now = (
                cells[np.nan_to_num(cells) != 0] for cells in (values, rows[name].to_numpy())
            )
            if name in times or len(np.unique(before)) < 3:
                continue
            signed, parts = is_signed(before), stretches(len(before), len(now))
            jump = Jump.of(
                [log_size(before[part], signed) for part in parts], log_size(now, signed)
            )
            if not jump.is_possible:
                continue
            undone = self._answers(positions, rows[name] / jump.factor)
            # Columns that change their unit together gain nothing when only one is undone.
            beyond = abs(np.median(now) - np.clip(np.median(now), before.min(), before.max()))
            is_outside = beyond > np.ptp(before) / 4 and not is_new_class
            is_gross = is_outside or (jump.is_clear and jump.exceeds(_GROSS))
            is_real = not jump.exceeds(_NEVER_REAL) and _far_beats(answers, undone, score)
            if _beats(undone, answers, score) or (is_gross and not is_real):
                yield f"The values of {name!r} are {jump} before, as if their unit had changed."

    def _harm(self, new: np.ndarray, known: np.ndarray) -> str | None:
        """Say so if the new rows teach nothing, and make the predictions of old rows worse.

        Wrong labels cannot show that themselves, since every model is scored against them.
        """
        answers = self._answers(new)
        skill, usual = correlation(answers), correlation(self.validation.rows)
        if skill >= usual - _MARGIN * min(usual, 1 - usual) or len(known) < 2:
            return None
        losses = (answers.true - answers.prediction) ** 2 if answers.is_numeric else ~answers.right
        labels = self._rows[self.champion.layout.target].to_numpy()[new]
        by_label = pd.Series(losses, dtype=float).groupby(labels).sum()
        worst, cause = by_label.idxmax(), "Check the new rows' labels."
        if by_label.max() > by_label.sum() / 2:
            rows = (labels == worst).sum()
            cause = (
                f"Most of the error comes from the label {worst}, in {counted(rows, 'new row')}."
            )
            if answers.is_numeric and rows >= _REPEATS and worst not in self.validation.rows.true:
                return f"{cause} It looks like a placeholder; leave such labels empty."
        known = np.random.default_rng(0).permutation(known) if self._order is None else known
        held_out = some(known[len(known) // 2 :: 2])  # late rows are the most like those to come
        old = self._answers(held_out)
        before, after = self._refit(held_out, old, learns=False), self._refit(held_out, old)
        if not (before and after and _far_beats(before, after, name := self._objective(old))):
            return None
        learned = self._cross_fitted(new, answers)
        if learned and correlation(learned) - skill > 2 * (1 - skill**2) / math.sqrt(len(new)):
            return None
        return (
            f"On {counted(len(held_out), 'old row')} left out of both fits, {name} is "
            f"{shown(after.score(name))} with the new rows and {shown(before.score(name))} "
            f"without. {cause}"
        )

    def _objective(self, rows: LabelledPredictions) -> str:
        return USUAL[self.champion.card.task] if rows.why_not(self.objective) else self.objective

    def _contest(self, new: np.ndarray) -> tuple[bool, str]:
        """Predict the latest new rows by the stored champion, and by a refit without them.

        Return whether the refit clearly wins, and the scores. Refuse if it clearly loses.
        """
        hashes = row_hashes(self._rows, self._old_rows.columns)
        new = new[~were_trained_on(self._old_rows, hashes)[new]]  # without copies of old rows
        if not len(new):
            return False, "No row of the file is new to the champion."
        if self._order is None:
            new = np.random.default_rng(0).permutation(new)
        # One stray value can upset a scaler, which shows only if the refit learns from that row.
        strays = self._strays(new)
        new = np.concatenate([new[np.isin(new, list(strays))], new[~np.isin(new, list(strays))]])
        count = math.ceil(min(len(new) / 2, _MAX_HELD_OUT * len(self._rows), MAX_ROWS))
        held_out = new[-count:]
        old = self._answers(held_out)
        if self._order is not None:  # Rows close in time err alike, so are tested as a group.
            old = replace(old, groups=np.arange(count) * _PERIODS // count)
        if (refit := self._refit(held_out, old)) is None:
            return False, "Its rows belong to too few groups to compare the models on."
        name = self._objective(old)
        verdict = (
            f"On {counted(count, 'new row')} that neither was fitted on, {name} "
            f"is {shown(refit.score(name))} for the champion's settings refitted on this file, "
            f"against {shown(old.score(name))} for the champion."
        )
        if _far_beats(old, refit, name):
            cause = "".join(list(strays.values())[:3])
            raise Refusal(f"its data makes the model worse. {verdict}{cause}")
        if (old.score(name) - refit.score(name)) * objective_named(name).direction > 0:
            verdict += " That loss is small, or within chance."
        return _beats(refit, old, name), verdict

    def _strays(self, positions: np.ndarray) -> dict[int, str]:
        """Find each column's farthest value if that is a stray. Describe it, by its position."""
        found, rows = {}, self._rows.iloc[positions]
        for name, column in self._profile.columns.items():
            old = column.numbers
            if old and name not in names_of(self.champion.layout.time):
                distances = np.nan_to_num(np.abs(rows[name] - (old.low + old.high) / 2))
                row = distances.argmax()
                if distances[row] > _STRAY * (old.high - old.low) > 0:
                    found[positions[row]] = (
                        f" In data row {rows.index[row] + 1:,}, {name!r} is "
                        f"{rows[name].iloc[row]:,.10g}; it ran from {old.low:,g} to {old.high:,g}."
                    )
        return found

    def _refit(
        self, held_out: np.ndarray, old: LabelledPredictions, *, learns: bool = True
    ) -> LabelledPredictions | None:
        """Predict these rows as `old` does, but by a model fitted on the rest of the file.

        Unless it `learns`, that model is fitted on no new row.
        """
        data, rows = self.trial.data, len(self._rows)
        # The refit must not gain from other rows of the same subjects, unless the champion has.
        groups = np.arange(rows) if data.groups is None else data.groups[:rows]
        is_shared = self._is_known & ~self._is_known[held_out[0]]
        is_free = is_shared | ~np.isin(groups, groups[held_out])
        fit = np.flatnonzero(is_free & (self._is_known | learns))
        if len(fit) < max((rows if learns else self._is_known.sum()) / 3, 2):
            return None
        made = fit_and_predict(data, Fold(fit, held_out), self.trial.config).predictions
        if isinstance(made, ClassPredictions):
            # The champion has codes of its own, and may spell a class as TRUE where this has True.
            labels = self._rows[self.champion.layout.target].astype("str").to_numpy()
            codes, classes = np.full(len(data.classes) + 1, -1), pd.Index(old.classes)
            classes = classes.append(pd.Index(labels).difference(classes))
            codes[data.codes[:rows]] = classes.get_indexer(labels)
            made = replace(made, codes=codes[made.codes])
            made = applied(self.champion.card.calibration, made, classes)
        return replace(made.beside(old.true), groups=old.groups, classes=old.classes)

    def _cross_fitted(
        self, positions: np.ndarray, old: LabelledPredictions
    ) -> LabelledPredictions | None:
        """Predict each half of these new rows by a model that has learned from the other half."""
        halves = np.array_split(np.random.default_rng(0).permutation(len(positions)), 2)
        first, second = (self._refit(positions[half], old.take(half)) for half in halves)
        return first.followed_by(second) if first and second else None

    def _loss(self, new_rows: int) -> str | None:
        """Say what the file lacks of the champion's data, unless new rows take its place."""
        old, rows, target = self._old_rows, self._rows, self.champion.layout.target
        if len(rows) < _MIN_ROWS * len(old):
            return f"it has {len(rows):,} labelled rows, and the champion had {len(old):,}"
        dropped = np.flatnonzero(~is_known(rows[list(old)], old))
        if len(dropped) <= max(_FEW * len(old), 2 * new_rows):
            return None
        # The champion was fitted on these rows, so its predictions stand in for their labels.
        gone = old.iloc[some(dropped)].join(rows.drop(columns=[*old, target]).iloc[:0])
        made = self.champion.model.predict(self.champion.encode(gone), TOP)
        labels = self.champion.labels(Predictions.of(dropped, made).beside(dropped).prediction)
        is_numeric = self.trial.data.is_numeric
        gone[target] = pd.array(labels.to_pylist(), "float64" if is_numeric else "category")
        loss = f"{len(dropped):,} of the champion's rows are gone"
        left, lost = rows[target], gone[target]
        is_left = lost.between(left.min(), left.max()) if is_numeric else lost.isin(left)
        if (~is_left).mean() * len(dropped) > _FEW * len(old):
            if is_numeric:
                return (
                    f"{loss}, and the labels now run only from {left.min():,g} to {left.max():,g}"
                )
            return f"{loss}, and no row has the label {lost[~is_left].mode()[0]!r} any more"
        refit = fit_model(self.trial.data, np.arange(len(rows)), self.trial.config)
        gone = with_trained_spelling(gone, refit.card)
        answers = self._score(gone, replace(self.champion, model=refit)).answers()
        is_worse = answers and self.validation.shortfall(answers)
        return f"{loss}, and a refit predicts them far worse" if is_worse else None

    def _drift(self, new: np.ndarray) -> str:
        """Name the columns whose values have drifted. Drift is no reason to refuse the data."""
        check = DriftCheck(self._profile, self.champion.layout)
        check.add(self._rows.iloc[new])
        if findings := check.findings():
            return f"\nThe new rows differ from the champion's:\n{finding_lines(findings)}"
        return ""


def _beats(rows: LabelledPredictions, other: LabelledPredictions, objective: str) -> bool:
    return PairedTest([rows], objective).p_value([other]) <= _RISK


def _far_beats(rows: LabelledPredictions, other: LabelledPredictions, name: str) -> bool:
    """Whether `other` loses beyond chance, and by more than the margin."""
    objective, score = objective_named(name), rows.score(name)
    room = abs(score - objective.best) if np.isfinite(objective.best) else 0.0
    lead = (score - other.score(name)) * objective.direction
    return lead > _MARGIN * room and _beats(rows, other, name)
