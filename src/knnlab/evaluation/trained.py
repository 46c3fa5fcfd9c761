"""The values that the train stage hands to the evaluate stage."""

from typing import NamedTuple

import numpy as np

from knnlab.evaluation.calibration import Calibration
from knnlab.evaluation.predictions import Predictions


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
