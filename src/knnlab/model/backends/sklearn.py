"""Any scikit-learn classifier or regressor, saved with skops."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat
from threadpoolctl import threadpool_limits

from knnlab.data.vectors import with_columns
from knnlab.errors import UserError, suggest
from knnlab.features import named_estimators
from knnlab.features.blocks import text_columns
from knnlab.features.encoding import Category
from knnlab.model.backends import base
from knnlab.model.rows import Rows, Targets
from knnlab.model.sklearn_backend import InverseDistance
from knnlab.neighbors.averages import Average
from knnlab.neighbors.votes import Ranking, balanced_class_weights
from knnlab.project import is_shipped
from knnlab.settings import Section

_MAX_LEVELS = 255  # of scikit-learn's boosting; rarer ones count as missing
_FILE, _WEIGHTS_FILE = "classifier.skops", "class_weights.npy"
_INPUTS_FILE = "inputs.json"
_THREADED_ROWS = 20_000  # on fewer rows, boosting's threads mostly wait for each other
# Texts and vectors are enlarged: at length 1, logistic regression's penalty is far too strong.
_LOGISTIC_SCALE = 4.0
_CHUNK_CELLS = 4_000_000  # rows x scores predicted at once


class Standardised(Section):
    """The encoded matrix with every number standardised, whatever the scaler has done.

    A vector is standardised as a whole. A text is its TF-IDF, which makes the matrix sparse.
    """

    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    text_scale: float = 1.0

    @classmethod
    def fit(cls, rows: Rows, estimator: Any) -> Self:
        from sklearn.base import is_classifier

        matrix = rows.matrix
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        # A flag keeps a step of 1: standardised, a rare one would escape the penalty.
        is_flag = ((matrix == low) | (matrix == high)).all(axis=0)
        spreads = np.where(is_flag, high - low, matrix.std(axis=0))
        for own in _block_columns(rows).values():
            spreads[own] = np.linalg.norm(spreads[own]) / _LOGISTIC_SCALE
        return cls(
            centres=matrix.mean(axis=0).tolist(),
            spreads=np.where(spreads, spreads, 1),
            text_scale=_LOGISTIC_SCALE if is_classifier(estimator) else 1,
        )

    def of(self, rows: Rows) -> Any:
        from scipy.sparse import csr_matrix, hstack

        matrix = (rows.matrix - self.centres) / self.spreads
        if rows.transformer or not (texts := rows.encoder.texts):
            return matrix
        embedded = np.concatenate([_block_columns(rows)[name] for name in texts])
        terms = [self.text_scale * text.tfidf(rows.frame[name]) for name, text in texts.items()]
        return hstack([csr_matrix(np.delete(matrix, embedded, axis=1)), *terms], "csr")


def _block_columns(rows: Rows) -> dict[str, np.ndarray]:
    """Where each text and vector lies in `rows.matrix`. A transformer leaves no trace of them."""
    names = np.repeat([column.name for column in rows.encoder.columns], rows.encoder.widths)
    return {} if rows.transformer else {name: np.flatnonzero(names == name) for name in rows.blocks}


class Raw(Section):
    """The features as a DataFrame: unscaled, with missing values, and categories as such.

    A vector becomes a column for each of its numbers. A text stays a string, empty if missing.
    """

    categories: tuple[Category, ...]
    empty: tuple[str, ...]  # without a value in the training rows
    embeds_texts: bool = False  # for scikit-learn's boosting, which cannot read them
    only: str | None = None  # the one text, for a pipeline that starts with a text vectorizer

    @classmethod
    def fit(cls, rows: Rows, estimator: Any) -> Self:
        if is_vectorizer(estimator[0] if hasattr(estimator, "steps") else None):
            return cls(categories=(), empty=(), only=_only_text(rows))
        embeds_texts = type(estimator).__name__.startswith("HistGradientBoosting")
        frame, categories = cls(categories=(), empty=(), embeds_texts=embeds_texts).of(rows), []
        for name, column in frame.select_dtypes("category").items():
            counts = column.value_counts().sort_index().nlargest(_MAX_LEVELS)
            levels = tuple(sorted(counts.index[counts > 0]))
            categories.append(Category(name=name, levels=levels, fill=None, refuse_gaps=False))
        empty = frame.columns[frame.isna().all()].tolist()
        return cls(categories=categories, empty=empty, embeds_texts=embeds_texts)

    def of(self, rows: Rows) -> pd.DataFrame | pd.Series:
        frame = rows.frame
        if self.only:
            return frame[self.only].fillna("")
        if not rows.transformer:
            strings = dict.fromkeys(() if self.embeds_texts else rows.encoder.texts, "")
            numbers = {name: block for name, block in rows.blocks.items() if name not in strings}
            frame = with_columns(frame.fillna(strings), numbers)
        for category in self.categories:
            places = category.recode(frame[category.name])
            frame[category.name] = pd.Categorical.from_codes(places, range(len(category.levels)))
        frame[list(self.empty)] = 0.0
        return frame


def is_vectorizer(step: Any) -> bool:
    from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

    return isinstance(step, CountVectorizer | HashingVectorizer)


def _only_text(rows: Rows) -> str:
    if len(texts := text_columns(rows.frame)) != 1:
        raise UserError(
            f"The pipeline starts with a text vectorizer, which takes one text column, and the "
            f"table has {len(texts)}. Leave exactly one as text in data.columns, or pick columns "
            "by name with a ColumnTransformer."
        )
    return texts[0]


# The two other forms in which an estimator may take its rows: `model.inputs`.
INPUTS: dict[str, type[Standardised | Raw]] = {"standardised": Standardised, "raw": Raw}


@dataclass(frozen=True)
class SklearnBackend:
    estimator: Any
    class_weights: np.ndarray | None = None  # multiply its probabilities
    inputs: Raw | Standardised | None = None  # None takes the encoded matrix

    @classmethod
    def fit(cls, rows: Rows, targets: Targets, config: Any, threads: int | None) -> Self:
        estimator, codes, weights = config.estimator(targets, threads), targets.values, None
        if _weighs_probabilities(estimator, config):
            weights = balanced_class_weights(codes, len(targets.classes))
        elif config.class_weight:
            _set_class_weight(estimator, config)
        _check_memory(estimator, len(codes), int(codes.max()) + 1 if targets.classes else 1, config)
        inputs = INPUTS[config.inputs].fit(rows, estimator) if config.inputs in INPUTS else None
        try:
            with threadpool_limits(1 if len(codes) < _THREADED_ROWS else threads, "openmp"):
                estimator.fit(inputs.of(rows) if inputs else rows.matrix, codes)
        except named_estimators.REFUSALS as error:
            raise UserError(f"model={config.name} cannot be fitted: {error}") from None
        if targets.classes and not hasattr(estimator, "classes_"):  # a hand-written one may lack it
            estimator.classes_ = np.unique(codes)
        return cls(estimator, weights, inputs)

    def predict(self, rows: Rows, top: int, on_progress: base.OnProgress) -> Ranking | Average:
        matrix = self.inputs.of(rows) if self.inputs else rows.matrix
        try:
            if hasattr(self.estimator, "classes_"):
                return self._rank(matrix, top, on_progress)
            numbers = np.asarray_chkfinite(self.estimator.predict(matrix), np.float64)
            return Average(numbers.reshape(matrix.shape[0]), np.zeros(matrix.shape[0]))
        except named_estimators.REFUSALS as error:
            raise UserError(
                f"{type(self.estimator).__name__} cannot predict these rows. Change "
                f"model.params, the scaler or the model. It says: {named_estimators.brief(error)}"
            ) from None

    def _rank(self, matrix: Any, top: int, on_progress: base.OnProgress) -> Ranking:
        count, classes = matrix.shape[0], len(self.estimator.classes_)
        ranking = Ranking(np.full((count, top), -1, np.int32), np.zeros((count, top)))
        step = max(1, _CHUNK_CELLS // max(classes, _class_pairs(self.estimator, classes)))
        for start in range(0, count, step):
            chunk = matrix[start : start + step]
            winners, shares = self._winners_and_shares(chunk)
            each = np.arange(len(winners))
            for place in range(min(top, classes)):
                share = shares[each, winners]
                candidate = (share > 0) | (place == 0)
                ranking.codes[start + each, place] = np.where(candidate, winners, -1)
                ranking.shares[start + each, place] = share
                shares[each, winners] = 0
                winners = shares.argmax(axis=1)
            on_progress(len(winners))
        return ranking

    def _winners_and_shares(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import softmax
        from sklearn.neighbors import KNeighborsClassifier

        estimator = self.estimator
        if self.class_weights is not None:
            shares = estimator.predict_proba(matrix) * self.class_weights
            return shares.argmax(axis=1), shares / shares.sum(axis=1, keepdims=True)
        if isinstance(estimator, KNeighborsClassifier):
            shares = estimator.predict_proba(matrix)
            return shares.argmax(axis=1), shares  # as `predict` would, without a second search
        winners = estimator.predict(matrix)
        if hasattr(estimator, "predict_proba"):
            return winners, np.array(estimator.predict_proba(matrix), np.float64)
        if hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(matrix)
            both = margins if margins.ndim == 2 else np.column_stack([-margins, margins]) / 2
            return winners, softmax(both, axis=1)
        return winners, (winners[:, None] == estimator.classes_).astype(np.float64)

    def neighbors(self, rows: Rows, n: int) -> base.Neighbors:
        codes = self.estimator._y  # scikit-learn has no public name for them
        return *self.estimator.kneighbors(rows.matrix, min(n, len(codes))), codes

    def save(self, folder: Path) -> None:
        named_estimators.save(self.estimator, folder / _FILE)
        if self.class_weights is not None:
            np.save(folder / _WEIGHTS_FILE, self.class_weights)
        if self.inputs:
            (folder / _INPUTS_FILE).write_text(self.inputs.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, config: Any, threads: int | None, trusted: set[str]) -> Self:
        estimator, inputs = named_estimators.load(folder / _FILE, trusted), None
        if config.inputs in INPUTS:
            inputs = INPUTS[config.inputs].model_validate_json((folder / _INPUTS_FILE).read_bytes())
        weighted = _weighs_probabilities(estimator, config)
        return cls(estimator, np.load(folder / _WEIGHTS_FILE) if weighted else None, inputs)


class SklearnModel(base.ModelConfig):
    backend = SklearnBackend
    target: str = Field(alias="_target_")
    params: dict[str, Any] = Field({})
    inputs: Literal["encoded", "standardised", "raw"] = "encoded"
    memory_gb: PositiveFloat = 4.0

    def estimator(self, targets: Targets, threads: int | None) -> Any:
        from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier, is_regressor

        estimator = named_estimators.build("model", self.target, coded_params(self, targets))
        if not targets.classes:
            if isinstance(estimator, RegressorMixin) or is_regressor(estimator):
                return estimator
            message = (
                f"model._target_: {self.target} is not a scikit-learn regressor, which "
                f"task=regression needs. Replace it, in conf/model/{self.name}.yaml or where you "
                "set it, by a class such as sklearn.svm.SVR."
            )
            if self.name != "sklearn" and is_shipped(f"model/{self.name}"):
                message += " Or delete that file: knnlab's own then serves both tasks."
            raise UserError(message)
        if not (isinstance(estimator, ClassifierMixin) or is_classifier(estimator)):
            raise UserError(
                f"model._target_: {self.target} is not a scikit-learn classifier. Name a class "
                "such as sklearn.svm.SVC."
            )
        return estimator


class SklearnKnnModel(base.NeighborModel):
    backend = SklearnBackend
    inputs: ClassVar[str] = "encoded"
    weights: Literal["uniform", "distance"]
    algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto"
    memory_gb: PositiveFloat = 4.0

    def estimator(self, targets: Targets, threads: int | None) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        params = self.knn_params(threads or -1)
        params.pop("class_weight", None)
        if params.pop("power") != 1 and self.weights == "distance":
            params["weights"] = InverseDistance(self.power)
        kind = KNeighborsClassifier if targets.classes else KNeighborsRegressor
        return kind(**params, algorithm=self.algorithm)


base.BACKENDS.update(sklearn=SklearnModel, sklearn_knn=SklearnKnnModel)


def _weighs_probabilities(estimator: Any, config: Any) -> bool:
    """A classifier with no class_weight of its own is balanced as the kNN's votes are."""
    from sklearn.dummy import DummyClassifier

    other_way = hasattr(estimator, "class_weight") or isinstance(estimator, DummyClassifier)
    return bool(config.class_weight) and hasattr(estimator, "predict_proba") and not other_way


