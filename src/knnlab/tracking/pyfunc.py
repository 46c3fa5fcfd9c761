"""The loader that MLflow calls for `mlflow models serve` and `mlflow.pyfunc.load_model`."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from mlflow.exceptions import MlflowException

from knnlab.config.local_settings import LocalSettings
from knnlab.errors import UserError
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer
from knnlab.model.card import load_card
from knnlab.project import Project
from knnlab.tracking.packing import CODE_FOLDER, CarriedCode, load_trusting, runs_own_code


@dataclass(frozen=True)
class ServedModel:
    predictor: Predictor
    code: CarriedCode

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        try:
            with self.code.imported():
                return answer(self.predictor, rows)
        except UserError as error:  # the server hides the message of any other exception
            raise MlflowException.invalid_parameter_value(str(error)) from None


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
