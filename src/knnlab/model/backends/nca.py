"""kNN in a learned space."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from knnlab.errors import UserError
from knnlab.features.encoding import Block, Category, Encoder
from knnlab.model.arrays import load_arrays, save_arrays
from knnlab.model.backends import base
from knnlab.model.rows import Rows, Targets
from knnlab.nca.core import NCAClassifierCore, NCACore
from knnlab.neighbors.averages import Average, average_targets
from knnlab.neighbors.votes import Ranking, rank_votes
from knnlab.progress import share_progress
from knnlab.settings import Count, Natural
from knnlab.text.embedding import with_embeddings

_MIN_CALIBRATED_K = 32  # with fewer voters, a share of 0 or 1 is often chance


@dataclass(frozen=True)
class NcaBackend:
    nca: NCACore

    @classmethod
    def fit(cls, rows: Rows, targets: Targets, config: NcaModel, threads: int | None) -> Self:
        if len(rows.positions) < 2:
            raise UserError("model=nca cannot learn from one row. Add rows, or use model=knn.")
        groups, time = targets.groups_and_time(rows.positions)
        kind = NCAClassifierCore if targets.classes else NCACore
        nca = kind(**config.nca_params(threads))
        with share_progress("Learning the space") as report:
            return cls(nca.fit(_frame(rows), targets.values, groups, time, report))

    def predict(self, rows: Rows, top: int, on_progress: base.OnProgress) -> Ranking | Average:
        parts = []
        for found, _, weights in self.nca.voter_chunks(_frame(rows)):
            parts.append(self._count(found, weights, top))
            on_progress(len(found))
        return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))

    def _count(self, found: np.ndarray, weights: np.ndarray, top: int) -> Ranking | Average:
        # Passing 1 / weights as the distances makes an inverse-distance vote use these weights.
        how: dict[str, Any] = {"k": found.shape[1], "weights": "distance", "power": 1}
        labels = self.nca.labels_
        if not isinstance(self.nca, NCAClassifierCore):
            return average_targets(1 / weights, found, labels, **how)
        n_classes = len(self.nca.classes_)
        return rank_votes(1 / weights, labels[found], **how, n_classes=n_classes, top=top)

    def neighbors(self, rows: Rows, n: int) -> base.Neighbors:
        found, distances, _ = self.nca.voters(_frame(rows))
        return distances[:, :n], found[:, :n], self.nca.labels_

    def votes(self, distances: np.ndarray, found: np.ndarray) -> np.ndarray:
        return self.nca.vote_weights(distances, found)

    def points(self, rows: Rows) -> np.ndarray:
        return self.nca.transform(_frame(rows))

    def save(self, folder: Path) -> None:
        save_arrays(self.nca.to_arrays(), folder)

    @classmethod
    def load(cls, folder: Path, config: NcaModel, threads: int | None, trusted: set[str]) -> Self:
        arrays = load_arrays(folder)
        is_number = "labels" in arrays and arrays["labels"].dtype.kind == "f"
        kind = NCACore if is_number else NCAClassifierCore
        return cls(kind.from_arrays(arrays, **config.nca_params(threads)))


class NcaModel(base.ModelConfig):
    backend = NcaBackend
    k_is_a_limit = True
    repeats_exactly = False
    inputs: ClassVar[str] = "raw"
    k: Count = 128
    effort: PositiveFloat = 1.0
    seed: Natural = Field(default=0, lt=2**32)

    @property
    def vote(self) -> base.Vote:
        return base.Vote(self.k, "softmax", 1.0, bool(self.class_weight))

    @property
    def is_calibrated(self) -> bool:
        return not self.class_weight and self.k >= _MIN_CALIBRATED_K

    def nca_params(self, threads: int | None) -> dict[str, Any]:
        own = self.model_dump(include={"effort", "class_weight"}, exclude_none=True)
        return {"n_neighbors": self.k, "random_state": self.seed, "n_jobs": threads, **own}


base.BACKENDS["nca"] = NcaModel


def _frame(rows: Rows) -> pd.DataFrame:
    """The unscaled features, with levels matched and missing values refused as the encoder does."""
    if rows.transformer:
        return rows.frame
    frame = rows.frame[[column.name for column in rows.encoder.columns]]
    for column in rows.encoder.columns:
        if isinstance(column, Block):
            if column.fill is None:
                _ = rows.blocks  # Making them refuses a missing vector.
            continue
        refuses = column.refuse_gaps if isinstance(column, Category) else column.fill is None
        if refuses and frame[column.name].hasnans:
            # The encoder raises the error that names the column and the rows.
            Encoder(columns=(column,)).transform(frame, np.flatnonzero(frame[column.name].isna()))
        if isinstance(column, Category):
            # Level 0 stands for all unseen ones, and pandas takes -1 for a missing value.
            places = column.recode(frame[column.name], missing=-2) + 1
            frame[column.name] = pd.Categorical.from_codes(places, range(len(column.levels) + 1))
    texts = [rows.blocks[name] for name, text in rows.encoder.texts.items() if text.tells_label]
    return with_embeddings(frame, texts)
