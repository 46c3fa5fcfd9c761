"""Repeats a logged run on its data, for what the store does not hold: its rows and predictions."""

from dataclasses import dataclass
from functools import cached_property
from math import isclose
from pathlib import Path

import numpy as np

from knnlab.errors import UserError
from knnlab.evaluation.result import Result, shown
from knnlab.model.examples import save_examples
from knnlab.model.explain import Explainer
from knnlab.model.fitting import fit_model
from knnlab.model.model import Model
from knnlab.model.predictor import Predictor
from knnlab.progress import remark
from knnlab.report.html import Explained
from knnlab.report.neighbours import explained, pick_rows
from knnlab.runner.trial import Trial
from knnlab.tracking.logged import LoggedRun


@dataclass(frozen=True)
class Rebuilt:
    run: LoggedRun
    trial: Trial
    scratch: Path

    @cached_property
    def result(self) -> Result:
        """From the cache if possible. Raises unless it has the score that was logged."""
        result, name = self.trial.result(self.scratch / "result"), self.trial.config.objective
        if not isclose(result.metrics[name], self.run.metrics[name], abs_tol=1e-9):
            raise UserError(
                f"Today's code scores this run {shown(result.metrics[name])}, not the logged "
                f"{shown(self.run.metrics[name])}. Run it again."
            )
        return result

    @cached_property
    def model(self) -> Model:
        """Fitted on the training rows, as the one that was tested."""
        remark(f"Fitting {self.run.name} for the report ...")
        return fit_model(self.trial.data, self.trial.split.train, self.trial.config)

    def explained(self, columns: list[str]) -> list[Explained]:
        """A few test rows' predictions, with these columns of their neighbours."""
        predictions, trial = self.result.predictions, self.trial
        save_examples(trial.table, trial.data, self.scratch)
        explainer = Explainer(Predictor(self.model, self.scratch, trial.project))
        test, found = trial.split.test, []
        for line, reason in pick_rows(predictions).items():
            position = test[np.flatnonzero(trial.data.file_rows(test) == predictions["row"][line])]
            row = trial.table.frame.iloc[position]
            near = explainer.neighbors(row).to_pandas()
            found.append(explained(reason, predictions.iloc[line], row.iloc[0], near, columns))
        return found