def _set_class_weight(estimator: Any, config: Any) -> None:
    """Set the class_weight of the classifier, or of those in it, where `params` leave it unset."""
    from sklearn.dummy import DummyClassifier

    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    keys = [key for key in params if key.rpartition("__")[2] == "class_weight"]
    if not keys and not isinstance(estimator, DummyClassifier):
        raise UserError(
            f"model={config.name} has neither a class_weight nor probabilities, so it cannot "
            "balance the classes. Add model.class_weight=null."
        )
    estimator.set_params(**{key: config.class_weight for key in keys if params[key] is None})


def coded_params(model: SklearnModel, targets: Targets) -> dict[str, Any]:
    """The parameters, with each label replaced by the code that the classifier is fitted on."""
    if not targets.classes:
        return dict(model.params)
    codes = {label: code for code, label in enumerate(targets.classes)}
    # Labels are read from the JSON form, which is all that DVC's stages see, so both runners agree.
    stored, params = model.model_dump(mode="json")["params"], dict(model.params)

    def checked(name: str, label: str) -> str:
        if label not in targets.known:
            raise UserError(
                f"model.params.{name} names the label {label!r}, which the data lacks. "
                f"{suggest(label, targets.known)}"
            )
        return label

    if isinstance(weights := stored.get("class_weight"), dict):
        params["class_weight"] = {
            codes[label]: weight
            for label, weight in weights.items()
            if checked("class_weight", label) in codes
        }
    for name in _single_labels(model):
        label = checked(name, str(stored[name]))
        if label not in codes:
            raise UserError(
                f"model.params.{name} names the label {label!r}, which is too rare to be among the "
                "training rows of every fold. Name a commoner one."
            )
        params[name] = codes[label]
    return params


