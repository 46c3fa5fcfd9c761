"""Stage 4: fit models, let each predict rows that it has not seen, and fit the one to deploy."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.evaluation.calibration import Calibration, ManyClasses, applied, candidates
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.result import WITHOUT, FitInfo, HeldOut, Trained
from knnlab.features.dataset import Dataset
from knnlab.model.model import Model
from knnlab.progress import progress
from knnlab.splitting.splits import Fold, Split
from knnlab.stages.calibrate import Calibrator, class_sizes
from knnlab.stages.fit import check_k, fit_model, without_rare_classes
from knnlab.stages.inspection import Inspector
from knnlab.stages.shared_search import MAX_SEARCH_CELLS, Search, shares_searches
from knnlab.stages.variants import Variant

T = TypeVar("T")
_COMPARED_ROWS = 200


@dataclass(frozen=True)
class SearchStore:
    """Keeps a sweep's neighbour searches, so that one search serves every k and weighting."""

    ks: Collection[int]
    # Given a fold's name, the number of neighbours and a way to search, returns that search.
    reuse: Callable[[str, int, Callable[[], Search]], Search]

    def of_variant(self, variant: str) -> "SearchStore":
        return replace(self, reuse=lambda name, *rest: self.reuse(name + variant, *rest))

    def search(self, name: str, data: Dataset, fold: Fold, config: Config, k: int) -> Search:
        return self.reuse(name, k + 1, lambda: fit_and_search(data, fold, config, k + 1))


def train(
    data: Dataset,
    split: Split,
    config: Config,
    variants: Mapping[str, Variant] | None = None,
    searches: SearchStore | None = None,
    inspect: bool = False,
) -> Trained:
    """Predict each fold from a model fitted without it, and the test rows from all training rows.

    Probabilities, a threshold and intervals are learned from the folds' predictions. The same is
    done for each of the `variants`, which give the second scores. With `inspect`, the models also
    predict rows with shuffled columns, which shows how much each column matters.
    """
    check_trainable(data, split.train, config)
    calibrator = Calibrator(data, split, config)
    inspector = Inspector(data, split) if inspect else None

    def held_out(name: str, fold: Fold) -> HeldOut:
        shared = searches and _vote_on_shared_search(name, data, split, fold, config, searches)
        return shared or fit_and_predict(data, fold, config, inspector)

    validation = Predictions.joined(
        [fold.predictions for fold in for_each_fold(data, split, held_out)]
    )
    calibration = calibrator.fit(validation)
    test, fit = held_out("test", Fold(fit=split.train, queries=split.test))
    test = applied(calibration, test, data.classes, data.features).shortened()
    others = {}
    for name, variant in (variants or {}).items():
        with suppress(UserError):  # A model that cannot be fitted that way has no such score.
            others[name] = _predict_variant(name, variant, config, searches)
    inspection = inspector.result if inspector else None
    return Trained(calibrator.cross_fitted(validation), test, fit, calibration, others, inspection)


def fit_and_predict(
    data: Dataset, fold: Fold, config: Config, inspector: Inspector | None = None
) -> HeldOut:
    """Fit the scaler and the model to `fold.fit`, and predict `fold.queries`."""
    model = fit_model(data, fold.fit, config)
    if inspector:
        inspector.visit(model, fold)
    return HeldOut(predict(model, data, fold.queries), _fit_info(model))


def predict(model: Model, data: Dataset, positions: np.ndarray) -> Predictions:
    answer = model.predict(model.encode(data.features, positions), candidates(data))
    return Predictions.of(positions, answer, data.classes.get_indexer(model.card.classes))


def fit_final_model(
    data: Dataset, config: Config, calibration: Calibration, giveaways: tuple[str, ...], key: str
) -> Model:
    """Fit the model to deploy on all labelled rows of `data.path`, without any separate test file.

    Those usually include the test rows, so this model is never scored.
    """
    rows = np.arange(data.source.rows, dtype=np.int32)
    check_trainable(data, rows, config)
    if isinstance(calibration, ManyClasses):  # This model may know classes that the others lack.
        sizes = tuple(size for size in class_sizes(data, rows, config) if size)
        calibration = calibration.model_copy(update={"sizes": sizes})
    return fit_model(
        data,
        rows,
        config,
        key=key,
        fitted_on="all labelled rows",
        calibration=calibration,
        giveaways=giveaways,
    )


