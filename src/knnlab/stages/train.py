"""Stage 4: fit the model, and predict each validation fold from a model fitted without it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from knnlab.config.schema import Config, KnnModel
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.splits import Fold, Split
from knnlab.features.dataset import Dataset
from knnlab.model.card import load_card
from knnlab.model.files import load_fitted_rows, load_model, save_card, save_model
from knnlab.model.fitting import check_k, complete_model, fit_card, fit_model, without_rare_classes
from knnlab.model.model import Model
from knnlab.neighbors.votes import Ranking
from knnlab.progress import progress

_VALIDATION_FILE = "validation.npz"


@dataclass(frozen=True)
class Predictions:
    """The best classes of the rows at `positions`, as codes of the dataset's classes."""

    positions: np.ndarray
    codes: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, positions: np.ndarray, ranking: Ranking, classes: np.ndarray) -> "Predictions":
        """`classes` holds the dataset's code for each of the model's."""
        codes = np.append(classes, -1).astype(np.int32)[ranking.codes]
        return cls(positions, codes, ranking.shares)


FoldPredictor = Callable[[int, Fold], Predictions]


def check_trainable(data: Dataset, split: Split, config: Config) -> None:
    check_k(config, len(without_rare_classes(data, split.train, config)))


def train(data: Dataset, split: Split, config: Config, key: str = "") -> Model:
    return fit_model(data, split.train, config, key=key)


def write_trained(data: Dataset, split: Split, config: Config, key: str, folder: Path) -> None:
    """A kNN's card and rows are enough: its index is quicker to build again than to store."""
    if isinstance(config.model, KnnModel):
        save_card(*fit_card(data, split.train, config, key=key), folder)
    else:
        save_model(train(data, split, config, key), folder)


def read_trained(data: Dataset, config: Config, folder: Path) -> Model:
    if isinstance(config.model, KnnModel):
        return complete_model(load_card(folder), load_fitted_rows(folder), data, config.threads)
    return load_model(folder, trusted_types=config.trusted_types, threads=config.threads)


def refit(data: Dataset, config: Config, key: str) -> Model:
    """The model to use. It has seen the test rows, so no score may come from it."""
    everything = np.arange(len(data.labels))
    check_k(config, len(without_rare_classes(data, everything, config)))
    return fit_model(data, everything, config, key=key, fitted_on="all labelled rows")


def predict(model: Model, data: Dataset, positions: np.ndarray) -> Predictions:
    ranking = model.rank(model.encode(data.features, positions), TOP)
    return Predictions.of(positions, ranking, model_classes(model, data))


def model_classes(model: Model, data: Dataset) -> np.ndarray:
    return data.classes.get_indexer(model.card.classes)


def validate(
    data: Dataset, split: Split, config: Config, predictor: FoldPredictor | None = None
) -> Predictions:
    """Predict every validation row, in file order. `predictor` may take a shorter way per fold."""
    parts = []
    with progress("Validating", int(split.validates.sum())) as advance:
        for number, fold in enumerate(split.folds(data.groups)):
            if predictor:
                parts.append(predictor(number, fold))
            else:
                parts.append(predict(fit_model(data, fold.fit, config), data, fold.queries))
            advance(len(fold.queries))
    order = np.argsort(np.concatenate([part.positions for part in parts]))
    arrays = zip(*((part.positions, part.codes, part.shares) for part in parts), strict=True)
    return Predictions(*(np.concatenate(pieces)[order] for pieces in arrays))


def write_validation(predictions: Predictions, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / _VALIDATION_FILE, **vars(predictions))


def read_validation(folder: Path) -> Predictions:
    with np.load(folder / _VALIDATION_FILE) as arrays:
        return Predictions(**arrays)
