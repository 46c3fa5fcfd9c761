"""A fitted model: how to read rows, make features, scale them and predict."""

from dataclasses import dataclass

import numpy as np

from knnlab.features.dataset import Features
from knnlab.features.transformer import FittedTransformer
from knnlab.model.backends.base import Backend
from knnlab.model.card import Card
from knnlab.model.rows import Rows
from knnlab.neighbors.averages import Average
from knnlab.neighbors.votes import Ranking
from knnlab.progress import progress


@dataclass(frozen=True)
class Model:
    card: Card
    backend: Backend
    fitted_rows: np.ndarray  # positions among the labelled rows
    transformer: FittedTransformer | None = None

    def encode(self, features: Features, positions: np.ndarray | None = None) -> Rows:
        if positions is None:
            positions = np.arange(len(features.frame))
        return Rows(self.card.encoder, features, positions, self.transformer)

    def predict(self, rows: Rows, top: int) -> Ranking | Average:
        """Each row's best classes, as positions in `card.classes`, or its number."""
        with progress("Predicting", len(rows.positions)) as advance:
            return self.backend.predict(rows, top, advance)
