"""Stage 4: fit models, and let each predict rows that it has not seen."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.calibration import applied
from knnlab.evaluation.metrics import TOP, LabelledPredictions
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.result import WITHOUT
from knnlab.evaluation.trained import FitInfo, HeldOut, Trained
from knnlab.features.dataset import Dataset
from knnlab.model.model import Model
from knnlab.splitting.splits import Fold, Split
from knnlab.stages.calibrate import Calibrator
from knnlab.stages.fit import check_k, fit_model, without_rare_classes
from knnlab.stages.folds import for_each_fold
from knnlab.stages.inspection import Inspector
from knnlab.stages.variants import Variant

Shortcut = Callable[[str, Dataset, Fold], HeldOut]


def train(
    data: Dataset,
    split: Split,
    config: Config,
    variants: Mapping[str, Variant] | None = None,
    shortcut: Shortcut | None = None,
    inspect: bool = False,
) -> Trained:
    """Predict each fold from a model fitted without it, and the test rows from all training rows.

    Probabilities, a threshold and intervals are learned from the folds' predictions.
    The same is done for each of `variants`, which give the second scores.
    A `shortcut` gives what `fit_and_predict` would, faster: sweeps reuse neighbour searches.
    With `inspect`, the models also predict rows with shuffled columns, and place some in space.
    """
    check_trainable(data, split.train, config)
    calibrator = Calibrator(data, split, config)
    inspector = Inspector(data, split) if inspect else None
    held_out = shortcut or (
        lambda _name, rows, fold: fit_and_predict(rows, fold, config, inspector)
    )
    folds = for_each_fold(data, split, lambda name, fold: held_out(name, data, fold))
    validation = Predictions.joined([fold.predictions for fold in folds])
    calibration = calibrator.fit(validation)
    test, fit = held_out("test", data, Fold(fit=split.train, queries=split.test))
    test = applied(calibration, test, data.classes, data.features)
    others = {}
    for name, variant in (variants or {}).items():
        with suppress(UserError):  # A model that cannot be fitted that way has no such score.
            others[name] = _predict_variant(name, variant, config, shortcut)
    inspection = inspector.result if inspector else None
    return Trained(calibrator.cross_fitted(validation), test, fit, calibration, others, inspection)


def _predict_variant(
    name: str, variant: Variant, config: Config, shortcut: Shortcut | None
) -> dict[str, Predictions]:
    """Predict the variant's test rows and, if it shares the headline's, the validation rows."""
    data, split = variant.data, variant.split
    config = config.model_copy(update={"split": variant.split_config})
    own = shortcut and (lambda fold_name, *rows: shortcut(fold_name + name, *rows))
    if name == WITHOUT:
        trained = train(data, split, config, shortcut=own)
        return {"test": trained.test, "validation": trained.validation}
    if Calibrator(data, split, config).has_probabilities:
        return {"test": train(data, split, config, shortcut=own).test}  # Probabilities need folds.
    fold = Fold(fit=split.train, queries=split.test)
    held_out = own("test", data, fold) if own else fit_and_predict(data, fold, config)
    return {"test": held_out.predictions}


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
    layout = data.source.layout
    if config.model.has_batch_mode and layout.time and layout.time not in layout.columns:
        raise UserError(
            f"model={config.model.name} needs each new row's time in one column of numbers or "
            "dates. Set data.time to such a column, or use model=knn."
        )
    check_k(config, len(without_rare_classes(data, positions, config)))
