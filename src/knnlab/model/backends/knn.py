"""knnlab's exact kNN."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from knnlab.model.arrays import load_arrays, save_arrays
from knnlab.model.backends import base
from knnlab.model.rows import Rows, Targets
from knnlab.neighbors.averages import Average
from knnlab.neighbors.core import ClassifierCore, RegressorCore
from knnlab.neighbors.votes import Ranking


@dataclass(frozen=True)
class KnnBackend:
    knn: ClassifierCore | RegressorCore

    @classmethod
    def fit(cls, rows: Rows, targets: Targets, config: KnnModel, threads: int | None) -> Self:
        kind = ClassifierCore if targets.classes else RegressorCore
        knn = kind(**config.knn_params(threads), coded_columns=rows.coded_columns)
        knn.overwrites_X = rows.encodes_afresh
        return cls(knn.fit(replace(rows).coded_matrix, targets.values))

    def predict(self, rows: Rows, top: int, on_progress: base.OnProgress) -> Ranking | Average:
        if isinstance(self.knn, RegressorCore):
            return self.knn.average(self._queries(rows), on_progress)
        return self.knn.rank(self._queries(rows), top, on_progress)

    def neighbors(self, rows: Rows, n: int) -> base.Neighbors:
        distances, found = self.knn.kneighbors(self._queries(rows), min(n, self.knn.n_samples_fit_))
        targets = self.knn.targets_ if isinstance(self.knn, RegressorCore) else self.knn.codes_
        return distances, found, targets

    def _queries(self, rows: Rows) -> np.ndarray:
        # A model of format 1 holds its categories one-hot.
        return rows.coded_matrix if self.knn.coded_columns else rows.matrix

    def save(self, folder: Path) -> None:
        save_arrays(self.knn.to_arrays(), folder)

    @classmethod
    def load(cls, folder: Path, config: KnnModel, threads: int | None, trusted: set[str]) -> Self:
        arrays = load_arrays(folder)
        kind = RegressorCore if "targets" in arrays else ClassifierCore
        return cls(kind.from_arrays(arrays, **config.knn_params(threads)))


class KnnModel(base.NeighborModel):
    backend = KnnBackend
    vote_only = True
    reduce: Literal["none", "edit", "condense", "edit_condense"] = "none"

    @property
    def for_classes(self) -> dict[str, bool]:
        return super().for_classes | {"model.reduce": self.reduce != "none"}

    @property
    def shares_searches(self) -> bool:
        return self.reduce == "none"

    def rows_to_keep(self, rows: Rows, targets: Targets) -> np.ndarray | slice:
        if self.reduce == "none":
            return slice(None)
        from knnlab.neighbors.reduction import reduce_rows

        vote = self.model_dump(include={"k", "metric", "p"})
        vote["coded_columns"] = rows.coded_columns
        return reduce_rows(rows.coded_matrix, targets.values, self.reduce, **vote, seed=0)


base.BACKENDS["knn"] = KnnModel
