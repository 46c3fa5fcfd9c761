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
from knnlab.data.vectors import VECTOR
from knnlab.errors import UserError
from knnlab.evaluation.predictions import ClassPredictions, Predictions
from knnlab.features.dataset import Layout
from knnlab.inference.class_probabilities import probability_columns, ranked_probabilities
from knnlab.inference.description import Describer
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.inference.wording import cell

MAX_CELLS = 4_000_000  # of one piece of the output


def file_rows(
    path: Path, layout: Layout, file_format: FileFormat, *, whole: bool
) -> Iterator[pd.DataFrame]:
    """Yield the file in chunks, or `whole`. No window applies: every row gets an answer."""
    target = layout.target
    wanted = Wanted([*layout.columns, *layout.identifiers, target], target)
    header = open_table(path, wanted, file_format, labelled=False).header
    columns, label = with_ids(layout, header), layout.label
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
    columns = with_ids(layout, names)
    if name_key(layout.target) in map(name_key, names):
        columns[layout.target] = layout.label
    return parse_frame(pd.DataFrame(rows, dtype=object), columns, file_format)


def with_ids(layout: Layout, header: Sequence[str]) -> dict[str, ColumnKind]:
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


def with_probabilities(
    predictor: Predictor, chunks: Iterable[Predicted], top: int | None
) -> Iterator[pa.Table]:
    """Yield the predictions with every class's probability or, with `top`, those classes' alone."""
    rows = max(1, MAX_CELLS // (top or len(predictor.card.classes)))
    for piece in (piece for chunk in chunks for piece in chunk.pieces(rows)):
        card, made = predictor.card, piece.made
        columns = ranked_probabilities(made, top) if top else probability_columns(card, made)
        yield _side_by_side(predictions(predictor, piece, top), pa.table(columns))


def labels_only(predictor: Predictor, chunk: Predicted) -> pa.Table:
    """Return one id (or the row's position), and the prediction under the label's own name."""
    ids, layout = _ids(predictor, chunk.frame) or _positions(chunk.frame), predictor.layout
    name = next(name for name in (*layout.identifiers, *ids) if name in ids)
    label = next(iter(predictor.columns(chunk.made, 1).values()))
    if name == layout.target:  # a label called `row` keeps its name
        return pa.table({f"{name}_": ids[name], name: label})
    return pa.table({name: ids[name], layout.target: label})


def descriptions(explainer: Explainer, chunks: Iterable[Predicted], width: int) -> Iterator[str]:
    """Yield for each row a heading with its ids, and the text that says why it got its answer."""
    for piece, describer in _described(explainer, chunks):
        ids = pa.table(_ids(explainer.predictor, piece.frame) or _positions(piece.frame))
        for row, own in enumerate(ids.to_pylist()):
            names = ", ".join(f"{cell(name)} {cell(value)}" for name, value in own.items())
            text = describer.describe(row).as_text(width)
            yield f"{cell(f'Prediction for {names}', width)}\n{text}\n"


def line_per_voter(
    explainer: Explainer, chunks: Iterable[Predicted], top: int, classes: pa.Array | None = None
) -> Iterator[pa.Table]:
    """Yield each row's answer beside each of its voters. `classes` replaces the labels' texts."""
    predictor = explainer.predictor
    for piece, describer in _described(explainer, chunks):
        voters, answers = describer.voters, predictions(predictor, piece, top)
        labels = predictor.labels(voters.targets.ravel())
        if classes is not None:
            first = max(len(_ids(predictor, piece.frame)), 1)
            best = classes.take(pc.index_in(answers[first], pa.array(predictor.card.classes)))
            answers = answers.set_column(first, answers.column_names[first], best)
            labels = classes.take(voters.targets.ravel())
        rows, places = np.divmod(np.arange(voters.votes.size), voters.votes.shape[1])
        whys = pa.array(map(describer.why, range(len(answers))), pa.string())
        parts = [
            {"neighbor": places + 1, "training_row": voters.rows.ravel()},
            {f"training_{name}": _plain(ids) for name, ids in voters.ids.items()},
            {name: _plain(cells) for name, cells in voters.inputs.items()},
            {predictor.layout.target: labels},
            {"distance": voters.distances.ravel(), "vote": voters.votes.ravel()},
            {
                "likeness": voters.likeness.ravel(),
                "why": whys.take(pa.array(rows, mask=places > 0)),
            },
        ]
        yield _side_by_side(answers.take(rows), *map(pa.table, parts))


def _described(
    explainer: Explainer, chunks: Iterable[Predicted]
) -> Iterator[tuple[Predicted, Describer]]:
    for chunk in chunks:
        for piece in chunk.pieces(explainer.piece_rows):
            yield (
                piece,
                Describer(explainer, piece.frame, explainer.predictor.columns(piece.made, 1)),
            )


def _plain(cells: pd.Series) -> pa.Array:
    """A column for a file. Categories become plain text, and a vector is only summed up."""
    if cells.dtype == VECTOR:
        return pa.array(map(cell, cells), pa.string())
    return pa.array(cells) if cells.dtype.kind in "fM" else pa.array(cells).cast(pa.string())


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
