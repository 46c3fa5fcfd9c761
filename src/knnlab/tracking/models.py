"""Logs a model folder in MLflow's `python_function` flavour."""

import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    LoggedModel,
    LoggedModelOutput,
    Metric,
    Run,
)
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from knnlab.config.local_settings import LocalSettings
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_written_yaml
from knnlab.evaluation.calibration import TwoClasses
from knnlab.evaluation.metrics import TOP
from knnlab.inference.python_values import typed_labels
from knnlab.model.card import Card, load_card
from knnlab.model.examples import remove_ids
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.tracking.caveats import model_caveats, score_names
from knnlab.tracking.location import DATABASE
from knnlab.tracking.packing import CODE_FOLDER, copy_code, hide_environment, requirements
from knnlab.tracking.runs import CONFIG_FILE, NOTE_TAG, note_from
from knnlab.tracking.store import Store, fetch

MODEL_NAME = "model"
_TYPES = {"number": "double", "time": "datetime"}  # MLflow's, by kind of column
_LABEL_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}  # by NumPy's kind


def log_model(store: Store, run: Run, folder: Path, project: Project) -> LoggedModel:
    """Attach the model to the run, with the code that it needs, its settings and its scores.

    The training rows' ids go only to the project's own mlflow.db, unless `share_ids` is set.
    """
    card, run_id = load_card(folder), run.info.run_id
    run = store.client.get_run(run_id)  # again, to get its parameters and metrics
    tags: dict[str, str] = {"fitted_on": card.fitted_on}
    with TemporaryDirectory() as scratch, store.writing():
        packed, code = Path(scratch, MODEL_NAME), Path(scratch, CODE_FOLDER)
        if carried := copy_code(project, folder, code):
            remark(f"The logged model carries {', '.join(f'src/{name}' for name in carried)}.")
        described = {NOTE_TAG: note_from(model_caveats(run.data))}
        logged = store.client.create_logged_model(
            run.info.experiment_id, MODEL_NAME, run_id, tags | described, run.data.params
        )
        # No input example is given: it would put a row of the user's data into the MLmodel file.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(packed),
            loader_module="knnlab.tracking.pyfunc",
            data_path=str(folder),
            signature=signature(card),
            # Inferring the requirements would take eight seconds.
            pip_requirements=requirements(folder, code),
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id),
            metadata=tags,
        )
        if any("${" in text for key, text in run.data.params.items() if ".params" in key):
            file = fetch(store, f"{run.info.artifact_uri}/{CONFIG_FILE}", Path(scratch, "config"))
            config = validate(from_written_yaml(file.read_bytes()))
            hide_environment(packed / "data" / folder.name, config)
        is_private = store.location.database == store.location.root / DATABASE
        if not (is_private or LocalSettings.of(project, card.experiment).share_ids):
            remove_ids(packed / "data" / folder.name)
        if carried:
            code.rename(packed / CODE_FOLDER)
        store.client.log_model_artifacts(logged.model_id, str(packed))
        _link_scores(store, run, logged, card)
        store.client.finalize_logged_model(logged.model_id, "READY")
        store.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    return logged


def _link_scores(store: Store, run: Run, model: LoggedModel, card: Card) -> None:
    """Name the run's data file as its dataset, and show its scores on that file under the model."""
    run_id, tags = run.info.run_id, run.data.tags
    inputs = card.source.layout.inputs
    columns = [{"name": name, "type": _TYPES.get(kind, "string")} for name, kind in inputs.items()]
    dataset = Dataset(
        tags["data.file"],
        card.source.sha256[:8],
        "local",
        json.dumps({"uri": run.data.params["data.path"]}),
        schema=json.dumps({"mlflow_colspec": columns}),
        profile=json.dumps({"num_rows": card.source.rows}),
    )
    context = InputTag("mlflow.data.context", "training")
    used = [DatasetInput(dataset, [context])]
    try:
        store.client.log_inputs(run_id, used)
    except MlflowException:  # Another process added this dataset at the same moment. Try again.
        store.client.log_inputs(run_id, used)
    goal = run.data.params["objective"]
    names = {*score_names(goal), f"{goal}_low", f"{goal}_high"} & run.data.metrics.keys()
    # Reusing each metric's timestamp keeps MLflow from showing it as a second point of the run.
    scores = [
        Metric(name, first.value, first.timestamp, 0, model.model_id, dataset.name, dataset.digest)
        for name in sorted(names)
        for first in store.client.get_metric_history(run_id, name)[:1]
    ]
    store.client.log_batch(run_id, metrics=scores)


def model_of(store: Store, run_id: str) -> LoggedModel | None:
    """The model that was last logged for this run, if any."""
    outputs = store.client.get_run(run_id).outputs
    newest = outputs.model_outputs[-1:] if outputs else []
    return store.client.get_logged_model(newest[0].model_id) if newest else None


def signature(card: Card) -> ModelSignature:
    """The model's MLflow signature. Inputs are untyped, and knnlab itself checks their values.

    MLflow's `double` refuses a column of integers, and its `string` a date or a numbered category.
    """
    inputs = [ColSpec(AnyType(), name) for name in card.source.layout.inputs]
    label = _LABEL_TYPES.get(typed_labels(card).dtype.kind, "string")
    outputs = [
        ColSpec(kind, f"{name}_{place}", required=place == 1)
        for place in range(1, TOP + 1)
        for name, kind in (("top", label), ("share", "double"))
    ]
    if not card.classes:
        outputs = [ColSpec("double", name) for name in ("prediction", "low", "high")]
    elif isinstance(card.calibration, TwoClasses):
        outputs.append(ColSpec("double", "probability"))
    outputs.append(ColSpec("boolean", "unfamiliar"))
    params = [ParamSpec(name, "boolean", False) for name in ("probabilities", "explain")]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(params))
