"""A kNN that proposes classes, and small neural networks that order them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import knnlab
from knnlab.errors import UserError, suggest
from knnlab.model.arrays import load_arrays, save_arrays
from knnlab.model.backends import base
from knnlab.model.backends.knn import KnnBackend
from knnlab.model.rows import Rows, Targets
from knnlab.neighbors.votes import Ranking
from knnlab.rerank.inputs import Context, RerankSettings
from knnlab.settings import Names, Natural

if TYPE_CHECKING:
    from knnlab.rerank.reranker import Reranker


@dataclass(frozen=True)
class RerankedBackend:
    reranker: Reranker
    config: RerankedModel

    @classmethod
    def fit(cls, rows: Rows, targets: Targets, config: RerankedModel, threads: int | None) -> Self:
        from knnlab.rerank.reranker import Reranker

        reranker = Reranker(knnlab.KNNClassifier(**config.knn_params(threads)), config.rerank)
        context, overwrite = _context(rows, config), rows.encodes_afresh
        return cls(reranker.fit(replace(rows).matrix, targets.values, context, overwrite), config)

    def predict(self, rows: Rows, top: int, on_progress: base.OnProgress) -> Ranking:
        context, rounds = _context(rows, self.config), self.config.batch_rounds
        return self.reranker.rank(
            rows.matrix, context, top, batch_rounds=rounds, on_progress=on_progress
        )

    def neighbors(self, rows: Rows, n: int) -> base.Neighbors:
        return KnnBackend(self.reranker.classifier).neighbors(rows, n)

    def save(self, folder: Path) -> None:
        save_arrays(self.reranker.to_arrays(), folder)

    @classmethod
    def load(cls, folder: Path, config: Any, threads: int | None, trusted: set[str]) -> Self:
        from knnlab.rerank.reranker import Reranker

        params = config.knn_params(threads)
        return cls(Reranker.from_arrays(load_arrays(folder), params, config.rerank), config)


class RerankedModel(base.NeighborModel):
    backend = RerankedBackend
    has_batch_mode = True
    repeats_exactly = False
    position: Names = ()
    attributes: Names = ()
    batch_rounds: Natural = 0
    rerank: RerankSettings = RerankSettings()

    @property
    def for_classes(self) -> dict[str, bool]:
        return {f"model={self.name}": True}


base.BACKENDS["reranked"] = RerankedModel


def _context(rows: Rows, config: RerankedModel) -> Context:
    frame, days = rows.features.take(slice(0)), rows.features.days
    if days is None:
        raise UserError(
            "model=reranked learns from earlier-to-later cuts, and this table has no time column. "
            "Set data.time, or use model=knn."
        )
    numbers = list(frame.select_dtypes("number").columns)
    fills = {column.name: column.fill for column in rows.encoder.columns if column.fill is not None}

    def gather(setting: str, names: tuple[str, ...]) -> np.ndarray:
        values = np.empty((len(rows.positions), len(names)))
        for place, name in enumerate(names):
            if name not in numbers:
                raise UserError(
                    f"{setting}: {name!r} is not a numeric feature. {suggest(name, numbers)}"
                )
            values[:, place] = rows.features.numbers(name, rows.positions)
            values[np.isnan(values[:, place]), place] = fills.get(name, np.nan)
        return values

    return Context(
        days[rows.positions],
        gather("model.position", config.position),
        gather("model.attributes", config.attributes),
    )
