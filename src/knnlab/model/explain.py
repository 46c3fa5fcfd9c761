"""The neighbours behind predictions, in their original units."""

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.config.schema import KnnModel, NeighborModel
from knnlab.data.columnar import ROW
from knnlab.errors import UserError
from knnlab.model.backends import KnnBackend, RerankedBackend
from knnlab.model.examples import read_examples
from knnlab.model.predictor import Predictor
from knnlab.neighbors.votes import balanced_class_weights, neighbor_weights, neighbors_needed


class Explainer:
    def __init__(self, predictor: Predictor) -> None:
        config, backend = predictor.card.model, predictor.model.backend
        if not isinstance(config, NeighborModel):
            raise UserError(
                f"--explain shows a prediction's neighbours, and model={config.name} has none. "
                "Leave it out, or use model=knn."
            )
        self.predictor, self.config = predictor, config
        if isinstance(backend, KnnBackend | RerankedBackend):
            self._searcher, self._codes = backend.knn, backend.knn.codes_
        else:
            self._searcher = vars(backend)["estimator"]
            self._codes = self._searcher._y  # scikit-learn has no public name for them
        classes = len(predictor.card.classes)
        balanced = isinstance(config, KnnModel) and config.class_weight
        self._class_weights = (
            balanced_class_weights(self._codes, classes) if balanced else np.ones(classes)
        )

    def neighbors(self, frame: pd.DataFrame) -> pa.Table:
        """k lines for each row, nearest first: training row, its columns, label, distance, vote."""
        predictor, config, k = self.predictor, self.config, self.config.k
        needed = neighbors_needed(k, config.weights, len(self._codes))
        distances, found = self._searcher.kneighbors(predictor.encode(frame).matrix, needed)
        votes = neighbor_weights(distances, k=k, weights=config.weights, power=config.power)
        found = found[:, :k].ravel()
        codes = self._codes[found]
        examples = read_examples(predictor.folder, predictor.model.fitted_rows[found])
        inputs = list(predictor.layout.columns)
        return pa.Table.from_arrays(
            [
                examples[ROW],
                *(_plain(examples[name]) for name in inputs),
                predictor.labels(codes),
                distances[:, :k].ravel(),
                votes.ravel() * self._class_weights[codes],
            ],
            ["training_row", *inputs, predictor.layout.target, "distance", "vote"],
        )


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column
