"""A result's folder, as `evaluate` writes it and as tracking and reports read it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from knnlab.config.schema import Section
from knnlab.evaluation.predictions import Trained
from knnlab.features.dataset import Dataset, Source

METRICS_FILE = "metrics.json"
INFO_FILE = "result.json"
PREDICTIONS_FILE = "predictions.parquet"
PER_CLASS_FILE = "per_class.json"
VALIDATION_FILE = "validation.npz"
RESULT_FILES = (PREDICTIONS_FILE, PER_CLASS_FILE, VALIDATION_FILE, INFO_FILE, METRICS_FILE)
WITHOUT = "_without_giveaways"  # ends the name of a score


class ResultInfo(Section):
    """What there is to know of a result besides its scores."""

    fingerprint: str = ""  # set when the result is written
    source: Source
    rows_hash: str  # the file, its label column and the rows kept of it
    split_hash: str
    objective: str
    positive_class: str | None
    learned_weights: dict[str, float] | None
    confusion: dict[str, Any]  # a ConfusionTable's fields
    giveaways: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evaluation:
    """A result in memory."""

    metrics: dict[str, float]
    info: ResultInfo
    data: Dataset
    trained: Trained


@dataclass(frozen=True)
class Result:
    folder: Path
    metrics: dict[str, float]
    info: ResultInfo = field(repr=False)

    @property
    def predictions(self) -> pd.DataFrame:
        """A line per test row."""
        return pd.read_parquet(self.folder / PREDICTIONS_FILE)

    @classmethod
    def read(cls, folder: Path) -> Self:
        metrics = json.loads((folder / METRICS_FILE).read_bytes())
        return cls(
            folder, metrics, ResultInfo.model_validate_json((folder / INFO_FILE).read_bytes())
        )
