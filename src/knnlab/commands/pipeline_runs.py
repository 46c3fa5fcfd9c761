"""Logs a result of `dvc repro`, with its plots and model, unless the store already has it."""

import os

from knnlab.commands.records import base_record, log_result_files, mlflow_experiment, result_record
from knnlab.evaluation.result import Result
from knnlab.progress import say
from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.tracking.models import log_model, model_of
from knnlab.tracking.runs import Run, log_folder, log_once, new_run, sole_finished
from knnlab.tracking.store import Store

_LEFT_IN = "model.left_in"  # a tag: the folder of a model that was too large to log


def run_of(store: Store, pipeline: DvcExperiment) -> Run:
    """Return the one finished run of the pipeline's result, logging it if there is none."""
    result, experiment = pipeline.result(), mlflow_experiment(pipeline.project, pipeline.config)
    same = {"kind": "pipeline", "fingerprint": result.info.fingerprint}
    run = sole_finished(store, experiment, same)
    if run is None:
        return log_once(store, experiment, same, lambda: _log(store, pipeline, result))
    if _LEFT_IN in run.data.tags and _megabytes(pipeline) <= pipeline.config.tracking.max_model_mb:
        _add_model(store, run, pipeline)
    return run


def _megabytes(pipeline: DvcExperiment) -> float:
    return sum(file.stat().st_size for file in (pipeline.folder / "model").rglob("*")) / 1e6


def _add_model(store: Store, run: Run, pipeline: DvcExperiment) -> None:
    """Copy a model that an earlier, lower limit kept out of the store."""
    if model_of(store, run.info.run_id) is None:
        log_model(store, run, pipeline.folder / "model", pipeline.project)
        say(f"Copied the model of {pipeline.config.experiment} into MLflow.")
    store.client.delete_tag(run.info.run_id, _LEFT_IN)


def _log(store: Store, pipeline: DvcExperiment, result: Result) -> Run:
    config, model = pipeline.config, pipeline.folder / "model"
    tags = {"dvc.experiment": name} if (name := os.environ.get("DVC_EXP_NAME")) else {}
    megabytes = _megabytes(pipeline)
    too_large = megabytes > config.tracking.max_model_mb
    if too_large:
        tags[_LEFT_IN] = model.relative_to(pipeline.project.root).as_posix()
        say(
            f"The {megabytes:,.0f} MB model stays in {tags[_LEFT_IN]}. To copy such models "
            "into MLflow, raise tracking.max_model_mb."
        )
    base = base_record(pipeline.project, config, "pipeline", tags)
    with new_run(store, result_record(base, config, result, pipeline.outputs.seconds())) as run:
        log_result_files(store, run, config, result)
        for plots in ("plots/data", "plots/model"):
            log_folder(store, run, pipeline.outputs.path(plots), "plots")
        if not too_large:
            log_model(store, run, model, pipeline.project)
    where = store.client.get_experiment(run.info.experiment_id).name
    say(f"Logged {base.name} to the MLflow experiment {where}.")
    return run
