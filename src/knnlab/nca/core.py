"""Learn a space, search it exactly, and let the neighbours vote.

`NCAClassifier` and `NCARegressor` extend these classes with scikit-learn's interface and input
checks. The pipeline has checked its rows, so it uses them directly, without scikit-learn.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from knnlab.data.folds import assign_folds, time_ranks
from knnlab.nca.columns import Columns, record_hashes
from knnlab.nca.embedding import vote_weights
from knnlab.nca.encoding import MAX_LEARNING_ROWS
from knnlab.nca.space import Members, Space, field_arrays, from_field_arrays
from knnlab.nca.training import fit_space
from knnlab.nca.trimming import MAX_TRIMMING_ROWS, trim
from knnlab.neighbors.core import check_class_weight, check_number, name_arrays
from knnlab.neighbors.index import Index
from knnlab.neighbors.threads import in_threads, thread_count
from knnlab.neighbors.ties import fair_order
from knnlab.neighbors.votes import class_weights

# The rows, and the rows x voters, that are handled at once. They bound the memory.
PLACED_ROWS, VOTED_ROWS, VOTED_CELLS = 2**13, 2**16, 2**21
TrainingRows = tuple[pd.DataFrame, np.ndarray, ArrayLike | None]  # X, y and groups


class Voters(NamedTuple):
    """Each query's voters, nearest first. Every array has shape (queries, voters)."""

    rows: np.ndarray  # positions in the X given to `fit`
    distances: np.ndarray  # in the learned space
    weights: np.ndarray  # each query's sum to 1


