"""Turns ranked rows into the tables that `knnlab predict` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.errors import UserError
from knnlab.evaluation.running_score import RunningScore
from knnlab.features.encoding import Category
from knnlab.model.card import Card
from knnlab.model.explain import Explainer
from knnlab.model.predictor import Predictor
from knnlab.neighbors.votes import Ranking

MAX_CELLS = 4_000_000  # of one piece of the output


class Ranked(NamedTuple):
    frame: pd.DataFrame
    ranking: Ranking

    def pieces(self, rows: int) -> Iterator["Ranked"]:
        for start in range(0, len(self.frame), rows):
            span = slice(start, start + rows)
            yield Ranked(self.frame.iloc[span], Ranking(*(side[span] for side in self.ranking)))


class PredictionSummary:
    """Counts and scores the rows that pass through it."""

    def __init__(self, card: Card) -> None:
        self.rows, self.running_score = 0, RunningScore(card.classes)
        self._target = card.source.layout.target
        categories = (column for column in card.encoder.columns if isinstance(column, Category))
        self._categories = {column.name: column for column in categories}
        self.unseen: dict[str, Counter[str]] = defaultdict(Counter)  # by column, then by value

    def watch(self, chunks: Iterable[Ranked]) -> Iterator[Ranked]:
        for chunk in chunks:
            self.rows += len(chunk.frame)
            if self._target in chunk.frame:
                self.running_score.add(chunk.frame[self._target], chunk.ranking.codes)
            for name in chunk.frame.columns.intersection(list(self._categories)):
                counts = chunk.frame[name].value_counts()
                is_new = self._categories[name].places(counts.index) < 0
                if len(new := counts[(counts > 0) & is_new]):
                    self.unseen[name].update(new.to_dict())
            yield chunk


def predictions(predictor: Predictor, chunk: Ranked, top: int | None) -> pa.Table:
    """The ids, or else the row's position, then the label or the `top` labels with shares."""
    ids = _ids(predictor, chunk.frame) or {"row": pa.array(chunk.frame.index.to_numpy(np.int64))}
    columns = predictor.top_columns(chunk.ranking, top or 1)
    if top is None:
        del columns["share_1"]
    return _side_by_side(pa.table(ids), pa.table(columns))


def explained(
    explainer: Explainer, chunks: Iterable[Ranked], top: int | None
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield predictions, and their k neighbours each, in pieces of bounded size."""
    predictor = explainer.predictor
    cells = explainer.vote.k * (len(predictor.layout.columns) + 2 * (top or 1) + 5)
    for chunk in chunks:
        for piece in chunk.pieces(max(1, MAX_CELLS // cells)):
            yield predictions(predictor, piece, top or 1), explainer.neighbors(piece.frame)


def line_per_neighbor(answers: pa.Table, neighbors: pa.Table) -> pa.Table:
    rows, places = np.divmod(np.arange(len(neighbors)), len(neighbors) // len(answers))
    return _side_by_side(answers.take(rows), pa.table({"neighbor": places + 1}), neighbors)


def submission(predictor: Predictor, chunk: Ranked, top: int) -> pa.Table:
    """Kaggle's format: the row's id, and its `top` labels separated by spaces."""
    ids, layout, classes = _ids(predictor, chunk.frame), predictor.layout, predictor.card.classes
    name = next(iter(layout.identifiers or ids), "row_id")
    if name not in ids:
        raise UserError(f"A Kaggle submission needs each row's id. Add the column {name!r}.")
    if top > 1 and (spaced := next((label for label in classes if " " in label), None)):
        raise UserError(
            f"A Kaggle submission separates labels by spaces, and {spaced!r} holds one. Add "
            "--top 1, or leave out --kaggle."
        )
    codes = _filled(chunk.ranking.codes[:, :top], len(classes))
    labels = [predictor.labels(column) for column in codes.T]
    joined = pc.binary_join_element_wise(*labels, " ", null_handling="skip")
    return pa.table({name: ids[name], layout.target: joined})


def _filled(codes: np.ndarray, classes: int) -> np.ndarray:
    """Fill the places that have no candidate with the first classes that the row lacks.

    >>> _filled(np.array([[1, -1, -1], [7, 0, -1]]), 9).tolist()
    [[1, 0, 2], [7, 0, 1]]
    """
    codes = codes.copy()
    for filler in range(min(codes.shape[1], classes)):
        rows = np.flatnonzero((codes[:, -1] < 0) & (codes != filler).all(axis=1))
        codes[rows, (codes[rows] < 0).argmax(axis=1)] = filler
    return codes


def _ids(predictor: Predictor, frame: pd.DataFrame) -> dict[str, pa.Array]:
    used = {*predictor.layout.columns, predictor.layout.target}
    return {name: pa.array(frame[name], pa.string()) for name in frame if name not in used}


def _side_by_side(*tables: pa.Table) -> pa.Table:
    """Join columns. A name that is taken, say by the user's own `distance`, gains an underscore."""
    columns: dict[str, pa.ChunkedArray] = {}
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            while name in columns:
                name += "_"
            columns[name] = column
    return pa.table(columns)
