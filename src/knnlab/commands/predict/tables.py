"""Turns predicted rows into the tables that `knnlab predict` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.errors import UserError
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.predictions import ClassPredictions, NumberPredictions, Predictions
from knnlab.evaluation.running_score import RunningScore
from knnlab.features.encoding import Category
from knnlab.inference.explain import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.drift import DriftCheck
from knnlab.model.examples import example_columns, read_all_examples, read_profile
from knnlab.model.trained_rows import row_hashes, were_trained_on

MAX_CELLS = 4_000_000  # of one piece of the output


class Predicted(NamedTuple):
    frame: pd.DataFrame
    made: Predictions

    def pieces(self, rows: int) -> Iterator["Predicted"]:
        for start in range(0, len(self.frame), rows):
            span = slice(start, start + rows)
            yield Predicted(self.frame.iloc[span], self.made.take(span))


class PredictionSummary:
    """Counts the rows that pass through it, scores them and compares them with training rows."""

    def __init__(self, predictor: Predictor) -> None:
        card = predictor.card
        self.drift = DriftCheck(read_profile(predictor.folder, card), predictor.layout)
        self.rows, self.running_score = 0, RunningScore(card.classes)
        self._target, self._folder = card.source.layout.target, predictor.folder
        self.was_trained_on = np.zeros(0, bool)  # for each labelled row, once all have passed
        self.new_places = pd.Index([])  # in the file, of the other labelled rows
        self.coverage: float | None = None  # the share of their labels inside their intervals
        categories = (column for column in card.encoder.columns if isinstance(column, Category))
        self._categories = {column.name: column for column in categories}
        self.unseen: dict[str, Counter[str]] = defaultdict(Counter)  # by column, then by value

    def watch_rows(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            self.rows += len(frame)
            self.drift.add(frame)
            for name in frame.columns.intersection(list(self._categories)):
                counts = frame[name].value_counts()
                is_new = self._categories[name].places(counts.index) < 0
                if len(new := counts[(counts > 0) & is_new]):
                    self.unseen[name].update(new.to_dict())
            yield frame

    def watch_answers(self, chunks: Iterable[Predicted]) -> Iterator[Predicted]:
        columns, hashes, inside = example_columns(self._folder), [], []
        for chunk in chunks:
            if self._target in chunk.frame:
                labels = chunk.frame[self._target]
                self.running_score.add(labels, chunk.made)
                hashes.append(row_hashes(chunk.frame, columns)[labels.notna()])
                if isinstance(made := chunk.made, NumberPredictions) and len(made.low):
                    inside.append(labels.between(made.low, made.high)[labels.notna()])
            yield chunk
        if any(map(len, hashes)):
            examples = read_all_examples(self._folder)
            self.was_trained_on = were_trained_on(examples, pd.concat(hashes))
            self.new_places = pd.concat(hashes).index[~self.was_trained_on]
            self.coverage = pd.concat(inside)[~self.was_trained_on].mean() if inside else None

    def new_answers(self) -> LabelledPredictions | None:
        """The labelled rows that the model was not trained on, if any. Only these may be scored."""
        answers, new = self.running_score.answers(), np.flatnonzero(~self.was_trained_on)
        return answers.take(new) if answers and len(new) else None


def predictions(predictor: Predictor, chunk: Predicted, top: int | None) -> pa.Table:
    """The ids, or else the row's position, then the prediction; with `top`, labels and shares."""
    ids = _ids(predictor, chunk.frame) or _positions(chunk.frame)
    columns = predictor.columns(chunk.made, top or 1)
    if top is None:
        columns.pop("share_1", None)
    return _side_by_side(pa.table(ids), pa.table(columns))


def labels_only(predictor: Predictor, chunk: Predicted) -> pa.Table:
    """One id, or else the row's position, and the prediction under the label's own name."""
    ids, layout = _ids(predictor, chunk.frame) or _positions(chunk.frame), predictor.layout
    name = next(name for name in (*layout.identifiers, *ids) if name in ids)
    label = next(iter(predictor.columns(chunk.made, 1).values()))
    if name == layout.target:  # a label called `row` keeps its name
        return pa.table({f"{name}_": ids[name], name: label})
    return pa.table({name: ids[name], layout.target: label})


def explained(
    explainer: Explainer, chunks: Iterable[Predicted], top: int | None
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


def submission(predictor: Predictor, chunk: Predicted, top: int) -> pa.Table:
    """Kaggle's format: the row's id, and its `top` labels separated by spaces."""
    ids, layout, classes = _ids(predictor, chunk.frame), predictor.layout, predictor.card.classes
    name = next(iter(layout.identifiers or ids), "row_id")
    if name not in ids:
        raise UserError(f"A Kaggle submission needs each row's id. Add the column {name!r}.")
    if not isinstance(chunk.made, ClassPredictions):
        numbers = predictor.columns(chunk.made, top)["prediction"]
        return pa.table({name: ids[name], layout.target: numbers})
    if top > 1 and (spaced := next((label for label in classes if " " in label), None)):
        raise UserError(
            f"A Kaggle submission separates labels by spaces, and {spaced!r} holds one. Add "
            "--top 1, or leave out --kaggle."
        )
    codes = _filled(chunk.made.codes[:, :top], len(classes))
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


def _positions(frame: pd.DataFrame) -> dict[str, pa.Array]:
    return {"row": pa.array(frame.index.to_numpy(np.int64))}


def _side_by_side(*tables: pa.Table) -> pa.Table:
    """Join columns. A name that is taken, say by the user's own `distance`, gains an underscore."""
    columns: dict[str, pa.ChunkedArray] = {}
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            while name in columns:
                name += "_"
            columns[name] = column
    return pa.table(columns)
