"""How each stage's value is written and read. `key` says what it was computed from."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from knnlab.data.columnar import (
    ROW,
    as_columns,
    as_frame,
    read_columns,
    read_metadata,
    write_columns,
)
from knnlab.evaluation import result as files
from knnlab.evaluation.calibration import Calibration
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.predictions import (
    ClassPredictions,
    NumberPredictions,
    Predictions,
    as_labels,
)
from knnlab.evaluation.probabilities import Probabilities
from knnlab.evaluation.result import Evaluation, FitInfo, Inspection, Trained
from knnlab.features.dataset import Dataset, Features, Source, Table
from knnlab.splitting.splits import Split

_LABEL, _DAYS, _GROUP, _CROSSED = "__label__", "__days__", "__unit__", "__crossed__"
_FIT_FILE = "fit.json"
_SHUFFLED_FILE, _SPACE_FILE = "shuffled.npz", "space.npz"
_SIDES = ("validation", "test")


def read_key(path: Path) -> str:
    stored = json.loads((path / _FIT_FILE).read_bytes()) if path.is_dir() else read_metadata(path)
    return stored["key"]


def write_table(table: Table, path: Path, key: str) -> None:
    metadata = {"key": key, "source": table.source.model_dump(mode="json")}
    write_columns(as_columns(table.frame), metadata, path)


def read_table(path: Path) -> Table:
    return Table(as_frame(read_columns(path)), Source(**read_metadata(path)["source"]))


def write_data(data: Dataset, path: Path, key: str) -> None:
    features = data.features
    beside = {
        _LABEL: data.labels,
        _DAYS: features.days,
        _GROUP: data.groups,
        _CROSSED: data.crossed,
    }
    columns = as_columns(features.frame)
    columns |= {name: column for name, column in beside.items() if column is not None}
    metadata = {"key": key, "source": data.source.model_dump(mode="json")}
    write_columns(columns, metadata, path)


def read_data(path: Path, features: bool = True) -> Dataset:
    source = Source(**read_metadata(path)["source"])
    beside = (_LABEL, _DAYS, _GROUP, _CROSSED)
    columns = read_columns(path, None if features else (ROW, *beside))
    labels, days, groups, crossed = (columns.pop(name, None) for name in beside)
    frame = as_frame(columns, len(labels))
    series = pd.Series(labels, index=frame.index, name=source.layout.target, copy=False)
    return Dataset(Features(frame, days), series, groups, source, crossed)


def write_split(split: Split, path: Path, key: str, data: Dataset) -> None:
    """One line per row in use: the training rows, then the test rows."""
    positions, padding = np.concatenate([split.train, split.test]), (0, len(split.test))
    columns = {
        "row": data.file_rows(positions).astype(np.int64, copy=False),
        "position": positions,
        "test": np.pad(np.zeros(len(split.train), bool), padding, constant_values=True),
        "fold": np.pad(split.fold, padding, constant_values=-1),
        "validates": np.pad(split.validates, padding),
    }
    if split.crossed is not None:
        columns["crossed"] = split.crossed[positions]
    write_columns(
        columns, {"key": key, "forward": split.forward, "giveaways": split.giveaways}, path
    )


def read_split(path: Path) -> Split:
    columns = read_columns(path, ("position", "test", "fold", "validates", "crossed"))
    size = np.count_nonzero(~columns["test"])
    train, test = np.split(columns["position"], [size])
    fold, validates = columns["fold"][:size], columns["validates"][:size]
    stored, crossed = read_metadata(path), None
    if "crossed" in columns:
        crossed = np.zeros(columns["position"].max() + 1, int)
        crossed[columns["position"]] = pd.factorize(columns["crossed"])[0]
    giveaways = tuple(stored["giveaways"])
    return Split(train, test, fold, validates, stored["forward"], giveaways, crossed)


def write_trained(trained: Trained, folder: Path, key: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for side in _SIDES:
        _write_arrays(getattr(trained, side), folder / f"{side}.npz")
    calibration = trained.calibration and trained.calibration.model_dump()
    stored: dict[str, object] = {"key": key, "fit": trained.fit, "calibration": calibration}
    if found := trained.inspection:
        stored["shuffled"] = found.columns
        np.savez(folder / _SPACE_FILE, placed=found.placed, points=found.points)
        if found.shuffled:
            _write_arrays(found.shuffled, folder / _SHUFFLED_FILE)
    stored["variants"] = {name: [*sides] for name, sides in trained.variants.items()}
    for name, sides in trained.variants.items():
        for side, predictions in sides.items():
            _write_arrays(predictions, folder / f"{name}-{side}.npz")
    (folder / _FIT_FILE).write_text(json.dumps(stored))


def read_trained(folder: Path) -> Trained:
    validation, test = (_read_predictions(folder / f"{side}.npz") for side in _SIDES)
    stored = json.loads((folder / _FIT_FILE).read_bytes())
    calibration: Calibration = TypeAdapter(Calibration).validate_python(stored["calibration"])
    variants = {
        name: {side: _read_predictions(folder / f"{name}-{side}.npz") for side in sides}
        for name, sides in stored["variants"].items()
    }
    inspection = None
    if (columns := stored.get("shuffled")) is not None:
        shuffled = _read_predictions(folder / _SHUFFLED_FILE) if columns else None
        inspection = Inspection(tuple(columns), shuffled, **dict(np.load(folder / _SPACE_FILE)))
    return Trained(validation, test, FitInfo(*stored["fit"]), calibration, variants, inspection)


def _write_arrays(predictions: Predictions, path: Path) -> None:
    arrays = dict(vars(predictions))
    if probabilities := arrays.pop("probabilities", None):
        arrays |= probabilities.to_arrays()
    np.savez(path, **arrays)


def _read_predictions(path: Path) -> Predictions:
    arrays = dict(np.load(path))
    if "codes" not in arrays:
        return NumberPredictions(**arrays)
    positive, costs = int(arrays.pop("positive")), tuple(arrays.pop("costs").tolist())
    probabilities = Probabilities.popped_from(arrays)
    return ClassPredictions(**arrays, probabilities=probabilities, positive=positive, costs=costs)


def write_evaluation(evaluation: Evaluation, folder: Path, key: str) -> None:
    data, trained = evaluation.data, evaluation.trained
    folder.mkdir(parents=True, exist_ok=True)
    _write_predictions(data, trained.test, folder / files.PREDICTIONS_FILE)
    _write_validation(data, trained.validation, folder / files.VALIDATION_FILE)
    trained.test.labelled(data).per_class(data.classes).to_json(
        folder / files.PER_CLASS_FILE, orient="split", index=False, double_precision=15
    )
    info = evaluation.info.model_copy(update={"fingerprint": key})
    (folder / files.INFO_FILE).write_text(info.model_dump_json(), encoding="utf-8")
    (folder / files.METRICS_FILE).write_text(json.dumps(evaluation.metrics, indent=2) + "\n")


def _write_predictions(data: Dataset, predictions: Predictions, path: Path) -> None:
    positions, names = predictions.positions, pa.array(data.classes, pa.string())
    columns = predictions.columns(names, TOP)
    columns = dict(sorted(columns.items(), key=lambda item: not item[0].startswith("top")))
    columns = {"label": as_labels(data.targets[positions], names)} | columns
    table = pa.table({"row": data.file_rows(positions)} | columns)
    # Without Arrow's schema, the dictionaries read back as plain text.
    pq.write_table(
        table,
        path,
        use_dictionary=[name for name in columns if name.startswith(("label", "top"))],
        dictionary_pagesize_limit=2**26,
        write_statistics=["row"],
        store_schema=False,
    )


def _write_validation(data: Dataset, predictions: Predictions, path: Path) -> None:
    rows = predictions.labelled(data)
    replace(rows, groups=rows.groups if len(rows.groups) else predictions.positions).write(path)
