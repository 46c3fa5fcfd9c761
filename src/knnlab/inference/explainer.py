"""Finds the training rows that voted on each prediction."""

import pandas as pd
import pyarrow as pa

from knnlab.data.columnar import ROW
from knnlab.errors import UserError
from knnlab.inference.predictor import Predictor, decoded
from knnlab.model.backends.base import LearnedSpace
from knnlab.model.examples import read_examples
from knnlab.neighbors.votes import (
    balanced_class_weights,
    neighbor_weights,
    neighbors_needed,
)


class Explainer:
    """Finds the neighbours behind predictions, in their original units."""

    def __init__(self, predictor: Predictor) -> None:
        config = predictor.card.model
        if config.vote is None:
            raise UserError(
                f"--explain shows a prediction's neighbours, and model={config.name} has none. "
                "Leave it out, or use model=knn."
            )
        self.predictor, self.vote = predictor, config.vote

    def neighbors(self, frame: pd.DataFrame) -> pa.Table:
        """Each row's k neighbours, nearest first, with their columns, label, distance and vote."""
        predictor, (k, weights, power, balanced) = self.predictor, self.vote
        needed = neighbors_needed(k, weights, predictor.card.rows)
        backend = predictor.model.backend
        distances, found, fitted = backend.neighbors(predictor.encode(frame), needed)
        codes = fitted[found[:, :k]].ravel()
        if isinstance(backend, LearnedSpace):
            votes = backend.votes(distances, found).ravel()
        else:
            votes = neighbor_weights(distances, k=k, weights=weights, power=power).ravel()
            if balanced:
                votes *= balanced_class_weights(fitted, len(predictor.card.classes))[codes]
        found = found[:, :k].ravel()
        examples = read_examples(predictor.folder, predictor.model.fitted_rows[found])
        inputs = [name for name in examples.column_names if name != ROW]
        return pa.Table.from_arrays(
            [
                examples[ROW],
                *(decoded(examples[name]) for name in inputs),
                predictor.labels(codes),
                distances[:, :k].ravel(),
                votes,
            ],
            ["training_row", *inputs, predictor.layout.target, "distance", "vote"],
        )
