"""Turns a config and its result into the tags, parameters, metrics and files of an MLflow run.

A result of `dvc repro` is also logged here, with its plots and model.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import pandas as pd

from knnlab.config.identity import code_hash
from knnlab.config.logged_config import as_params, file_name, logged_text, logged_yaml
from knnlab.config.schema import Config
from knnlab.evaluation import result as files
from knnlab.evaluation.result import Result
from knnlab.progress import say
from knnlab.project import Project
from knnlab.report.describe import is_ordered, notes
from knnlab.report.run_names import run_name, settings_mark
from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.tracking.caveats import second_scores
from knnlab.tracking.location import SIMULATED
from knnlab.tracking.models import log_model, model_of
from knnlab.tracking.origin import git_tags
from knnlab.tracking.runs import (
    CONFIG_FILE,
    NOTE_TAG,
    Record,
    Run,
    log_curves,
    log_folder,
    log_once,
    new_run,
    note_from,
    sole_finished,
)
from knnlab.tracking.store import Store

Kind = Literal["pipeline", "run", "sweep", "trial", "tune"]
MAX_CLASS_METRICS = 50  # beyond this, per-class scores are only in the run's table
_NUMBER = re.compile(r"model\.(?!memory_gb)[\w.]+=-?\d+(\.\d+)?(e[-+]\d+)?")
_LEFT_IN = "model.left_in"  # a tag: the folder of a model that was too large to log


def mlflow_experiment(project: Project, config: Config) -> str:
    return config.experiment + (SIMULATED if project.is_sample(config.data.path) else "")


def base_record(
    project: Project, config: Config, kind: Kind, tags: Mapping[str, str], name: str = ""
) -> Record:
    """What is known of a run before it has a result. `name` replaces the plain `run_name`."""
    known = {
        "kind": kind,
        "experiment": config.experiment,
        "data.file": file_name(config),
        "code": code_hash(project, config),
        "knnlab.version": version("knnlab"),
        "mlflow.source.name": "dvc repro" if kind == "pipeline" else "knnlab",
        **git_tags(project.root),
    }
    name = (name or run_name(config)) + settings_mark(config)
    params = as_params(config)
    # MLflow sorts parameters as text, so the model's numbers are metrics as well.
    numbers = {
        key: float(text) for key, text in params.items() if _NUMBER.fullmatch(f"{key}={text}")
    }
    return Record(mlflow_experiment(project, config), name, known | dict(tags), params, numbers)


def result_record(
    base: Record, config: Config, result: Result, seconds: Mapping[str, float]
) -> Record:
    info, note = result.info, logged_text(config, " ".join(notes(config, result)))
    tags = {
        "fingerprint": info.fingerprint,
        "data.sha256": info.source.sha256,
        "data.rows": str(info.source.rows),
        "data.rows_hash": info.rows_hash,
        "data.time_ordered": json.dumps(is_ordered(config, info.source)),
        "data.group": " + ".join(info.source.layout.subject_columns),
        "split.hash": info.split_hash,
        "positive_class": info.positive_class,
        NOTE_TAG: note_from([note, *second_scores(result.metrics, config.objective)]),
    }
    weights, losses = info.learned_weights or {}, info.importances
    metrics = {
        **result.metrics,
        **_per_class(result),
        **dict(zip(metric_names("weight", list(weights)), weights.values(), strict=True)),
        **dict(zip(metric_names("importance", list(losses)), losses.values(), strict=True)),
        **{f"seconds/{stage}": spent for stage, spent in seconds.items()},
        "n_unlabelled": info.source.unlabelled_rows,
        **base.metrics,
    }
    known = {name: text for name, text in tags.items() if text} | dict(base.tags)
    return Record(base.experiment, base.name, known, base.params, metrics, sum(seconds.values()))


def log_result_files(store: Store, run: Run, config: Config, result: Result | None) -> None:
    """Log the resolved config, and the files that `knnlab compare` reads, but no predictions."""
    with TemporaryDirectory() as scratch:
        Path(scratch, CONFIG_FILE).write_text(logged_yaml(config), encoding="utf-8")
        if result:
            for name in (files.INFO_FILE, files.PER_CLASS_FILE, files.VALIDATION_FILE):
                shutil.copyfile(result.folder / name, Path(scratch, name))
        log_folder(store, run, Path(scratch))
    if result and result.info.positive_class is not None and run.data.tags["kind"] != "trial":
        # A metric's step is a whole number, so x is in percent.
        curves = {
            f"curve/{name}": {round(100 * x): y for x, y in zip(*points, strict=True)}
            for name, points in result.info.curves.items()
        }
        log_curves(store, run, curves)


def _per_class(result: Result) -> dict[str, float]:
    confusion = result.info.confusion
    if not confusion or confusion["pooled_classes"] + len(confusion["labels"]) > MAX_CLASS_METRICS:
        return {}
    table = pd.DataFrame(**json.loads((result.folder / files.PER_CLASS_FILE).read_bytes()))
    return {
        name: score
        for column in ("precision", "recall")
        for name, score in zip(
            metric_names(column, list(table["label"])), table[column], strict=True
        )
        if pd.notna(score)
    }


def metric_names(prefix: str, labels: list[str]) -> list[str]:
    """A distinct metric name for each label, made only of characters that MLflow allows.

    >>> metric_names("recall", ["a b", ">50K", "<50K"])
    ['recall/a b', 'recall/_50K', 'recall/_50K_2']
    """
    names: dict[str, None] = {}
    for label in labels:
        name = legal = f"{prefix}/" + re.sub(r"[^\w .-]|^\.", "_", label)[:200]
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{legal}_{repeat}"
        names[name] = None
    return list(names)


def run_of(store: Store, pipeline: DvcExperiment) -> Run:
    """Return the one finished run of the pipeline's result, logging it if there is none."""
    result, experiment = pipeline.result(), mlflow_experiment(pipeline.project, pipeline.config)
    same = {"kind": "pipeline", "fingerprint": result.info.fingerprint}
    run = sole_finished(store, experiment, same)
    if run is None:
        return log_once(store, experiment, same, lambda: _log_pipeline(store, pipeline, result))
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


def _log_pipeline(store: Store, pipeline: DvcExperiment, result: Result) -> Run:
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
