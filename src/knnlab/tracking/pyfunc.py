"""The loader that MLflow calls for `mlflow models serve` and `mlflow.pyfunc.load_model`."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from knnlab.config.local_settings import LocalSettings
from knnlab.errors import UserError
from knnlab.evaluation.metrics import TOP
from knnlab.inference.class_probabilities import probability_columns
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer, describe, parsed
from knnlab.model.card import load_card
from knnlab.project import Project
from knnlab.tracking.packing import CODE_FOLDER, CarriedCode, load_trusting, runs_own_code

_ALLOW_EXPLAINING = "KNNLAB_EXPLAIN"


@dataclass(frozen=True)
class ServedModel:
    predictor: Predictor
    code: CarriedCode

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The answers, with more columns if the parameter `probabilities` or `explain` is true."""
        is_allowed = os.environ.get(_ALLOW_EXPLAINING) == "1"
        # MLflow passes no parameters to a model that was logged before there were any.
        explains = (params or {}).get("explain", is_allowed)
        try:
            if explains and not is_allowed:
                raise UserError(
                    "An explanation shows training rows, so it must be allowed where the model "
                    f"runs. Set the environment variable {_ALLOW_EXPLAINING}=1 there."
                )
            with self.code.imported():
                answers = answer(self.predictor, rows)
                if (params or {}).get("probabilities"):
                    made = self.predictor.predict(parsed(self.predictor, rows, None), TOP)
                    columns = probability_columns(self.predictor.card, made)
                    answers = pd.concat([answers, pd.DataFrame(columns, rows.index)], axis=1)
                if explains:
                    frame = parsed(self.predictor, rows, None)
                    answers["explanation"] = describe(self._explainer, frame)
                return answers
        except UserError as error:  # the server hides the message of any other exception
            raise MlflowException.invalid_parameter_value(str(error)) from None

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.predictor)


def _load_pyfunc(data_path: str) -> ServedModel:
    folder = Path(data_path).resolve()
    code = CarriedCode(folder.parents[1] / CODE_FOLDER)
    around = Project.around(Path.cwd())
    threads = LocalSettings.of(around, load_card(folder).experiment).threads
    project = code.project if code.project.src.is_dir() else None
    if not project and around and runs_own_code(folder, around):  # logged without its code
        project = around
    # MLflow runs whichever loader a model names, so the caller already trusts this model.
    with code.imported():
        predictor = load_trusting(folder, project, threads)
    return ServedModel(predictor, code)
