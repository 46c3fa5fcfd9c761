"""Stage 4: fit models, and let each predict rows that it has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knnlab.config.schema import Config
from knnlab.evaluation.calibration import Calibrator, applied
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.splits import Fold, Split
from knnlab.evaluation.trained import FitInfo, HeldOut, Trained
from knnlab.features.dataset import Dataset
from knnlab.model.fitting import check_k, fit_model, without_rare_classes
from knnlab.model.model import Model
from knnlab.stages.folds import for_each_fold
from knnlab.stages.inspection import Inspector

Shortcut = Callable[[str, Fold], HeldOut]


def train(
    data: Dataset,
    split: Split,
    config: Config,
    shortcut: Shortcut | None = None,
    inspect: bool = False,
) -> Trained:
    """Predict each fold from a model fitted without it, and the test rows from all training rows.

    Probabilities, a threshold and intervals are learned from the folds' predictions.
    A `shortcut` gives what `fit_and_predict` would, faster: sweeps reuse neighbour searches.
    With `inspect`, the models also predict rows with shuffled columns, and place some in space.
    """
    check_trainable(data, split.train, config)
    calibrator = Calibrator(data, split, config)
    inspector = Inspector(data, split) if inspect else None
    held_out = shortcut or (lambda _name, fold: fit_and_predict(data, fold, config, inspector))
    folds = for_each_fold(data, split, held_out)
    validation = Predictions.joined([fold.predictions for fold in folds])
    calibration = calibrator.fit(validation)
    test, fit = held_out("test", Fold(fit=split.train, queries=split.test))
    test = applied(calibration, test, data.classes, data.features)
    without = None
    if split.giveaways:
        without = train(data.without(split.giveaways), replace(split, giveaways=()), config)
    inspection = inspector.result if inspector else None
    return Trained(calibrator.cross_fitted(validation), test, fit, calibration, without, inspection)


def validate(data: Dataset, split: Split, config: Config, objective: str) -> LabelledPredictions:
    """The validation half of `train`, ready to be scored by `objective`."""
    check_trainable(data, split.train, config)
    calibrator = Calibrator(data, split, config)
    folds = for_each_fold(data, split, lambda _, fold: fit_and_predict(data, fold, config))
    joined = Predictions.joined([fold.predictions for fold in folds])
    return calibrator.scorable(joined, objective).labelled(data)


def fit_and_predict(
    data: Dataset, fold: Fold, config: Config, inspector: Inspector | None = None
) -> HeldOut:
    """Fit the scaler and the model to `fold.fit`, and predict `fold.queries`."""
    model = fit_model(data, fold.fit, config)
    if inspector:
        inspector.visit(model, fold)
    return HeldOut(predict(model, data, fold.queries), fit_info(model))


def predict(model: Model, data: Dataset, positions: np.ndarray) -> Predictions:
    answer = model.predict(model.encode(data.features, positions), TOP)
    return Predictions.of(positions, answer, data.classes.get_indexer(model.card.classes))


def fit_info(model: Model) -> FitInfo:
    return FitInfo(rows_kept=model.card.rows, learned_weights=model.card.learned_weights)


def check_trainable(data: Dataset, positions: np.ndarray, config: Config) -> None:
    check_k(config, len(without_rare_classes(data, positions, config)))