@dataclass(eq=False, repr=False)
class NCACore:
    """The model for a numeric target. `NCAClassifierCore` extends it to classes."""

    n_features_in_: int = field(init=False)
    feature_names_in_: np.ndarray = field(init=False)
    # Sweeps and tuning fit each fold once for every k. The trained members do not depend on k, so
    # the latest ones are kept for reuse.
    _recent: ClassVar[deque[tuple[str, Members]] | None] = deque(maxlen=12)

    n_neighbors: int = 128
    _: KW_ONLY
    effort: float = 1.0
    random_state: Any = 0
    n_jobs: int | None = None

    def check_params(self) -> None:
        """Raise ValueError, naming the parameter, if one is not valid."""
        check_number("n_neighbors", self.n_neighbors, 1, whole=True)
        if not (isinstance(self.effort, Real) and 0 < self.effort < np.inf):
            raise ValueError(f"effort must be a positive number, got {self.effort!r}.")
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, whole=True)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        on_progress: Callable[[float], object] | None = None,
    ) -> Self:
        """Learn the space from X, an array or DataFrame, and index its rows there.

        The rows held out for early stopping and calibration are no copies of the others, share
        none of `groups` with them, and are the latest by `time` (numbers or dates), if given.
        `on_progress` is called with the share of the work done, rising to 1.
        """
        self.check_params()
        frame, y, groups = self._training_rows(X, y, groups, time)
        self.labels_ = self._learn_labels(y)
        report, threads = on_progress or (lambda share: None), thread_count(self.n_jobs)
        rng = np.random.default_rng(self._seed())
        shuffled, time = rng.permutation(len(frame)), None if time is None else time_ranks(time)
        sample = np.sort(shuffled[:MAX_LEARNING_ROWS])
        self.columns_ = Columns.fit(sampled := frame.iloc[sample])
        values = self.columns_.read(sampled)
        with threadpool_limits(1, "blas"):
            self.space_ = fit_space(
                values,
                self.columns_,
                self.labels_[sample],
                self._copies(frame, sample),
                _at(groups, sample),
                _at(time, sample),
                k=self.n_neighbors,
                effort=self.effort,
                threads=threads,
                rng=rng,
                on_progress=lambda share: report(0.8 * share),
                recent=self._recent,
            )
        points = self._place(frame, lambda share: report(0.8 + 0.15 * share))
        if len(sample) < len(frame):
            rows = shuffled[:MAX_TRIMMING_ROWS]
            copies, labels = self._copies(frame, rows), self.labels_[rows]
            records = rows if copies is None else copies
            folds = assign_folds(records, labels, _at(groups, rows), _at(time, rows), rng)
            self._trim(points[rows], labels, folds, rng)
            points = points[:, : len(self.space_.projection)]
        # `order_` maps the index's rows to positions in X. Two axes suffice to tell points apart.
        self.order_ = fair_order(record_hashes(points.T[:2]), self.labels_)
        self.index_ = Index.build(points[self.order_], threads)
        report(1.0)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the rows' points in the learned space, whose first axes vary the most."""
        return self._place(self._frame(X))

    def voters(self, X: ArrayLike) -> Voters:
        """Return the training rows behind each prediction, with their distances and weights."""
        return Voters(*map(np.concatenate, zip(*self.voter_chunks(X), strict=True)))

    def vote_weights(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the weights of these training rows at these distances, as `voters` gives them."""
        return vote_weights(distances)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return what `fit` learned as plain arrays, which `np.save` writes without pickle."""
        arrays = {"labels": self.labels_, "index_order": self.order_.astype(np.int32)}
        arrays |= self.index_.to_arrays() | self.space_.to_arrays()
        return arrays | name_arrays(self) | field_arrays("columns", self.columns_)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], **params: Any) -> Self:
        """Return a fitted model from `to_arrays`' result. Damaged arrays raise ValueError."""
        model = cls(**params)
        model.check_params()
        try:
            model.index_ = Index.from_arrays(arrays, thread_count(model.n_jobs))
            # Up to format 4, there are no vectors.
            arrays = {"columns_lengths": np.zeros_like(arrays["columns_counts"]), **arrays}
            model.columns_ = from_field_arrays("columns", Columns, arrays)
            model.space_ = Space.from_arrays(arrays, isinstance(model, NCAClassifierCore))
            model.labels_ = model._restore_labels(arrays)
            # Up to format 3, the index holds the rows in the order in which they were given.
            model.order_ = np.asarray(arrays.get("index_order", np.arange(len(model.labels_))), int)
            model.n_features_in_ = len(model.columns_.counts)
            trial = model._place(pd.DataFrame(np.full((1, model.n_features_in_), np.nan)))
        except KeyError as missing:
            raise ValueError(f"The saved model lacks the array {missing}.") from None
        except (IndexError, TypeError) as error:
            raise ValueError(f"The saved model's arrays do not match: {error}") from None
        found = (*model.labels_.shape, trial.shape[1])
        if found != (model.index_.n_rows, model.index_.n_features) or not np.isfinite(trial).all():
            raise ValueError("The saved model's arrays do not match its training rows.")
        if not np.array_equal(np.sort(model.order_), np.arange(model.index_.n_rows)):
            raise ValueError("The saved model's index_order does not match its training rows.")
        if "feature_names" in arrays:
            model.feature_names_in_ = np.asarray(arrays["feature_names"], dtype=object)
        return model

    def _learn_labels(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.float64)

    def _restore_labels(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        if "classes" in arrays:
            raise ValueError("The saved model is a classifier.")
        return np.asarray(arrays["labels"])

    def _training_rows(self, X: Any, y: Any, groups: Any, time: Any) -> TrainingRows:
        return X, y, groups

    def _copies(self, frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray | None:
        """Give copied rows one number. The pipeline needs none, as its `groups` include copies."""
        return None

    def _frame(self, X: Any) -> pd.DataFrame:
        return X

    def _seed(self) -> int:
        return np.random.RandomState(self.random_state).randint(2**31 - 1)

    def _trim(
        self, points: np.ndarray, labels: np.ndarray, folds: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Drop the voters and axes that these rows do not need. The learning sample comes first."""
        voting, k = folds < folds.max(), self.n_neighbors
        # A row that the networks have learned from needs less than a new one does.
        held_out = ~voting & (np.arange(len(folds)) >= MAX_LEARNING_ROWS)
        needed, axes = trim(points, labels, voting, held_out, k, thread_count(self.n_jobs), rng)
        projection, most_voters = self.space_.projection[:axes], needed if needed < k else 0
        self.space_ = replace(self.space_, projection=projection, most_voters=most_voters)

    def _place(
        self, frame: pd.DataFrame, on_progress: Callable[[float], object] | None = None
    ) -> np.ndarray:
        def place(start: int) -> np.ndarray:
            return self.space_.transform(self.columns_.read(frame.iloc[start:][:PLACED_ROWS]))

        points = np.empty((len(frame), len(self.space_.projection)))
        starts = range(0, len(frame), PLACED_ROWS)
        parts = in_threads(place, starts, thread_count(self.n_jobs))
        for start, part in zip(starts, parts, strict=True):
            points[start : start + len(part)] = part
            if on_progress:
                on_progress((start + len(part)) / len(frame))
        return points

    def voter_chunks(self, X: ArrayLike) -> Iterator[Voters]:
        """Yield what `voters` returns, for a chunk of X's rows at a time."""
        frame, threads = self._frame(X), thread_count(self.n_jobs)
        k = min(self.n_neighbors, self.space_.most_voters or self.index_.n_rows)
        step = min(VOTED_ROWS, VOTED_CELLS // k + 1)
        for start in range(0, len(frame), step):
            points = self._place(frame.iloc[start : start + step])
            distances, found = self.index_.nearest(points, k, 2.0, threads)
            rows = self.order_[found]
            yield Voters(rows, distances, self.vote_weights(distances, rows))


@dataclass(eq=False, repr=False, kw_only=True)
class NCAClassifierCore(NCACore):
    class_weight: str | dict[Any, float] | None = None

    def check_params(self) -> None:
        super().check_params()
        check_class_weight(self.class_weight)

    def _learn_labels(self, y: np.ndarray) -> np.ndarray:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes)
        return codes.astype(np.int32)

    def _restore_labels(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        self.classes_, codes = np.asarray(arrays["classes"]), np.asarray(arrays["labels"])
        if not np.array_equal(np.unique(codes), np.arange(len(self.classes_))):
            raise ValueError("The saved model's labels do not match its classes.")
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes)
        return codes

    def vote_weights(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.class_weight_ is not None:
            distances = distances - np.log(self.class_weight_)[self.labels_[rows]]
        return vote_weights(distances)


def _at(values: ArrayLike | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else np.asarray(values)[rows]
