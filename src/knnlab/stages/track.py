"""The pipeline's last stage: log whichever of the workspace's results the store lacks."""

import os
from pathlib import Path

from knnlab.config.experiments import pipeline_sections
from knnlab.config.project import Project
from knnlab.evaluation.result import Result
from knnlab.stages.pipeline import Pipeline
from knnlab.stages.records import base_record, log_result_files, mlflow_experiment, result_record
from knnlab.tracking.location import Location
from knnlab.tracking.runs import close_abandoned, discard, log_folder, new_run
from knnlab.tracking.store import Run, Store, open_store

CURRENT_TAG = "current"


def track(project: Project) -> None:
    # A queued or temporary DVC experiment runs in a copy; its run belongs in the real store.
    workspace = Path(os.environ.get("DVC_ROOT") or project.root).resolve()
    with open_store(Location.of(workspace)) as store, store.writing():
        close_abandoned(store)
        for experiment in pipeline_sections(project):
            run = _run_of(store, Pipeline.open(project, experiment))
            if workspace == project.root.resolve():
                _make_current(store, run, experiment)


def _run_of(store: Store, pipeline: Pipeline) -> Run:
    result = pipeline.result()
    experiment_id = store.experiment_id(mlflow_experiment(pipeline.project, pipeline.config))
    same = {"kind": "pipeline", "fingerprint": result.facts.fingerprint}
    runs = store.runs(same, experiment_ids=[experiment_id])
    finished = [run for run in runs if run.info.status == "FINISHED"]
    for run in runs:
        if run.info.status in ("KILLED", "FAILED"):
            discard(store, run)  # an earlier attempt at logging this very result
    return finished[-1] if finished else _log(store, pipeline, result)


def _log(store: Store, pipeline: Pipeline, result: Result) -> Run:
    config, model = pipeline.config, pipeline.folder / "model"
    tags = {"dvc.experiment": name} if (name := os.environ.get("DVC_EXP_NAME")) else {}
    megabytes = sum(file.stat().st_size for file in model.rglob("*")) / 1e6
    too_large = megabytes > config.tracking.max_model_mb
    if too_large:
        tags["model.left_in"] = model.relative_to(pipeline.project.root).as_posix()
        print(
            f"The {megabytes:,.0f} MB model stays in {tags['model.left_in']}. To copy such models "
            "into MLflow, raise tracking.max_model_mb."
        )
    base = base_record(pipeline.project, config, "pipeline", tags)
    with new_run(store, result_record(base, config, result, pipeline.seconds())) as run:
        log_result_files(store, run, config, result)
        for plots in pipeline.plots.iterdir():
            log_folder(store, run, plots, "plots")
        if not too_large:
            from knnlab.tracking.models import log_model

            log_model(store, run, model)
    print(f"Logged {base.name} to the MLflow experiment {base.experiment}.")
    return run


def _make_current(store: Store, run: Run, experiment: str) -> None:
    tagged = {r.info.run_id for r in store.runs({"experiment": experiment, CURRENT_TAG: "true"})}
    for run_id in tagged - {run.info.run_id}:
        store.client.delete_tag(run_id, CURRENT_TAG)
    if run.info.run_id not in tagged:
        store.client.set_tag(run.info.run_id, CURRENT_TAG, "true")
