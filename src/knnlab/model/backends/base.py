"""What every backend provides, and what the rest of knnlab may ask of a model's settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, SerializeAsAny

from knnlab.model.rows import Rows, Targets
from knnlab.neighbors.averages import Average
from knnlab.neighbors.metrics import METRICS
from knnlab.neighbors.votes import Ranking
from knnlab.settings import Count, Option, known

OnProgress = Callable[[float], object]
# Distances and fitted rows, each of shape (rows, n), and the target of every fitted row.
Neighbors = tuple[np.ndarray, np.ndarray, np.ndarray]
BACKENDS: dict[str, type["ModelConfig"]] = {}


class Backend(Protocol):
    """A fitted model. `config` is the row of `BACKENDS` that names it."""

    @classmethod
    def fit(cls, rows: Rows, targets: Targets, config: Any, threads: int | None) -> Self: ...

    def predict(self, rows: Rows, top: int, on_progress: OnProgress) -> Ranking | Average:
        """The `top` classes with their shares or, if fitted without classes, the numbers."""

    def neighbors(self, rows: Rows, n: int) -> Neighbors:
        """The n nearest fitted rows, or all if fewer. Only a model with a `vote` needs this."""

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path, config: Any, threads: int | None, trusted: set[str]) -> Self: ...


@runtime_checkable
class LearnedSpace(Protocol):
    """A backend that searches a space of its own, and weighs the neighbours itself."""

    def points(self, rows: Rows) -> np.ndarray:
        """The rows' coordinates, on two axes or more, the widest first."""

    def votes(self, distances: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The weights of what `neighbors` found. Each row's sum to 1."""


class Vote(NamedTuple):
    k: int
    weights: str
    power: float
    balanced: bool


class ModelConfig(Option):
    table = BACKENDS
    backend: ClassVar[type[Backend]]
    vote_only: ClassVar[bool] = False  # nothing is learned: the answer is the neighbours' vote
    has_batch_mode: ClassVar[bool] = False
    repeats_exactly: ClassVar[bool] = True  # whether it fits the same on any processor
    k_is_a_limit: ClassVar[bool] = False  # whether k is a maximum, and may exceed the training rows
    class_weight: Literal["balanced"] | None = None  # every model has it, for fair comparisons

    @property
    def vote(self) -> Vote | None:
        """How its neighbours vote, if it has any."""
        return None

    @property
    def is_calibrated(self) -> bool:
        """Whether its shares are probabilities already."""
        return False

    @property
    def for_classes(self) -> dict[str, bool]:
        """The settings that work only for classification, each with whether it is in use."""
        return {"model.class_weight": bool(self.class_weight)}

    @property
    def shares_searches(self) -> bool:
        """Whether one neighbour search can serve every k and weighting of this model."""
        return False

    @property
    def rounds(self) -> int:
        """The rounds of batch mode. Above 0, an answer depends on the rows predicted with it."""
        return getattr(self, "batch_rounds", 0)

    def knn_params(self, threads: int | None) -> dict[str, Any]:
        """The parameters of the `KNNClassifier` or `KNNRegressor` that is most like it."""
        return self.model_dump(include={"class_weight"}, exclude_none=True)

    def rows_to_keep(self, rows: Rows, targets: Targets) -> np.ndarray | slice:
        """Which of `rows` to fit on: all, unless the model reduces its training set."""
        return slice(None)


class NeighborModel(ModelConfig):
    k: Count
    weights: Literal["uniform", "distance", "triangular", "epanechnikov", "gaussian"]
    power: NonNegativeFloat = 1.0
    metric: Annotated[str, AfterValidator(lambda name: known(name, METRICS))]
    p: float = Field(default=2.0, ge=1)

    @property
    def vote(self) -> Vote:
        return Vote(self.k, self.weights, self.power, bool(self.class_weight))

    def knn_params(self, threads: int | None) -> dict[str, Any]:
        shared = self.model_dump(include={"weights", "power", "metric", "p"})
        return {"n_neighbors": self.k, "n_jobs": threads, **shared, **super().knn_params(threads)}


AnyModel = Annotated[SerializeAsAny[ModelConfig], BeforeValidator(ModelConfig.pick)]
