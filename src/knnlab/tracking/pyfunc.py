"""The loader that MLflow calls for `mlflow models serve` and `mlflow.pyfunc.load_model`."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from mlflow.exceptions import MlflowException

from knnlab.config.project import Project
from knnlab.errors import UserError
from knnlab.model.predictor import Predictor
from knnlab.model.requests import answer


@dataclass(frozen=True)
class ServedModel:
    predictor: Predictor

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        try:
            return answer(self.predictor, rows)
        except UserError as error:  # the server hides the message of any other exception
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _load_pyfunc(data_path: str) -> ServedModel:
    # The project around the working folder, not around the model, which could bring its own src/.
    return ServedModel(Predictor.load(Path(data_path), Project.around(Path.cwd())))
