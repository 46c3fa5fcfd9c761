"""Logs a model folder in MLflow's `python_function` flavour."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput, Run
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from knnlab.evaluation.metrics import TOP
from knnlab.model.card import Card, load_card
from knnlab.tracking.origin import knnlab_requirement
from knnlab.tracking.store import Store

MODEL_NAME = "model"


def log_model(store: Store, run: Run, folder: Path) -> str:
    """Attach the model to the run, and return its address."""
    card, run_id = load_card(folder), run.info.run_id
    tags = {"fitted_on": card.fitted_on}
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
    return logged.model_uri


def signature(card: Card) -> ModelSignature:
    """Written out, because an inferred one would refuse 1.5 in a column of whole numbers."""
    inputs = [
        ColSpec("double" if kind == "number" else "string", name)
        for name, kind in card.source.layout.columns.items()
    ]
    outputs = [
        ColSpec(kind, f"{name}_{place}", required=place == 1)
        for place in range(1, TOP + 1)
        for name, kind in (("top", "string"), ("share", "double"))
    ]
    return ModelSignature(Schema(inputs), Schema(outputs))
