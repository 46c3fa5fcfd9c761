"""What `train` and `evaluate` give, and a result's folder as tracking and reports read it."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field

from knnlab.evaluation.calibration import Calibration
from knnlab.evaluation.predictions import Predictions
from knnlab.features.dataset import Dataset, Finding, Source
from knnlab.settings import Section, SplitConfig

METRICS_FILE = "metrics.json"
INFO_FILE = "result.json"
PREDICTIONS_FILE = "predictions.parquet"
PER_CLASS_FILE = "per_class.json"
VALIDATION_FILE = "validation.npz"
RESULT_FILES = (PREDICTIONS_FILE, PER_CLASS_FILE, VALIDATION_FILE, INFO_FILE, METRICS_FILE)
# The endings of the names of second scores, which stages/variants.py describes.
WITHOUT, STRICT, RANDOM = "_without_giveaways", "_strict", "_random"


def shown(score: float, places: int = 4, like: float | None = None) -> str:
    """Write a score with decimals that suit its size, or the size of the score that it is `like`.

    >>> shown(0.91234), shown(0.00031234), shown(38123.4), shown(0.0012, like=0.9)
    ('0.9123', '0.0003123', '38,123', '0.0012')
    >>> shown(-0.00001, like=0.5)
    '0.0000'
    """
    size = abs(score if like is None else like)
    if size >= 10 or 1e-12 < size < 0.01:
        places = max(places - 1 - math.floor(math.log10(size)), 0)
    return f"{score:z,.{places}f}"


def open_question(split: SplitConfig, source: Source) -> Finding | None:
    """The structure that the audit found and that this run's split, being random, ignores."""
    if split.forward or split.path or source.layout.group:
        return None
    return next((finding for finding in source.findings if finding.kind != "copies"), None)


def is_strict(split: SplitConfig, source: Source) -> bool:
    """Whether knnlab draws the test rows by groups, by time or by sets of near-copies."""
    layout = source.layout
    return bool(split.forward or layout.group or layout.near_copies) and not split.path


class FitInfo(NamedTuple):
    """What a result reports of a fitted model."""

    rows_kept: int
    learned_weights: dict[str, float] | None


class HeldOut(NamedTuple):
    """A model's predictions of rows that it was not fitted on."""

    predictions: Predictions
    fit: FitInfo


class Inspection(NamedTuple):
    """What is needed to tell which columns matter, and to plot a learned space."""

    columns: tuple[str, ...]
    # A sample of validation rows as they are, then once more with each column shuffled.
    shuffled: Predictions | None
    placed: np.ndarray  # some test rows, if the model learns a space
    points: np.ndarray  # their first two coordinates there


class Trained(NamedTuple):
    validation: Predictions
    test: Predictions
    fit: FitInfo  # of the model that predicted the test rows
    calibration: Calibration  # from the validation rows, for the test rows and the final model
    variants: dict[str, dict[str, Predictions]]  # by a variant's name, then "test" or "validation"
    inspection: Inspection | None = None


class ResultInfo(Section):
    """What there is to know of a result besides its scores."""

    fingerprint: str = ""  # set when the result is written
    source: Source
    rows_hash: str  # the file, its label column and the rows kept of it
    split_hash: str
    objective: str
    positive_class: str | None
    learned_weights: dict[str, float] | None
    confusion: dict[str, Any]  # a ConfusionTable's fields; empty for numbers
    curves: dict[str, tuple[list[float], list[float]]] = Field({})  # the x and y of other plots
    threshold: float | None = None
    giveaways: tuple[str, ...] = ()
    # Pipeline runs only. How much worse the objective is with a column shuffled, the most first.
    importances: dict[str, float] = Field({})
    space: tuple[list[float], list[float], list[str] | list[float]] | None = None  # x, y, label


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


def interval_ends(interval: tuple[float, float], score: float) -> list[str]:
    """Write the ends of a score's interval, with about one digit fewer than the score."""
    return [shown(end, 3 if abs(score) < 10 else 4, score) for end in interval]
