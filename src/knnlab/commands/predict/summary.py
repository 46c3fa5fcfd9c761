"""What `knnlab predict` and `knnlab check` say of the rows: their score, and what is unusual."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from knnlab.commands.predict.tables import Predicted
from knnlab.evaluation.calibration import TwoClasses
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import shown_scores
from knnlab.evaluation.prediction_intervals import COVERAGE
from knnlab.evaluation.predictions import NumberPredictions
from knnlab.evaluation.result import shown
from knnlab.evaluation.running_score import RunningScore
from knnlab.features.encoding import Category
from knnlab.inference.predictor import Predictor
from knnlab.model.drift import DriftCheck, finding_lines
from knnlab.model.examples import example_columns, read_all_examples, read_profile
from knnlab.model.trained_rows import row_hashes, were_trained_on
from knnlab.model.validation import Validation
from knnlab.progress import counted
from knnlab.report.describe import decision_lines, giveaway_notes


class PredictionSummary:
    """Counts the rows that pass through it, scores them and compares them with training rows."""

    def __init__(self, predictor: Predictor, validation: Validation | None, objective: str) -> None:
        self.card = card = predictor.card
        self.validation, self.objective = validation, objective
        self._target, self._folder = card.source.layout.target, predictor.folder
        self._drift = DriftCheck(read_profile(predictor.folder, card), predictor.layout)
        self.rows, self._running_score = 0, RunningScore(card.classes)
        categories = (column for column in card.encoder.columns if isinstance(column, Category))
        self._categories = {column.name: column for column in categories}
        self._unseen: dict[str, Counter[str]] = defaultdict(Counter)  # by column, then by value
        self._predictor, self._unfamiliar, self._first_cause = predictor, 0, ""
        # These are set once all rows have passed.
        self._was_trained_on = np.zeros(0, bool)  # for each labelled row
        self._new_places = pd.Index([])  # where in the file the other labelled rows are
        self._coverage: float | None = None  # the share of those whose interval holds their label

    def watch_rows(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            self.rows += len(frame)
            self._drift.add(frame)
            for name in frame.columns.intersection(list(self._categories)):
                counts = frame[name].value_counts()
                is_new = self._categories[name].places(counts.index) < 0
                new = counts[(counts > 0) & is_new]
                if len(new):
                    self._unseen[name].update(new.to_dict())
            yield frame

    def watch_answers(self, chunks: Iterable[Predicted]) -> Iterator[Predicted]:
        columns, hashes, inside = example_columns(self._folder), [], []
        for chunk in chunks:
            flagged = np.flatnonzero(chunk.made.unfamiliar)
            if len(flagged) and not self._unfamiliar:
                first = chunk.frame.iloc[flagged[:1]]
                cause = self._predictor.why_unfamiliar(first)[0].sentence
                self._first_cause = f"The first is row {first.index[0]}, counted from 0. {cause}"
            self._unfamiliar += len(flagged)
            if self._target in chunk.frame:
                labels, made = chunk.frame[self._target], chunk.made
                self._running_score.add(labels, made)
                hashes.append(row_hashes(chunk.frame, columns)[labels.notna()])
                if isinstance(made, NumberPredictions) and len(made.low):
                    inside.append(labels.between(made.low, made.high)[labels.notna()])
            yield chunk
        if any(map(len, hashes)):
            examples = read_all_examples(self._folder)
            self._was_trained_on = were_trained_on(examples, pd.concat(hashes))
            self._new_places = pd.concat(hashes).index[~self._was_trained_on]
            self._coverage = pd.concat(inside)[~self._was_trained_on].mean() if inside else None

    def scored_rows(self) -> LabelledPredictions | None:
        """The labelled rows that the model was not trained on, if there are any to score."""
        answers, new = self._running_score.answers(), np.flatnonzero(~self._was_trained_on)
        if answers is None or not len(new) or self._running_score.label_mismatch():
            return None
        return answers.take(new)

    def faults(self) -> str | None:
        """Say what is wrong with the columns and with the labels, if anything is."""
        lines, answers, validation = [], self.scored_rows(), self.validation
        if findings := self._drift.findings():
            lines += [
                "The input is unlike the model's training rows, so its predictions may be wrong.",
                finding_lines(findings),
                "Check that the file was made as the training file was, with the same units.",
            ]
        if mismatch := self._running_score.label_mismatch():
            lines.append(f"The file's labels do not fit the model.\n  In the file, {mismatch}.")
        if validation and answers:
            fault = validation.label_fault(answers, len(self.card.classes))
            if answers.is_numeric and not fault:
                fault = validation.absurd_label(pd.Series(answers.true, self._new_places))
            if fault := fault or validation.shortfall(answers):
                lines.append(f"The file's labels do not fit the model.\n  {fault}")
        return "\n".join([*lines, "If the change is real, train on such rows."]) if lines else None

    def remarks(self, *, in_full: bool = False) -> Iterator[str]:
        """Yield lines about unfamiliar rows, unseen categories and the score.

        `in_full` also says so if no row is unfamiliar, or if the model cannot tell.
        """
        if self._unfamiliar:
            yield (
                f"Unfamiliar: {self._unfamiliar:,} of {counted(self.rows, 'row')} "
                f"({self._unfamiliar / self.rows:.1%}), where up to about 1% is usual. Do not "
                f"trust the answer for such a row.\n  {self._first_cause}"
            )
        elif in_full and self._predictor.model.familiarity:
            yield f"Unfamiliar: 0 of {counted(self.rows, 'row')}. None is unlike the training rows."
        elif in_full:
            yield "This older model cannot tell which rows are unfamiliar. Build it again for that."
        for name, values in self._unseen.items():
            examples = ", ".join(repr(value[:40]) for value, _ in values.most_common(3))
            yield (
                f"In {values.total():,} of the rows, {name!r} holds a category that the model has "
                f"not seen, such as {examples}. It matches no known one; check case and spelling."
            )
        if score := list(self._score_lines()):
            yield from (*score, *giveaway_notes(self.card.giveaways))

    def _score_lines(self) -> Iterator[str]:
        card, answers, left_out = self.card, self.scored_rows(), int(self._was_trained_on.sum())
        trained = f"{counted(left_out, 'labelled row')} that the model was trained on"
        if answers is None:
            if mismatch := self._running_score.label_mismatch():
                yield f"No score: {mismatch}. Spell the file's labels as in the training data."
            elif left_out:
                yield f"No score: left out {trained}, and there is no other."
            return
        wrong = f" ({(~answers.right).sum():,} errors)" if card.classes else ""
        yield f"Score on {len(answers.true):,} labelled rows: {self._scores(answers)}{wrong}."
        if reason := answers.why_not(self.objective):
            yield f"There is no score by {self.objective}: it {reason}."
        unknown = (answers.true >= len(card.classes)).sum()
        if card.classes and unknown:
            yield f"{unknown:,} of them have a label that the model does not know."
        if isinstance(two := card.calibration, TwoClasses):
            errors = answers.errors.sum(axis=1).tolist()
            told = decision_lines(two.positive, None, two.costs, errors, len(answers.true))
            yield f"{'; '.join(told)}."
        if self.validation:
            yield f"Score in validation: {self._scores(self.validation.rows)}."
        if self._coverage is not None:
            yield f"The {COVERAGE:.0%} intervals hold {self._coverage:.0%} of the labels."
        if left_out:
            yield f"Left out of the score: {trained}."

    def _scores(self, rows: LabelledPredictions) -> str:
        names = [n for n in shown_scores(self.card.task, self.objective) if not rows.why_not(n)]
        return ", ".join(f"{name} {shown(rows.score(name))}" for name in names)
