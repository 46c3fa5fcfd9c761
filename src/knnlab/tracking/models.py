"""Logs a model folder in MLflow's `python_function` flavour."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import LoggedModel, LoggedModelOutput, Run
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from knnlab.evaluation.metrics import TOP
from knnlab.model.card import Card, load_card
from knnlab.tracking.origin import knnlab_requirement
from knnlab.tracking.store import Store

MODEL_NAME = "model"


def log_model(store: Store, run: Run, folder: Path) -> LoggedModel:
    """Attach the model to the run."""
    card, run_id = load_card(folder), run.info.run_id
    tags: dict[str, str] = {"fitted_on": card.fitted_on}
    with TemporaryDirectory() as scratch, store.writing():
        logged = store.client.create_logged_model(run.info.experiment_id, MODEL_NAME, run_id, tags)
        packed = Path(scratch, MODEL_NAME)
        # An example would put one of the user's rows into the model's description.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(packed),
            loader_module="knnlab.tracking.pyfunc",
            data_path=str(folder),
            signature=signature(card),
            # Inferring the requirements would take eight seconds.
            pip_requirements=[knnlab_requirement()],
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id),
            metadata=tags,
        )
        store.client.log_model_artifacts(logged.model_id, str(packed))
        store.client.finalize_logged_model(logged.model_id, "READY")
        store.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    return logged


def model_of(store: Store, run_id: str) -> LoggedModel | None:
    outputs = store.client.get_run(run_id).outputs
    newest = outputs.model_outputs[-1:] if outputs else []
    return store.client.get_logged_model(newest[0].model_id) if newest else None


def signature(card: Card) -> ModelSignature:
    """Inputs are named but untyped, and knnlab checks their values as it does a file's.

    MLflow's `double` refuses a column of integers, and its `string` a date or a numbered category.
    """
    inputs = [ColSpec(AnyType(), name) for name in card.source.layout.inputs]
    outputs = [
        ColSpec(kind, f"{name}_{place}", required=place == 1)
        for place in range(1, TOP + 1)
        for name, kind in (("top", "string"), ("share", "double"))
    ]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))
