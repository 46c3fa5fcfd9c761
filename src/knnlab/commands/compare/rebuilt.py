"""Repeats a logged run on its data, for what the store does not hold: its rows and predictions."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from math import isclose
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from knnlab.config.code import loaded_files
from knnlab.config.identity import digest
from knnlab.errors import UserError
from knnlab.evaluation.result import Result, shown
from knnlab.inference.explain import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.examples import Examples, sample_probe
from knnlab.progress import remark
from knnlab.report.explanation import Explained, for_report, rows_to_explain
from knnlab.runner.artifacts import write_evaluation
from knnlab.runner.outputs import Outputs
from knnlab.runner.trial import Trial
from knnlab.stages.evaluate import evaluate
from knnlab.stages.fit import fit_model
from knnlab.stages.train import train
from knnlab.tracking.logged import LoggedRun

_EXPLAINED_FILE, _STORED = "explained.json", TypeAdapter(list[Explained])


class Unavailable(UserError):
    """Why a part of the report cannot be made, in words that quote no row."""


@dataclass(frozen=True)
class Rebuilt:
    run: LoggedRun
    trial: Trial
    objective: str  # the report's, which need not be the run's own
    scratch: Path

    @cached_property
    def result(self) -> Result:
        """With the columns' importances. Raises unless it has the scores that were logged."""
        trial, config, folder = self.trial, self.trial.config, self.scratch / "result"
        built = Outputs(trial.project, config.experiment)
        if self.objective == config.objective and built.is_intact("result"):
            result = Result.read(built.path("result"))
            if result.info.fingerprint == self.run.tags["fingerprint"] == trial.fingerprint:
                return result
        key = self._key("result")
        cached = trial.cache.load(key, lambda kept: _copy(kept, folder))
        if not cached:
            remark(f"Repeating {self.run.name} for the report ...")
            trained = train(trial.data, trial.split, config, inspect=True)
            scored = config.model_copy(update={"objective": self.objective})
            evaluation = evaluate(trial.data, trial.split, trained, scored)
            write_evaluation(evaluation, folder, trial.fingerprint)
        result = Result.read(folder)
        for name in (f"val_{self.objective}", self.objective):
            if not isclose(result.metrics[name], self.run.metrics[name], abs_tol=1e-9):
                raise Unavailable(
                    f"Today's code gives this run a {name} of {shown(result.metrics[name])}, "
                    f"not the logged {shown(self.run.metrics[name])}. Run it again."
                )
        if not cached:
            trial.cache.save(key, lambda kept: _copy(folder, kept))
        return result

    def explained(self, columns: list[str]) -> list[Explained]:
        """A few test rows' predictions, with these columns of their neighbours."""
        return self.trial.cache.reuse(
            "explained",
            self._key(columns),
            lambda: self._explain(columns),
            lambda found, folder: (folder / _EXPLAINED_FILE).write_bytes(_STORED.dump_json(found)),
            lambda folder: _STORED.validate_json((folder / _EXPLAINED_FILE).read_bytes()),
        )

    def _key(self, part: object) -> str:
        """Covers the report's own code too, which is in no fingerprint."""
        return digest([part, self.trial.fingerprint, self.objective, loaded_files()])

    def _explain(self, columns: list[str]) -> list[Explained]:
        predictions, trial = self.result.predictions, self.trial
        data = trial.data
        examples = Examples(trial.table, data.source, data.groups, sample_probe(data))
        examples.save(self.scratch, list(data.source.layout.columns))
        model = fit_model(trial.data, trial.split.train, trial.config)  # as it was tested
        explainer = Explainer(Predictor(model, self.scratch, trial.project))
        test, found = trial.split.test, []
        for line, reason in rows_to_explain(predictions).items():
            position = test[np.flatnonzero(trial.data.file_rows(test) == predictions["row"][line])]
            row = trial.table.frame.iloc[position]
            near = explainer.neighbors(row)
            found.append(for_report(reason, predictions.iloc[line], row.iloc[0], near, columns))
        return found


def _copy(source: Path, target: Path) -> Path:
    return shutil.copytree(source, target, dirs_exist_ok=True)