def validate(data: Dataset, split: Split, config: Config, objective: str) -> LabelledPredictions:
    """Predict only the validation rows, as `tune` and `promote` need, ready for `objective`."""
    check_trainable(data, split.train, config)
    calibrator = Calibrator(data, split, config)
    return calibrator.scorable(predict_folds(data, split, config), objective).labelled(data)


def predict_folds(data: Dataset, split: Split, config: Config) -> Predictions:
    folds = for_each_fold(data, split, lambda _, fold: fit_and_predict(data, fold, config))
    return Predictions.joined([fold.predictions for fold in folds])


def for_each_fold(data: Dataset, split: Split, work: Callable[[str, Fold], T]) -> list[T]:
    """Call `work` with each validation fold's name and rows, and list what it returns."""
    results = []
    with progress("Validating", int(split.validates.sum())) as advance:
        for number, fold in enumerate(split.folds(data.groups)):
            results.append(work(str(number), fold))
            advance(len(fold.queries))
    return results


def _predict_variant(
    name: str, variant: Variant, config: Config, searches: SearchStore | None
) -> dict[str, Predictions]:
    """Predict the variant's test rows, and its validation rows too if it keeps the run's split."""
    data, split = variant.data, variant.split
    config = config.model_copy(update={"split": variant.split_config})
    searches = searches and searches.of_variant(name)
    if name == WITHOUT:
        trained = train(data, split, config, searches=searches)
        return {"test": trained.test, "validation": trained.validation}
    calibrator = Calibrator(data, split, config)
    if calibrator.is_needed(config.objective):  # The folds are predicted only to calibrate on.
        return {"test": train(data, split, config, searches=searches).test}
    fold = Fold(fit=split.train, queries=split.test)
    shared = searches and _vote_on_shared_search("test", data, split, fold, config, searches)
    made = (shared or fit_and_predict(data, fold, config)).predictions
    return {"test": calibrator.uncalibrated(made).shortened()}


def _vote_on_shared_search(
    name: str, data: Dataset, split: Split, fold: Fold, config: Config, searches: SearchStore
) -> HeldOut | None:
    """Give what `fit_and_predict` would, from a sweep's search. None if no search can serve."""
    vote = config.model.vote
    queries = len(split.test) + int(split.validates.sum())
    most = min(MAX_SEARCH_CELLS // queries, len(split.train))
    if not vote or vote.k > most or not shares_searches(config):
        return None
    widest = max(k for k in (vote.k, *searches.ks) if k <= most)
    search = searches.search(name, data, fold, config, widest)
    return search.vote(vote, candidates(data)) if search.matches_predict else None


def fit_and_search(
    data: Dataset, fold: Fold, config: Config, width: int, *, leave_out: bool = False
) -> Search:
    """Fit a kNN to `fold.fit`, and find `width` neighbours of each of `fold.queries`.

    A vote on the search bypasses `predict` and the backend, which the project's owner may have
    edited. So both answer some rows, and the search records whether they agree.
    """
    model = fit_model(data, fold.fit, config)
    some = fold.queries[:: -(-len(fold.queries) // _COMPARED_ROWS)]
    assert config.model.vote
    trial = Search.run(model, data, some, width, _fit_info(model))
    voted = trial.vote(config.model.vote, candidates(data))
    predicted = predict(model, data, some).arrays
    agree = all(np.array_equal(predicted[n], own) for n, own in voted.predictions.arrays.items())
    search = Search.run(model, data, fold.queries, width, _fit_info(model), leave_out=leave_out)
    return replace(search, matches_predict=agree)


def _fit_info(model: Model) -> FitInfo:
    return FitInfo(rows_kept=model.card.rows, learned_weights=model.card.learned_weights)


def check_trainable(data: Dataset, positions: np.ndarray, config: Config) -> None:
    layout = data.source.layout
    if config.model.has_batch_mode and layout.time and layout.time not in layout.columns:
        raise UserError(
            f"model={config.model.name} needs each new row's time in one column of numbers or "
            "dates. Set data.time to such a column, or use model=knn."
        )
    check_k(config, len(without_rare_classes(data, positions, config)))
