"""Part of `train`: one neighbour search of a plain kNN, on which every k and weighting can vote."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from knnlab.config.schema import Config
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.result import FitInfo, HeldOut
from knnlab.features.dataset import Dataset
from knnlab.model.backends.base import Neighbors, Vote
from knnlab.model.backends.knn import KnnBackend
from knnlab.model.model import Model
from knnlab.neighbors.averages import average_targets
from knnlab.neighbors.votes import balanced_class_weights, rank_votes

VOTE_SETTINGS = ("k", "weights", "power", "class_weight")
MAX_SEARCH_CELLS = 50_000_000  # queries x neighbours kept for reuse: 600 MB
_CHUNK_CELLS = 4_000_000
_ARRAYS = ("queries", "distances", "codes", "classes", "balanced")


@dataclass(frozen=True)
class Search:
    """The nearest training rows of some queries, with those rows' labels."""

    queries: np.ndarray
    distances: np.ndarray  # (queries, width)
    codes: np.ndarray  # the neighbours' labels: positions in `classes`, or numbers in regression
    classes: np.ndarray
    balanced: np.ndarray
    fit: FitInfo
    matches_predict: bool = False  # whether a vote gives what the model's own `predict` does

    @classmethod
    def run(
        cls,
        model: Model,
        data: Dataset,
        queries: np.ndarray,
        width: int,
        fit: FitInfo,
        *,
        leave_out: bool = False,
    ) -> Self:
        """Search with a fitted kNN. With `leave_out`, a query never finds rows of its own group."""
        if leave_out:
            distances, neighbors, codes = _outside_own_group(model, data, queries, width)
        else:
            rows = model.encode(data.features, queries)
            distances, neighbors, codes = model.backend.neighbors(rows, width)
        return cls(
            queries,
            distances,
            codes[neighbors],
            data.classes.get_indexer(model.card.classes),
            np.empty(0)
            if data.is_numeric
            else balanced_class_weights(codes, len(model.card.classes)),
            fit,
        )

    def vote(self, vote: Vote, top: int) -> HeldOut:
        k = min(vote.k, self.distances.shape[1])
        how: dict[str, Any] = {"k": k, "weights": vote.weights, "power": vote.power}
        if not len(self.classes):
            places = np.arange(self.codes.size).reshape(self.codes.shape)
            average = average_targets(self.distances, places, self.codes.ravel(), **how)
            return HeldOut(Predictions.of(self.queries, average), self.fit)
        ranking = rank_votes(
            self.distances,
            self.codes,
            **how,
            class_weights=self.balanced if vote.balanced else None,
            n_classes=len(self.classes),
            top=top,
        )
        return HeldOut(Predictions.of(self.queries, ranking, self.classes), self.fit)

    def write(self, folder: Path) -> None:
        np.savez(folder / "arrays.npz", **{name: getattr(self, name) for name in _ARRAYS})
        (folder / "fit.json").write_text(json.dumps([self.fit, self.matches_predict]))

    @classmethod
    def read(cls, folder: Path) -> Self:
        fit, matches = json.loads((folder / "fit.json").read_bytes())
        with np.load(folder / "arrays.npz") as arrays:
            return cls(**arrays, fit=FitInfo(*fit), matches_predict=matches)


def _outside_own_group(model: Model, data: Dataset, queries: np.ndarray, width: int) -> Neighbors:
    groups = np.arange(len(data.labels)) if data.groups is None else data.groups
    fitted = groups[model.fitted_rows]
    largest = int(np.bincount(fitted).max())
    width = min(width, len(fitted) - largest)
    step = max(1, _CHUNK_CELLS // (width + largest))
    distances, neighbors = [], []
    for chunk in np.split(queries, range(step, len(queries), step)):
        rows = model.encode(data.features, chunk)
        near, found, codes = model.backend.neighbors(rows, width + largest)
        own = fitted[found] == groups[chunk, None]
        others = np.argsort(own, axis=1, kind="stable")[:, :width]
        distances.append(np.take_along_axis(near, others, axis=1))
        neighbors.append(np.take_along_axis(found, others, axis=1))
    return np.concatenate(distances), np.concatenate(neighbors), codes


def shares_searches(config: Config) -> bool:
    """Whether the neighbours are the same for every k and weighting."""
    is_plain_knn = config.model.backend is KnnBackend and config.model.shares_searches
    return is_plain_knn and not config.scaler.weight_search


def search_inputs(config: Config, train_inputs: dict[str, Any]) -> dict[str, Any]:
    """The inputs of the train stage, less those that only the vote and the decision use."""
    if not shares_searches(config):
        return train_inputs
    model = {key: value for key, value in train_inputs["model"].items() if key not in VOTE_SETTINGS}
    return train_inputs | {"model": model, "decision": None}
