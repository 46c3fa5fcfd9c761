"""The report's sections on the recommended run, from the store or by repeating the run."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean

import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from knnlab.commands.errors import validation_rows
from knnlab.commands.repeat import RepeatedRun, Unavailable
from knnlab.comparison.leaderboards import Entry, Leaderboard, result_info
from knnlab.comparison.leaderboards import validation_rows as stored_answers
from knnlab.config.identity import digest, loaded_files
from knnlab.config.logged_config import logged_text
from knnlab.diagnosis.rows import ValidationRows
from knnlab.errors import UserError
from knnlab.evaluation.calibration import TwoClasses
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.result import (
    INFO_FILE,
    PER_CLASS_FILE,
    VALIDATION_FILE,
    Result,
    ResultInfo,
    shown,
)
from knnlab.features.dataset import quoted
from knnlab.inference.description import Describer
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.examples import Examples, sample_probe
from knnlab.progress import counted, remark
from knnlab.project import Project
from knnlab.report.class_counts import MAX_CLASSES
from knnlab.report.data_plots import plot_data
from knnlab.report.describe import giveaway_notes, listed, score_notes, split_notes
from knnlab.report.error_sections import suspect_labels, weak_segments
from knnlab.report.explanation import MAX_COLUMNS, Explained, by_importance, rows_to_explain
from knnlab.report.html import Evidence, Picture
from knnlab.report.result_plots import MAX_BARS, MAX_WEIGHTS, plot_errors, plot_model, plot_scores
from knnlab.report.score_words import measure
from knnlab.runner.artifacts import write_evaluation
from knnlab.runner.outputs import Outputs
from knnlab.stages.evaluate import evaluate
from knnlab.stages.fit import fit_model
from knnlab.stages.inspection import MAX_COLUMNS as MAX_SHUFFLED
from knnlab.stages.train import train
from knnlab.tracking.store import LoggedRun, Store, read_artifact

_TEST_PLOTS = {
    "confusion": "What each class was taken for. The diagonal holds the right answers, and a "
    "darker cell holds more of its true class.",
    "predicted": "Predictions against the true values. Perfect ones lie on the dotted line.",
    "residuals": "The residuals: how far each true value lies above its prediction.",
    "errors": "The errors: true value minus prediction. Right of 0, the prediction was too low.",
    "roc": "ROC curve: positive rows found against false alarms. The dotted line is guessing.",
    "precision_recall": "Precision against recall. The dotted line is guessing.",
    "calibration": "Calibration: probabilities that can be trusted lie on the dotted line.",
}
_SPACE_PLOT = {"space": "Test rows in the space that the model learned, where neighbours are found"}
_EXPLAINED_FILE, _STORED = "explained.json", TypeAdapter(list[Explained])
_DATA_PLOTS = {f"pairs{n}": "The features, pair by pair" for n in (1, 2, 3)}
_DATA_PLOTS["map"] = "The rows on a map"


def _is_audited(info: ResultInfo) -> bool:
    return "findings" in info.source.model_fields_set


def _bars(values: Sequence[tuple[str, float]]) -> list[tuple[str, str, float]]:
    most = max(abs(value) for _, value in values) or 1
    return [(name, shown(max(v, 0), 3, most), max(v, 0) / most) for name, v in values]


def _weights(weights: Mapping[str, float]) -> Evidence:
    heaviest = sorted(weights.items(), key=lambda item: -item[1])[:MAX_WEIGHTS]
    note = "The weight that each feature was given in the distance."
    if len(heaviest) < len(weights):
        note += f" Shown: the {len(heaviest)} heaviest of {len(weights):,}."
    return Evidence([note], bars=_bars(heaviest))


@dataclass(frozen=True)
class RunEvidence:
    project: Project
    store: Store
    run: LoggedRun
    objective: str
    data_path: str | None
    scratch: Path

    def sections(self, board: Leaderboard, with_rows: bool) -> dict[str, Evidence]:
        """Return the sections by their headings. One that cannot be made says why."""
        makers: dict[str, Callable[[], Evidence]] = {
            "The model on the test rows": lambda: self._test_rows(board, with_rows),
            "Where the model goes wrong": lambda: weak_segments(
                self._validated, self._info.source.layout.subject_columns, with_rows
            ),
            "Labels to check": lambda: suspect_labels(self._validated, with_rows),
            "The columns that matter": lambda: self._columns(with_rows),
            "What the audit of the data found": lambda: self._audit(with_rows),
        }
        if self.info and (weights := self.info.learned_weights):
            makers["The weights that the model learned"] = lambda: _weights(weights)
        if with_rows:
            makers["A few predictions, explained"] = lambda: self._explained(board)
            makers["A look at the data"] = self._data_plots
        sections = {}
        for heading, make in makers.items():
            try:
                sections[heading] = make()
            except UserError as error:
                # Any other error's message may quote a row.
                is_safe = with_rows or isinstance(error, Unavailable)
                why = error if is_safe else "The run could not be repeated."
                sections[heading] = Evidence([f"Not shown. {why}"])
        return sections

    @cached_property
    def info(self) -> ResultInfo | None:
        """The run's logged info. A run from before the audit and the curves is repeated for it."""
        info = result_info(self.store, self.run)
        if info and not _is_audited(info):
            with suppress(UserError):
                return self._result.info
        return info

    def figures(self, entry: Entry) -> dict[str, float]:
        """Average the objective's interval and baseline over the entry's runs.

        A run that did not log them is repeated. What cannot be had that way either is left out.
        """
        names = [f"{self.objective}_low", f"{self.objective}_high", f"baseline_{self.objective}"]
        metrics = [dict(run.metrics) for run in entry.runs]
        for run, own in zip(entry.runs, metrics, strict=True):
            if any(name not in own for name in names):
                with suppress(UserError):
                    own |= self._of(run)._result.metrics | run.metrics
        known = [name for name in names if all(name in own for own in metrics)]
        return {name: fmean(own[name] for own in metrics) for name in known}

    def caveats(self) -> list[str]:
        """The run's notes for the report's opening: those on its scores, and the user's own."""
        with suppress(UserError):
            config = self._repeated.config
            notes = score_notes(config, self.run.metrics)
            return [*notes, logged_text(config, config.note)] if config.note else notes
        return []

    @cached_property
    def _validated(self) -> ValidationRows:
        """The run's validation answers beside their rows. An older run is repeated for them."""
        trial, stored = self._repeated.trial, stored_answers(self.store, [self.run])
        is_whole = stored and (stored[0].is_numeric or stored[0].probabilities)
        if stored and is_whole and self.run.tags["split.hash"].startswith(trial.split.hash):
            return validation_rows(trial, stored[0])
        content = (self._result.folder / VALIDATION_FILE).read_bytes()
        return validation_rows(trial, LabelledPredictions.from_bytes(content))

    def _of(self, run: LoggedRun) -> "RunEvidence":
        return self if run is self.run else replace(self, run=run)

    @property
    def _info(self) -> ResultInfo:
        if self.info is None:
            raise Unavailable(f"The run's {INFO_FILE} is missing from the store, or is damaged.")
        return self.info

    @cached_property
    def _repeated(self) -> RepeatedRun:
        return RepeatedRun.of(self.project, self.store, self.run, self.data_path)

    def _test_rows(self, board: Leaderboard, with_rows: bool) -> Evidence:
        info, notes = self._info, []
        if len(board.seeds) > 1:
            notes.append(f"What follows is for the split of seed {self.run.params['split.seed']}.")
        if info.positive_class is not None and not info.curves:
            notes.append("The run logged no ROC or calibration curves.")
        if "predicted" in info.curves and not with_rows:
            plot_errors(*info.curves["predicted"], self.scratch / "errors.png")
        else:
            plot_scores(info, "", self.scratch)
        content = read_artifact(self.store, self.run, PER_CLASS_FILE)
        classes = pd.DataFrame(**json.loads(content)) if content else pd.DataFrame()
        if len(classes) > MAX_CLASSES:
            notes.append(f"The table has the {MAX_CLASSES} largest of {len(classes):,} classes.")
        if len(classes):
            classes = classes.astype({"rows": int, "precision": float, "recall": float})
            classes = classes.nlargest(MAX_CLASSES, "rows")
        return Evidence(notes, self._pictures(_TEST_PLOTS), classes.to_dict("records"))

    def _columns(self, with_rows: bool) -> Evidence:
        # Only a pipeline run logs its importances and its learned space.
        info = self._info if self._info.importances else self._result.info
        if not info.importances:
            return Evidence(["They could not be measured for this model on these rows."])
        notes = [
            f"How much worse the validation {measure(info.objective)} gets when a column's values "
            "are shuffled, on a sample of rows. At 0, the model does at least as well without it; "
            "columns that repeat each other may all look small."
        ]
        first = list(info.importances.items())[:MAX_BARS]
        if len(first) < len(info.importances):
            measured = len(info.importances)
            notes.append(f"Shown: the first {len(first)} of the {measured} that were measured.")
        if len(info.importances) == MAX_SHUFFLED:
            notes.append("Those measured are the columns most related to the label.")
        if with_rows:  # The page draws the importances and the weights itself, as bars.
            only_space = info.model_copy(update={"importances": {}, "learned_weights": None})
            plot_model(only_space, "", self.scratch)
        return Evidence(notes, self._pictures(_SPACE_PLOT), bars=_bars(first))

    def _audit(self, with_rows: bool) -> Evidence:
        source = self._info.source
        notes = split_notes(self._repeated.config, source, self.run.metrics)
        notes += giveaway_notes(self._info.giveaways)
        if not _is_audited(self._info):
            notes.append("This run is older than the audit. Run it again to have its data audited.")
        elif not notes:
            notes.append(
                "Nothing to warn of. The audit looks for columns that give the label away, and for "
                "repeated subjects, near-copies or an order of rows that the settings do not name."
            )
        named = {"are ordered by": source.layout.time, "are grouped by": source.layout.group}
        notes += [f"The rows {how} {quoted(name)}." for how, name in named.items() if name]
        if left_out := [n for n in source.left_out if n not in source.layout.read_by_steps]:
            notes.append(f"Columns left out of the features: {listed(left_out)}.")
        if source.unlabelled_rows:
            notes.append(f"Rows left out for lack of a label: {source.unlabelled_rows:,}.")
        if source.notes and not with_rows:
            count = counted(len(source.notes), "note")
            notes.append(f"Left out, since they may quote rows: {count} on reading the file.")
        return Evidence([*notes, *(source.notes if with_rows else ())])

    def _explained(self, board: Leaderboard) -> Evidence:
        voters = [entry.runs[0] for entry in board.entries if "model.k" in entry.settings]
        if not voters:
            raise Unavailable("No model on this split predicts from neighbours.")
        notes = [
            "The model answers a row by a vote of its neighbours: the training rows that it finds "
            "nearest. The file's data rows are counted from 0."
        ]
        voter = self._of(voters[0])
        if voter is not self:
            notes.append(
                "The recommended model has no neighbours, so these are the predictions of the "
                f"best that has: {voter.run.name}."
            )
        info = voter._result.info
        columns = by_importance(list(info.source.layout.columns), info.importances)
        if len(columns) > MAX_COLUMNS:
            notes.append(
                f"Each table has {MAX_COLUMNS} of the {len(columns):,} columns: those that the "
                "neighbours share with the row, then those that matter most."
            )
        return Evidence(notes, explained=voter._explanations(columns[:MAX_COLUMNS]))

    def _data_plots(self) -> Evidence:
        trial = self._repeated.trial
        plot_data(trial.table, trial.data, trial.config, "", self.scratch)
        return Evidence(pictures=self._pictures(_DATA_PLOTS))

    def _pictures(self, captions: dict[str, str]) -> list[Picture]:
        files = {self.scratch / f"{name}.png": caption for name, caption in captions.items()}
        return [Picture(text, file.read_bytes()) for file, text in files.items() if file.exists()]

    @property
    def _result(self) -> Result:
        if isinstance(self._repeat_once, UserError):
            raise self._repeat_once
        return self._repeat_once

    @cached_property
    def _repeat_once(self) -> Result | UserError:
        """Keep a failure too, or each section would fit the model again."""
        try:
            return self._repeat()
        except UserError as error:
            return error

    def _repeat(self) -> Result:
        """The run's result with the columns' importances. Raises unless its scores repeat.

        It costs a fit of the model, as do the explanations, so the project's cache keeps both.
        """
        trial, run, folder = self._repeated.trial, self.run, self.scratch / self.run.run_id
        built = Outputs(trial.project, trial.config.experiment)
        if self.objective == trial.config.objective and built.is_intact("result"):
            result = Result.read(built.path("result"))
            if result.info.fingerprint == run.tags["fingerprint"] == trial.fingerprint:
                return result
        copy, key = partial(shutil.copytree, dirs_exist_ok=True), self._cache_key("result")
        if not trial.cache.load(key, lambda kept: copy(kept, folder)):
            remark(f"Repeating {run.name} for the report ...")
            trained = train(trial.data, trial.split, trial.config, inspect=True)
            scored = trial.config.model_copy(update={"objective": self.objective})
            evaluation = evaluate(trial.data, trial.split, trained, scored)
            self._repeated.check_scores(evaluation.metrics)
            write_evaluation(evaluation, folder, trial.fingerprint)
            trial.cache.save(key, lambda kept: copy(folder, kept))
        return Result.read(folder)

    def _explanations(self, columns: list[str]) -> list[Explained]:
        """Explain a few test rows' predictions, showing these columns of their neighbours."""
        return self._repeated.trial.cache.reuse(
            "explained",
            self._cache_key(columns),
            lambda: self._explain(columns),
            lambda found, folder: (folder / _EXPLAINED_FILE).write_bytes(_STORED.dump_json(found)),
            lambda folder: _STORED.validate_json((folder / _EXPLAINED_FILE).read_bytes()),
        )

    def _cache_key(self, part: object) -> str:
        """A cache key. It covers all of knnlab's code, since the report's is in no fingerprint."""
        fingerprint = self._repeated.trial.fingerprint
        return digest([part, self.run.run_id, fingerprint, self.objective, loaded_files()])

    def _explain(self, columns: list[str]) -> list[Explained]:
        predictions, trial = self._result.predictions, self._repeated.trial
        data, folder = trial.data, self.scratch / "examples"
        examples = Examples(trial.table, data.source, data.groups, sample_probe(data))
        examples.save(folder, list(data.source.layout.columns))
        model = fit_model(data, trial.split.train, trial.config)  # as it was tested
        model = replace(model, card=model.card.model_copy(update={"calibration": self._decision()}))
        explainer = Explainer(Predictor(model, folder, trial.project))
        titles = rows_to_explain(predictions)
        picked, test = predictions.loc[list(titles)], trial.split.test
        rows = trial.table.frame.iloc[
            test[pd.Index(data.file_rows(test)).get_indexer(picked["row"])]
        ]
        describer = Describer(explainer, rows, {name: pa.array(picked[name]) for name in picked})
        return [
            Explained.of(title, picked.iloc[row], describer.describe(row, columns))
            for row, title in enumerate(titles.values())
        ]

    def _decision(self) -> TwoClasses | None:
        """How the run decided between two classes. Its probabilities are in its predictions."""
        info, costs = self._result.info, self._repeated.config.decision.pair
        if info.positive_class is None:
            return None
        return TwoClasses(
            positive=info.positive_class, negative="", threshold=info.threshold, costs=costs
        )
