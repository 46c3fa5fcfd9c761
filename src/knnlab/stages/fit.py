"""Fits a model. All that learns is called from here, and sees only the rows that it is given."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.calibration import Calibration
from knnlab.evaluation.objectives import objective_named
from knnlab.evaluation.prediction_intervals import Conformal
from knnlab.features.blocks import text_columns
from knnlab.features.dataset import Dataset
from knnlab.features.encoding import Encoder
from knnlab.features.fit_encoder import fit_encoder
from knnlab.features.transformer import FittedTransformer
from knnlab.model.card import Card, FittedOn
from knnlab.model.model import Model
from knnlab.model.rows import Rows, Targets
from knnlab.model.validation import come_in_runs
from knnlab.neighbors.scoring import SCORINGS
from knnlab.neighbors.ties import fair_order
from knnlab.progress import printable, share_progress
from knnlab.splitting.splits import row_order
from knnlab.text.embedding import TextEmbedding

_FIRST_COLUMNS = 32  # of a wide table: they mostly tell all rows apart
_LONG_ROWS, _SAMPLE_ROWS = 200_000, 100_000
_FINE_VALUES = 1_000  # a column with more values seldom leaves two different rows equally near
_MAX_TWINS = 0.1  # ties are rare if the average row has fewer equals than this


def fit_model(
    data: Dataset,
    positions: np.ndarray,
    config: Config,
    *,
    key: str = "",
    fitted_on: FittedOn = "training rows",
    calibration: Calibration = None,
    giveaways: tuple[str, ...] = (),
) -> Model:
    """Fit the scaler and the model to these rows. If fewer than k are kept, all vote."""
    positions = without_rare_classes(data, positions, config)
    config = _with_k_at_most(len(positions), config)
    targets = _targets(data, positions, config)
    withheld = data.source.layout.withheld
    frame = data.features.frame
    texts = {name: _fit_text(frame[name], positions, targets) for name in text_columns(frame)}
    encoder = fit_encoder(frame, positions, config.features, config.scaler, withheld, texts)
    rows, width, learned = Rows(encoder, data.features, positions), None, None
    if (estimator := config.scaler.transformer()) is not None:
        fitted = FittedTransformer.fit(estimator, rows.matrix, targets.values)
        rows.transformer, rows.encoded = fitted
        width = rows.encoded.shape[1]
    # Among equally near rows the first ones vote, so a kNN gets its rows in a fair order. Other
    # models keep the file's order, as they would outside knnlab, unless it is sorted by label.
    if config.model.vote or (not config.split.forward and come_in_runs(targets.values)):
        order = training_order(frame, positions, targets.values, encoder)
        rows, targets = _take(rows, targets, order)
    if search := config.scaler.weight_search:
        codes = data.codes_at(rows.positions) if data.is_numeric else targets.values
        learned = _learn_weights(data, rows.positions, codes, encoder, config, search)
        rows.encoder = encoder = encoder.weighted(learned)
    rows, targets = _take(rows, targets, config.model.rows_to_keep(rows, targets))
    positions = rows.positions
    config = _with_k_at_most(len(positions), config)
    if isinstance(calibration, Conformal):
        # The intervals' limits were set without the test rows, whose labels may lie beyond them.
        calibration = calibration.admitting(data.targets[positions])
    card = Card(
        experiment=config.experiment,
        key=key,
        fitted_on=fitted_on,
        rows=len(positions),
        source=data.source,
        objective=config.objective,
        features=config.features,
        encoder=encoder,
        transformed_width=width,
        learned_weights=learned,
        model=config.model,
        classes=targets.classes,
        calibration=calibration,
        giveaways=giveaways,
    )
    backend = config.model.backend.fit(rows, targets, config.model, config.threads)
    return Model(card, backend, positions, rows.transformer)


def _fit_text(column: pd.Series, positions: np.ndarray, targets: Targets) -> TextEmbedding:
    with share_progress(f"Learning from {printable(str(column.name))}") as report:
        cells = column.iloc[positions]
        return TextEmbedding.fit(cells, targets.values, *targets.groups_and_time(positions), report)


def _take(rows: Rows, targets: Targets, index: np.ndarray | slice) -> tuple[Rows, Targets]:
    encoded = None if rows.encoded is None else rows.encoded[index]
    taken = replace(rows, positions=rows.positions[index], encoded=encoded)
    return taken, targets._replace(values=targets.values[index])


def _targets(data: Dataset, positions: np.ndarray, config: Config) -> Targets:
    rows = data.groups, partial(row_order, data, config.split)
    if data.is_numeric:
        return Targets(data.targets[positions], (), (), *rows)
    codes = data.codes[positions]
    classes = np.flatnonzero(np.bincount(codes))
    recode = np.zeros(len(data.classes), np.int32)
    recode[classes] = np.arange(len(classes))
    labels = tuple(data.classes[classes].tolist())
    return Targets(recode[codes], labels, data.classes, *rows)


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
    if (vote := config.model.vote) and vote.k > rows and not config.model.k_is_a_limit:
        raise UserError(
            f"model.k={vote.k} is more than the {rows:,} training rows. Set model.k to "
            f"{rows:,} or less."
        )


def _with_k_at_most(rows: int, config: Config) -> Config:
    vote = config.model.vote
    return config.with_model(k=rows) if vote and vote.k > rows else config


def _learn_weights(
    data: Dataset,
    positions: np.ndarray,
    codes: np.ndarray,
    encoder: Encoder,
    config: Config,
    search: dict[str, int],
) -> dict[str, float]:
    from knnlab.features.learned_weights import learn_weights
    from knnlab.neighbors.classifier import KNNClassifier

    names = list(dict.fromkeys(encoder.owners))
    order = row_order(data, config.split)
    weights = learn_weights(
        Rows(encoder, data.features, positions).matrix,
        codes,
        owners=np.repeat([names.index(owner) for owner in encoder.owners], encoder.widths),
        classifier=KNNClassifier(**config.model.knn_params(config.threads)),
        objective=_scoring(config.objective),
        time=None if order is None else np.nan_to_num(order[positions]),
        groups=None if data.groups is None else data.groups[positions],
        **search,
    )
    return dict(zip(names, weights.tolist(), strict=True))


def _scoring(objective: str) -> str:
    """The score that weights are learned for: the objective, or the nearest that `SCORINGS` has."""
    if objective in SCORINGS:
        return objective
    return "balanced_accuracy" if objective_named(objective).per_class else "accuracy"


def training_order(
    features: pd.DataFrame, positions: np.ndarray, labels: np.ndarray, encoder: Encoder
) -> np.ndarray | slice:
    """Return an index into `positions` and their `labels` that puts them in `fair_order`.

    A long table in which ties are rare stays as it is, since shuffling it takes long.
    """
    used = [column.name for column in encoder.columns if column.weight] or list(features)
    first = features[used[:_FIRST_COLUMNS]]
    if len(positions) > _LONG_ROWS and _ties_are_rare(first, positions):
        return slice(None)
    records = pd.util.hash_pandas_object(first.iloc[positions], index=False)
    if len(used) > _FIRST_COLUMNS and not records.is_unique:
        records = pd.util.hash_pandas_object(features[used].iloc[positions], index=False)
    return fair_order(records.to_numpy(), labels)


def _ties_are_rare(features: pd.DataFrame, positions: np.ndarray) -> bool:
    """Whether the finely measured numbers alone tell nearly all of these rows apart."""
    drawn = np.random.default_rng(0).choice(positions, _SAMPLE_ROWS, replace=False, shuffle=False)
    numbers = features.iloc[drawn].select_dtypes("number")
    fine = numbers.loc[:, numbers.nunique() > _FINE_VALUES]
    # A sample of one row in n shows one in n of each row's equals.
    twins = 2 * fine.duplicated().mean() * len(positions) / _SAMPLE_ROWS
    return not fine.empty and twins < _MAX_TWINS
