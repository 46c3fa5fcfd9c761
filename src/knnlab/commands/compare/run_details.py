"""Computes what the report needs and the store lacks: a run's importances and its neighbours."""

import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from knnlab.commands.repeat import RepeatedRun
from knnlab.config.code import loaded_files
from knnlab.config.identity import digest
from knnlab.evaluation.result import Result
from knnlab.inference.explain import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.examples import Examples, sample_probe
from knnlab.progress import remark
from knnlab.report.explanation import Explained, for_report, rows_to_explain
from knnlab.runner.artifacts import write_evaluation
from knnlab.runner.outputs import Outputs
from knnlab.stages.evaluate import evaluate
from knnlab.stages.fit import fit_model
from knnlab.stages.train import train

_EXPLAINED_FILE, _STORED = "explained.json", TypeAdapter(list[Explained])


@dataclass(frozen=True)
class RunDetails:
    """Both parts are kept in the project's cache, since each costs a fit of the model."""

    repeated: RepeatedRun
    objective: str  # the report's, which need not be the run's own
    scratch: Path

    @cached_property
    def result(self) -> Result:
        """The run's result with the columns' importances. Raises unless its scores repeat."""
        trial, run, folder = self.repeated.trial, self.repeated.run, self.scratch / "result"
        built = Outputs(trial.project, trial.config.experiment)
        if self.objective == trial.config.objective and built.is_intact("result"):
            result = Result.read(built.path("result"))
            if result.info.fingerprint == run.tags["fingerprint"] == trial.fingerprint:
                return result
        copy, key = partial(shutil.copytree, dirs_exist_ok=True), self._key("result")
        if not trial.cache.load(key, lambda kept: copy(kept, folder)):
            remark(f"Repeating {run.name} for the report ...")
            trained = train(trial.data, trial.split, trial.config, inspect=True)
            scored = trial.config.model_copy(update={"objective": self.objective})
            evaluation = evaluate(trial.data, trial.split, trained, scored)
            self.repeated.check_scores(evaluation.metrics)
            write_evaluation(evaluation, folder, trial.fingerprint)
            trial.cache.save(key, lambda kept: copy(folder, kept))
        return Result.read(folder)

    def explained(self, columns: list[str]) -> list[Explained]:
        """Explain a few test rows' predictions, showing these columns of their neighbours."""
        return self.repeated.trial.cache.reuse(
            "explained",
            self._key(columns),
            lambda: self._explain(columns),
            lambda found, folder: (folder / _EXPLAINED_FILE).write_bytes(_STORED.dump_json(found)),
            lambda folder: _STORED.validate_json((folder / _EXPLAINED_FILE).read_bytes()),
        )

    def _key(self, part: object) -> str:
        """A cache key. It covers all of knnlab's code, since the report's is in no fingerprint."""
        run, trial = self.repeated.run, self.repeated.trial
        return digest([part, run.run_id, trial.fingerprint, self.objective, loaded_files()])

    def _explain(self, columns: list[str]) -> list[Explained]:
        predictions, trial = self.result.predictions, self.repeated.trial
        data = trial.data
        examples = Examples(trial.table, data.source, data.groups, sample_probe(data))
        examples.save(self.scratch, list(data.source.layout.columns))
        model = fit_model(trial.data, trial.split.train, trial.config)  # as it was tested
        explainer = Explainer(Predictor(model, self.scratch, trial.project))
        test, found = trial.split.test, []
        for line, title in rows_to_explain(predictions).items():
            position = test[np.flatnonzero(trial.data.file_rows(test) == predictions["row"][line])]
            row = trial.table.frame.iloc[position]
            near = explainer.neighbors(row)
            found.append(for_report(title, predictions.iloc[line], row.iloc[0], near, columns))
        return found
