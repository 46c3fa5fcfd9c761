"""Finds the training rows that voted on each prediction, and compares them with the row."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.data.columnar import ROW
from knnlab.data.vectors import VECTOR
from knnlab.errors import UserError
from knnlab.inference.likeness import Column, column_of, standing_out
from knnlab.inference.predictor import Predictor
from knnlab.model.backends.base import LearnedSpace
from knnlab.model.examples import IDS_FILE, example_columns, read_examples
from knnlab.model.spelling import with_trained_spelling
from knnlab.neighbors.votes import balanced_class_weights, neighbor_weights, neighbors_needed

_SHARED_COLUMNS = 3
_SAMPLE_ROWS, _SAMPLE_CELLS = 25_000, 10_000_000  # of the rows that stand for the whole table
_PIECE_ROWS, _PIECE_CELLS = 10_000, 4_000_000
_LONG_CELL = 100  # a text or a vector takes about the room of this many numbers


class Shared(NamedTuple):
    """What a row's voters share with it in one column."""

    column: str
    traits: list[str]


@dataclass(frozen=True)
class Voters:
    """The k voters of each of n rows, nearest first. Tables have n * k lines, and arrays (n, k)."""

    rows: np.ndarray  # their places among the training file's data rows
    ids: pd.DataFrame
    inputs: pd.DataFrame
    targets: np.ndarray  # their classes' positions in `card.classes`, or their numbers
    distances: np.ndarray  # as the model measures them
    votes: np.ndarray
    class_weights: dict[str, float]  # which the votes include; empty if there are none
    likeness: np.ndarray  # from 0 to 1: Gower's similarity, in which all columns count alike
    shared: list[list[Shared]]  # for each row, the column that stands out most first


class Explainer:
    def __init__(self, predictor: Predictor) -> None:
        config = predictor.card.model
        if config.vote is None:
            raise UserError(
                f"An explanation shows a prediction's neighbours, and model={config.name} has "
                "none. Predict without one, or use model=nca or model=knn."
            )
        self.predictor, self.vote = predictor, config.vote

    @property
    def piece_rows(self) -> int:
        """How many rows to explain at a time, so that their voters fit in memory."""
        kinds = self.predictor.layout.columns.values()
        cells = 10 + sum(_LONG_CELL if kind in ("text", "vector") else 1 for kind in kinds)
        return max(1, min(_PIECE_CELLS // (self.vote.k * cells), _PIECE_ROWS))

    def voters(self, frame: pd.DataFrame) -> Voters:
        """The voters of one or more rows that `knnlab.data.table` has read."""
        predictor, (k, weights, power, balanced) = self.predictor, self.vote
        needed = neighbors_needed(k, weights, predictor.card.rows)
        backend = predictor.model.backend
        distances, found, fitted = backend.neighbors(predictor.encode(frame), needed)
        targets = fitted[found[:, :k]]
        classes = predictor.card.classes
        by_class = balanced_class_weights(fitted, len(classes)) if balanced else np.empty(0)
        if isinstance(backend, LearnedSpace):
            votes = backend.votes(distances, found)
        else:
            votes = neighbor_weights(distances, k=k, weights=weights, power=power)
            if balanced:
                votes *= by_class[targets]
        positions = predictor.model.fitted_rows[found[:, :k].ravel()]
        inputs = self._examples(positions)
        rows = inputs.pop(ROW).to_numpy().reshape(votes.shape)
        likeness, shared = self._compare(frame, inputs, votes / votes.sum(axis=1, keepdims=True))
        ids = self._ids(positions).drop(columns=list(inputs), errors="ignore")
        class_weights = dict(zip(classes, by_class.tolist(), strict=False))
        return Voters(
            rows, ids, inputs, targets, distances[:, :k], votes, class_weights, likeness, shared
        )

    def _compare(
        self, frame: pd.DataFrame, inputs: pd.DataFrame, votes: np.ndarray
    ) -> tuple[np.ndarray, list[list[Shared]]]:
        frame, names = with_trained_spelling(frame, self.predictor.card), list(inputs)
        compared = [self._columns[name].compare(frame[name], inputs[name], votes) for name in names]
        strengths = np.column_stack([column.strength for column in compared])
        shared = []
        for row in range(len(frame)):
            best = standing_out(strengths[row], votes[row], _SHARED_COLUMNS)
            shared.append([Shared(names[place], compared[place].traits(row)) for place in best])
        return 1 - np.mean([column.distances for column in compared], axis=0), shared

    @cached_property
    def _columns(self) -> dict[str, Column]:
        """Each input column as it is in the whole table, or in a random sample of a long one."""
        predictor, rng = self.predictor, np.random.default_rng(0)
        names, rows = example_columns(predictor.folder), predictor.card.source.rows
        size = min(rows, _SAMPLE_ROWS, _SAMPLE_CELLS // len(names))
        sample = self._examples(rng.choice(rows, size, replace=False))
        return {name: column_of(predictor.layout.columns[name], sample[name]) for name in names}

    def _examples(self, positions: np.ndarray) -> pd.DataFrame:
        table = read_examples(self.predictor.folder, positions)
        return table.to_pandas(
            ignore_metadata=True, types_mapper={VECTOR.pyarrow_dtype: VECTOR}.get
        )

    def _ids(self, positions: np.ndarray) -> pd.DataFrame:
        if not (self.predictor.folder / IDS_FILE).exists():
            return pd.DataFrame(index=range(len(positions)))
        ids = read_examples(self.predictor.folder, positions, IDS_FILE)
        return ids.cast(pa.schema(dict.fromkeys(ids.column_names, pa.string()))).to_pandas()
