"""Fits a model. All that learns is called from here, and sees only the rows that it is given."""

import numpy as np

from knnlab.config.schema import (
    Config,
    KnnModel,
    LearnedScaler,
    ModelConfig,
    NeighborModel,
    RerankedModel,
    SklearnModel,
)
from knnlab.errors import UserError
from knnlab.features.dataset import Dataset
from knnlab.features.encoding import Encoder
from knnlab.features.scaling import fit_encoder
from knnlab.model.backends import Backend, KnnBackend, RerankedBackend, Rows, knn_params
from knnlab.model.card import Card, FittedOn
from knnlab.model.label_params import coded_params
from knnlab.model.model import Model
from knnlab.neighbors.classifier import KNNClassifier


def fit_model(
    data: Dataset,
    positions: np.ndarray,
    config: Config,
    *,
    key: str = "",
    fitted_on: FittedOn = "training rows",
) -> Model:
    card, kept = fit_card(data, positions, config, key=key, fitted_on=fitted_on)
    return complete_model(card, kept, data, config.threads)


def fit_card(
    data: Dataset,
    positions: np.ndarray,
    config: Config,
    *,
    key: str = "",
    fitted_on: FittedOn = "training rows",
) -> tuple[Card, np.ndarray]:
    """Learn the scaling and which rows to keep. If those are fewer than k, all vote."""
    positions = without_rare_classes(data, positions, config)
    config = _with_k_at_most(len(positions), config)
    classes = np.flatnonzero(np.bincount(data.codes[positions]))
    encoder = fit_encoder(data.features.frame, positions, config.features, config.scaler)
    learned = None
    if isinstance(config.scaler, LearnedScaler):
        codes = _codes_among(classes, data, positions)
        learned = _learn_weights(data, positions, codes, encoder, config, config.scaler)
        encoder = encoder.weighted(learned)
    if isinstance(config.model, KnnModel) and config.model.reduce != "none":
        matrix = encoder.transform(data.features.frame, positions)
        positions = positions[_reduce(matrix, _codes_among(classes, data, positions), config.model)]
        config = _with_k_at_most(len(positions), config)
    card = Card(
        experiment=config.experiment,
        key=key,
        fitted_on=fitted_on,
        rows=len(positions),
        source=data.source,
        objective=config.objective,
        features=config.features,
        encoder=encoder,
        learned_weights=learned,
        model=config.model,
        classes=tuple(data.classes[classes].tolist()),
    )
    return card, positions


def complete_model(card: Card, positions: np.ndarray, data: Dataset, threads: int | None) -> Model:
    """Fit the card's classifier to the rows that `fit_card` kept."""
    codes = _codes_among(data.classes.get_indexer(card.classes), data, positions)
    rows, model = Rows.encoded(card.encoder, data.features, positions), card.model
    if isinstance(model, SklearnModel):
        model = model.model_copy(update={"params": coded_params(model, card.classes, data.classes)})
    return Model(card, _fit_backend(rows, codes, model, threads), positions)


def _codes_among(classes: np.ndarray, data: Dataset, positions: np.ndarray) -> np.ndarray:
    recode = np.zeros(len(data.classes), np.int32)
    recode[classes] = np.arange(len(classes))
    return recode[data.codes[positions]]


def without_rare_classes(data: Dataset, positions: np.ndarray, config: Config) -> np.ndarray:
    fewest = config.data.min_class_rows
    if fewest == 1 or config.data.drop_rare_before_split:
        return positions
    codes = data.codes[positions]
    sizes = np.bincount(codes)
    if sizes.max() < fewest:
        raise UserError(
            f"No class has {fewest} training rows; the largest has {sizes.max()}. Lower "
            "data.min_class_rows."
        )
    return positions[(sizes >= fewest)[codes]]


def check_k(config: Config, rows: int) -> None:
    if isinstance(config.model, NeighborModel) and config.model.k > rows:
        raise UserError(
            f"model.k={config.model.k} is more than the {rows:,} training rows. Set model.k to "
            f"{rows:,} or less."
        )


def _with_k_at_most(rows: int, config: Config) -> Config:
    too_many = isinstance(config.model, NeighborModel) and config.model.k > rows
    return config.with_model(k=rows) if too_many else config


def _learn_weights(
    data: Dataset,
    positions: np.ndarray,
    codes: np.ndarray,
    encoder: Encoder,
    config: Config,
    scaler: LearnedScaler,
) -> dict[str, float]:
    from knnlab.features.learned import learn_weights

    names = list(dict.fromkeys(encoder.owners))
    model, days = config.model, data.features.days
    params = knn_params(model, config.threads) if isinstance(model, NeighborModel) else {}
    weights = learn_weights(
        encoder.transform(data.features.frame, positions),
        codes,
        owners=np.repeat([names.index(owner) for owner in encoder.owners], encoder.widths),
        classifier=KNNClassifier(**params),
        objective=config.objective,
        time=days[positions] if config.split.name == "time" and days is not None else None,
        groups=None if data.groups is None else data.groups[positions],
        budget=scaler.budget,
        seed=scaler.seed,
    )
    return dict(zip(names, weights.tolist(), strict=True))


def _reduce(matrix: np.ndarray, codes: np.ndarray, model: KnnModel) -> np.ndarray:
    from knnlab.neighbors.reduction import reduce_rows

    return reduce_rows(
        matrix, codes, model.reduce, k=model.k, metric=model.metric, p=model.p, seed=0
    )


def _fit_backend(rows: Rows, codes: np.ndarray, model: ModelConfig, threads: int | None) -> Backend:
    if isinstance(model, KnnModel):
        return KnnBackend(KNNClassifier(**knn_params(model, threads)).fit(rows.matrix, codes))
    if isinstance(model, RerankedModel):
        return RerankedBackend.fit(rows, codes, model, threads)
    from knnlab.model.sklearn_backend import SklearnBackend

    return SklearnBackend.fit(rows, codes, model, threads)
