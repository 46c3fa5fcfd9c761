"""What `train` hands to `evaluate`."""

from typing import NamedTuple

from knnlab.evaluation.calibration import Calibration
from knnlab.evaluation.predictions import Predictions


class FitInfo(NamedTuple):
    """What a result reports of a fitted model."""

    rows_kept: int
    learned_weights: dict[str, float] | None


class HeldOut(NamedTuple):
    predictions: Predictions
    fit: FitInfo


class Trained(NamedTuple):
    validation: Predictions
    test: Predictions
    fit: FitInfo  # of the model that predicted the test rows
    calibration: Calibration  # from the validation rows, for the test rows and the final model
    without: "Trained | None" = None  # the same without the features that give the label away
