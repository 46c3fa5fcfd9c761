"""Stage 4: fit models, and let each predict rows that it has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knnlab.config.schema import Config
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.predictions import FitInfo, HeldOut, Predictions, Trained
from knnlab.evaluation.splits import Fold, Split
from knnlab.features.dataset import Dataset
from knnlab.model.fitting import check_k, fit_model, without_rare_classes
from knnlab.model.model import Model
from knnlab.stages.folds import for_each_fold

Shortcut = Callable[[str, Fold], HeldOut]


def train(data: Dataset, split: Split, config: Config, shortcut: Shortcut | None = None) -> Trained:
    """Predict each fold from a model fitted without it, and the test rows from all training rows.

    A `shortcut` gives what `fit_and_predict` would, faster: sweeps reuse neighbour searches.
    """
    check_trainable(data, split.train, config)
    held_out = shortcut or (lambda _name, fold: fit_and_predict(data, fold, config))
    folds = for_each_fold(data, split, held_out)
    validation = Predictions.joined([fold.predictions for fold in folds])
    test = held_out("test", Fold(fit=split.train, queries=split.test))
    without = None
    if split.giveaways:
        without = train(data.without(split.giveaways), replace(split, giveaways=()), config)
    return Trained(validation, test.predictions, test.fit, without)


def fit_and_predict(data: Dataset, fold: Fold, config: Config) -> HeldOut:
    """Fit the scaler and the model to `fold.fit`, and predict `fold.queries`."""
    model = fit_model(data, fold.fit, config)
    return HeldOut(predict(model, data, fold.queries), fit_info(model))


def predict(model: Model, data: Dataset, positions: np.ndarray) -> Predictions:
    ranking = model.rank(model.encode(data.features, positions), TOP)
    return Predictions.of(positions, ranking, data.classes.get_indexer(model.card.classes))


def fit_info(model: Model) -> FitInfo:
    return FitInfo(rows_kept=model.card.rows, learned_weights=model.card.learned_weights)


def check_trainable(data: Dataset, positions: np.ndarray, config: Config) -> None:
    check_k(config, len(without_rare_classes(data, positions, config)))