def _single_labels(model: SklearnModel) -> list[str]:
    """The names of the parameters whose value is one class label."""
    given = {
        "constant": model.params.get("strategy") == "constant",  # DummyClassifier
        "outlier_label": model.params.get("outlier_label") != "most_frequent",
    }
    return [name for name, used in given.items() if used and model.params.get(name) is not None]


def _class_pairs(estimator: Any, classes: int) -> int:
    """A support vector machine scores each row once for every pair of classes."""
    from sklearn.svm import SVC, NuSVC

    return classes * (classes - 1) // 2 if isinstance(estimator, SVC | NuSVC) else 0


def _check_memory(estimator: Any, rows: int, classes: int, config: Any) -> None:
    """Refuse a fit that could need more than `memory_gb`, counted in copies of rows x classes.

    A tree has up to 2 x rows nodes, each with a share for every class.
    """
    from sklearn.dummy import DummyClassifier
    from sklearn.neighbors import KNeighborsClassifier

    if isinstance(estimator, KNeighborsClassifier | DummyClassifier):
        copies = 1
    else:
        trees = getattr(estimator, "n_estimators", None)  # `fit` refuses what is no number
        copies = max(4, 2 * trees) if isinstance(trees, int) else 4
    pairs = _class_pairs(estimator, classes)
    needed = rows * max(classes * copies, pairs) * 8 / 1e9
    what, width = ("pairs of classes", pairs) if pairs > classes * copies else ("classes", classes)
    if needed > config.memory_gb:
        raise UserError(
            f"model={config.name} works on rows x {what}, here {rows:,} x {width:,}, and could "
            f"need {needed:,.1f} GB of memory. Use model=knn, set a smaller data.window, or raise "
            f"model.memory_gb (now {config.memory_gb:g})."
        )
