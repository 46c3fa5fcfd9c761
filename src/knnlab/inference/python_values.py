"""Answers rows that arrive as Python values: a JSON request, or a caller's DataFrame."""

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from io import StringIO

import numpy as np
import pandas as pd

from knnlab.data.format import ColumnKind, FileFormat
from knnlab.data.read.header import name_key
from knnlab.data.table import parse_frame
from knnlab.errors import UserError
from knnlab.evaluation.metrics import TOP
from knnlab.evaluation.predictions import ClassPredictions
from knnlab.inference.description import Describer
from knnlab.inference.explainer import Explainer
from knnlab.inference.predictor import Predictor
from knnlab.model.card import Card
from knnlab.model.spelling import unclear_gaps


def describe(explainer: Explainer, frame: pd.DataFrame) -> list[str]:
    """The text of `knnlab predict --explain` for each of these `parsed` rows."""
    predictor, texts = explainer.predictor, []
    for start in range(0, len(frame), explainer.piece_rows):
        piece = frame.iloc[start : start + explainer.piece_rows]
        describer = Describer(explainer, piece, predictor.columns(predictor.predict(piece, TOP), 1))
        texts += [describer.describe(row).as_text() for row in range(len(piece))]
    return texts


def parsed(
    predictor: Predictor,
    rows: pd.DataFrame,
    file_format: FileFormat | None,
    columns: Mapping[str, ColumnKind] | None = None,
) -> pd.DataFrame:
    """The model's input columns, or these `columns`, as they would be read from a file."""
    cells, layout = rows.reset_index(drop=True), predictor.layout
    scalars = {name_key(name) for name, kind in layout.inputs.items() if kind != "vector"}
    for name, column in cells.select_dtypes(object, exclude="str").items():
        if name_key(str(name)) in scalars and not column.map(pd.api.types.is_scalar).all():
            raise UserError(
                f"Column {name!r} holds a list or an object. Send one value for each cell, with "
                "the rows under dataframe_records."
            )
    frame = parse_frame(cells, columns or layout.inputs, file_format or layout.format)
    for text in unclear_gaps(frame, predictor.card):
        warnings.warn(text, stacklevel=4)
    return frame


def answer(
    predictor: Predictor, rows: pd.DataFrame, file_format: FileFormat | None = None
) -> pd.DataFrame:
    """The columns of `knnlab predict`, with `--top 3` for classes, under the rows' own index."""
    made = predictor.predict(parsed(predictor, rows, file_format), TOP)
    columns = {name: column.to_pandas() for name, column in predictor.columns(made, TOP).items()}
    if isinstance(made, ClassPredictions):
        labels = typed_labels(predictor.card)
        columns["top_1"] = pd.Series(labels.take(made.codes[:, 0]))
        # With dtype object, a missing candidate stays None, which JSON writes as null.
        candidates = np.array([*labels.tolist(), None], object)
        for place in range(1, TOP):
            columns[f"top_{place + 1}"] = pd.Series(candidates[made.codes[:, place]], dtype=object)
    return pd.DataFrame(columns).set_axis(rows.index)


def typed_labels(card: Card) -> pd.Index:
    """The classes in the type that pandas reads the training file's label as."""
    return pd.Index(card.classes) if card.source.text_labels else _as_read(card.classes)


@lru_cache(maxsize=8)
def _as_read(classes: Sequence[str]) -> pd.Index:
    """The classes as `pandas.read_csv` gives a column of them, or as text if it would merge two.

    >>> [_as_read(pair).tolist() for pair in (("0", "1"), ("FALSE", "TRUE"), ("1", "NA"))]
    [[0, 1], [False, True], ['1', 'NA']]
    >>> _as_read(("1.1", "1.10")).tolist()
    ['1.1', '1.10']
    """
    text = StringIO(pd.Series(classes).to_csv(index=False))
    read = pd.read_csv(text, na_filter=False, low_memory=False).iloc[:, 0]
    return pd.Index(read.array if read.dtype.kind in "biuf" and read.is_unique else classes)
