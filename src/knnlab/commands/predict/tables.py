"""The tables of `knnlab predict`: the rows that it reads, and the predictions that it writes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.read.header import UNNAMED, Wanted, name_key
from knnlab.data.table import iter_table, open_table, parse_frame, read_table
from knnlab.errors import UserError
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.features.dataset import Layout
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor

MAX_CELLS = 4_000_000  # of one piece of the output


def file_rows(
    path: Path, layout: Layout, file_format: FileFormat, *, whole: bool
) -> Iterator[pd.DataFrame]:
    """Yield the file in chunks, or `whole`. No window applies: every row gets an answer."""
    target = layout.target
    wanted = Wanted([*layout.columns, *layout.identifiers, target], target)
    header = open_table(path, wanted, file_format, labelled=False).header
    columns, label = _with_ids(layout, header), layout.label
    if whole:
        yield read_table(path, columns, file_format, target=target, label=label, optional=[target])
    else:
        yield from iter_table(
            path, columns, file_format, target=target, label=label, optional=[target]
        )


def typed_rows(
    rows: Sequence[Mapping[str, str]], layout: Layout, file_format: FileFormat
) -> pd.DataFrame:
    names = list(rows[0])
    for row in rows[1:]:
        if differing := set(row) ^ set(names):
            raise UserError(f"Only some of the rows give {min(differing)!r}. Give it in each.")
    columns = _with_ids(layout, names)
    if name_key(layout.target) in map(name_key, names):
        columns[layout.target] = layout.label
    return parse_frame(pd.DataFrame(rows, dtype=object), columns, file_format)


def _with_ids(layout: Layout, header: Sequence[str]) -> dict[str, ColumnKind]:
    """Return the columns to read: the model's inputs, and every other named column as an id."""
    counts = Counter(map(name_key, header))
    used = {name_key(name) for name in (*layout.columns, layout.target)}
    others = [name for name in header if not name.startswith(UNNAMED)]
    ids: dict[str, str] = {}
    for name in (*layout.identifiers, *others):
        key = name_key(name)
        if counts[key] == 1 and key not in used:
            ids.setdefault(key, name)
    columns: dict[str, ColumnKind] = dict.fromkeys(ids.values(), "identifier")
    return columns | layout.inputs


class Predicted(NamedTuple):
    frame: pd.DataFrame
    made: Predictions

    def pieces(self, rows: int) -> Iterator["Predicted"]:
        for start in range(0, len(self.frame), rows):
            span = slice(start, start + rows)
            yield Predicted(self.frame.iloc[span], self.made.take(span))


def predictions(predictor: Predictor, chunk: Predicted, top: int | None) -> pa.Table:
    """Return the ids (or the row's position) and the prediction; with `top`, its shares too."""
    ids = _ids(predictor, chunk.frame) or _positions(chunk.frame)
    columns = predictor.columns(chunk.made, top or 1)
    if top is None:
        columns.pop("share_1", None)
    return _side_by_side(pa.table(ids), pa.table(columns))


def labels_only(predictor: Predictor, chunk: Predicted) -> pa.Table:
    """Return one id (or the row's position), and the prediction under the label's own name."""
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
    spaced = next((label for label in classes if " " in label), None)
    if top > 1 and spaced:
        raise UserError(
            f"A Kaggle submission separates labels by spaces, and {spaced!r} holds one. Add "
            "--top 1, or leave out --kaggle."
        )
    codes = _filled(chunk.made.codes[:, :top], len(classes))
    labels = [predictor.labels(column) for column in codes.T]
    joined = pc.binary_join_element_wise(*labels, " ", null_handling="skip")
    return pa.table({name: ids[name], layout.target: joined})


def _filled(codes: np.ndarray, classes: int) -> np.ndarray:
    """Replace each -1 (no candidate) by the first class that its row does not list yet.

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
