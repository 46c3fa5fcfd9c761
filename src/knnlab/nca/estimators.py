"""`NCAClassifier` and `NCARegressor`: kNN in a learned space, as scikit-learn estimators."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
    is_classifier,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from knnlab.data.format import FileFormat
from knnlab.data.infer.kinds import infer_kind
from knnlab.data.repeats import first_copies, merge_groupings
from knnlab.data.vectors import holds_lists
from knnlab.nca.core import NCAClassifierCore, NCACore, TrainingRows
from knnlab.text.copies import copied_texts
from knnlab.text.embedding import TextEmbedding, with_embeddings


class _NCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, NCACore):
    _recent = None  # an estimator shares no trained members with other fits
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the rows' points in the learned space, whose first axes vary the most."""
        return super().transform(X)  # `set_output` wraps only a class's own method

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        check_is_fitted(self)
        arrays = super().to_arrays() | {"text_columns": np.array(list(self.texts_), int)}
        for place, text in self.texts_.items():
            arrays |= text.to_arrays(f"text{place}")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **params: Any) -> Self:
        """Return a fitted model from `to_arrays`' result. Damaged arrays raise ValueError."""
        model, places = super().from_arrays(arrays, **params), arrays.get("text_columns", ())
        model.texts_ = {int(at): TextEmbedding.from_arrays(f"text{at}", arrays) for at in places}
        model.n_features_in_ -= len(places)
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "index_")

    @property
    def _n_features_out(self) -> int:
        return self.index_.n_features

    def _training_rows(self, X: Any, y: Any, groups: Any, time: Any) -> TrainingRows:
        y = validate_data(self, y=y, y_numeric=not is_classifier(self))
        frame = self._validated(X, reset=True)
        check_consistent_length(frame, y, groups, time)
        if len(frame) < 2:
            raise ValueError("A space cannot be learned from 1 sample. Add rows.")
        if is_classifier(self):
            check_classification_targets(y)
        texts = {at: cells for at, (_, cells) in enumerate(frame.items()) if _holds_text(cells)}
        if links := [link for link in map(copied_texts, texts.values()) if link is not None]:
            given = [] if groups is None else [pd.factorize(pd.Series(groups))[0]]
            groups = merge_groupings([*links, *given])
        labels = np.unique(y, return_inverse=True)[1] if is_classifier(self) else y.astype(float)
        fitted = {at: TextEmbedding.fit(t, labels, groups, time) for at, t in texts.items()}
        self.texts_ = {at: text for at, text in fitted.items() if text.tells_label}
        return self._with_embeddings(frame), np.asarray(y), groups

    def _copies(self, frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray | None:
        # Only true copies share a fold. If rows that are equal by chance did too, no member would
        # have seen the combination of categories that it is asked to predict.
        is_given = self.columns_.sources < self.n_features_in_  # not a text's embedding
        values = self.columns_.read(frame.iloc[rows])[is_given]
        return first_copies(pd.DataFrame(values.T, copy=False))

    def _frame(self, X: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self)
        return self._with_embeddings(self._validated(X, reset=False))

    def _with_embeddings(self, frame: pd.DataFrame) -> pd.DataFrame:
        return with_embeddings(
            frame, (t.transform(frame.iloc[:, at]) for at, t in self.texts_.items())
        )

    def _validated(self, X: ArrayLike, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) and X.size:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        return pd.DataFrame(rows, copy=False)

    def _seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31 - 1)


def _holds_text(cells: pd.Series) -> bool:
    """Whether `knnlab new` would choose the kind `text`. A categorical column stays a category."""
    content = pd.api.types.infer_dtype(cells)
    if content not in ("string", "mixed", "mixed-integer") or holds_lists(cells):
        return False
    sample = cells.iloc[:: len(cells) // 100_000 + 1].astype("str").tolist()
    found = infer_kind(str(cells.name), pa.array(sample, from_pandas=True), FileFormat())
    return found.kind == "text"


class NCAClassifier(ClassifierMixin, _NCA, NCAClassifierCore):
    """A k-nearest-neighbour classifier in a learned space, which needs no scaling or tuning.

    A DataFrame may hold numbers, dates, categories, free text, and lists of numbers.

    Parameters
    ----------
    n_neighbors : how many training rows vote, at most. A vote's weight is `exp(-distance)`.
    class_weight : None, "balanced" to divide each vote by its class's size, or {label: weight}.
    effort : multiplies the most training steps and boosting rounds allowed.
    random_state : the seed. It gives the same model for any number of threads.
    n_jobs : threads; None uses every usable core.
    """

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's summed vote weights, shape (rows, classes)."""
        return np.concatenate([*self._shares(X)])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the label with the largest share of each row's vote."""
        winners = np.concatenate([shares.argmax(axis=1) for shares in self._shares(X)])
        return self.classes_[winners]

    def _shares(self, X: ArrayLike) -> Iterator[np.ndarray]:
        for voters in self.voter_chunks(X):
            step = max(2**22 // len(self.classes_), 1)  # Many classes make rows of shares long.
            for start in range(0, len(voters.rows), step):
                codes = self.labels_[voters.rows[start : start + step]]
                shares = np.zeros((len(codes), len(self.classes_)))
                queries = np.arange(len(codes))[:, None]
                np.add.at(shares, (queries, codes), voters.weights[start : start + step])
                yield shares.clip(max=1)  # A sum can round above 1.


class NCARegressor(RegressorMixin, _NCA):
    """A k-nearest-neighbour regressor in a learned space.

    It takes the parameters of `NCAClassifier`, without `class_weight`.
    """

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the weighted mean of each row's voters' targets."""
        chunks = self.voter_chunks(X)
        return np.concatenate(
            [(weights * self.labels_[rows]).sum(axis=1) for rows, _, weights in chunks]
        )
