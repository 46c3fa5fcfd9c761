"""One interface over the three kinds of classifier."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from knnlab.config.schema import KnnModel, NeighborModel, RerankedModel
from knnlab.errors import UserError, suggest
from knnlab.features.dataset import Features
from knnlab.features.encoding import Encoder, Number
from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.votes import Ranking

if TYPE_CHECKING:
    from knnlab.rerank.context import Context
    from knnlab.rerank.reranker import Reranker

OnProgress = Callable[[float], object]


@dataclass(frozen=True)
class Rows:
    """Some rows of `features`, and their encoded matrix."""

    matrix: np.ndarray
    features: Features
    positions: np.ndarray
    fills: dict[str, float] = field(default_factory=dict)  # for gaps, by number feature

    @classmethod
    def encoded(cls, encoder: Encoder, features: Features, positions: np.ndarray) -> "Rows":
        numbers = (column for column in encoder.columns if isinstance(column, Number))
        fills = {column.name: column.fill for column in numbers if column.fill is not None}
        return cls(encoder.transform(features.frame, positions), features, positions, fills)


class Backend(Protocol):
    def rank(self, rows: Rows, top: int, on_progress: OnProgress) -> Ranking: ...

    def save(self, folder: Path) -> None: ...


def knn_params(config: NeighborModel, threads: int | None) -> dict[str, Any]:
    return {
        "n_neighbors": config.k,
        "weights": config.weights,
        "power": config.power,
        "metric": config.metric,
        "p": config.p,
        "class_weight": config.class_weight if isinstance(config, KnnModel) else None,
        "n_jobs": threads,
    }


@dataclass(frozen=True)
class KnnBackend:
    knn: KNNClassifier

    def rank(self, rows: Rows, top: int, on_progress: OnProgress) -> Ranking:
        return self.knn.rank(rows.matrix, top, on_progress)

    def save(self, folder: Path) -> None:
        _save_arrays(self.knn.to_arrays(), folder)

    @classmethod
    def load(cls, folder: Path, config: KnnModel, threads: int | None) -> "KnnBackend":
        return cls(KNNClassifier.from_arrays(_load_arrays(folder), **knn_params(config, threads)))


@dataclass(frozen=True)
class RerankedBackend:
    reranker: "Reranker"
    config: RerankedModel

    @property
    def knn(self) -> KNNClassifier:
        return self.reranker.classifier

    @classmethod
    def fit(
        cls, rows: Rows, codes: np.ndarray, config: RerankedModel, threads: int | None
    ) -> "RerankedBackend":
        from knnlab.rerank.reranker import Reranker

        reranker = Reranker(KNNClassifier(**knn_params(config, threads)), config.rerank)
        return cls(reranker.fit(rows.matrix, codes, _context(rows, config)), config)

    def rank(self, rows: Rows, top: int, on_progress: OnProgress) -> Ranking:
        context, rounds = _context(rows, self.config), self.config.batch_rounds
        return self.reranker.rank(
            rows.matrix, context, top, batch_rounds=rounds, on_progress=on_progress
        )

    def save(self, folder: Path) -> None:
        _save_arrays(self.reranker.to_arrays(), folder)

    @classmethod
    def load(cls, folder: Path, config: RerankedModel, threads: int | None) -> "RerankedBackend":
        from knnlab.rerank.reranker import Reranker

        params = knn_params(config, threads)
        return cls(Reranker.from_arrays(_load_arrays(folder), params, config.rerank), config)


def _context(rows: Rows, config: RerankedModel) -> "Context":
    from knnlab.rerank.context import Context

    frame, days = rows.features.frame, rows.features.days
    if days is None:
        raise UserError(
            "model=reranked learns from earlier-to-later cuts, and this table has no time column. "
            "Set data.time, or use model=knn."
        )
    numbers = list(frame.select_dtypes("number").columns)

    def gather(setting: str, names: tuple[str, ...]) -> np.ndarray:
        values = np.empty((len(rows.positions), len(names)))
        for place, name in enumerate(names):
            if name not in numbers:
                raise UserError(
                    f"{setting}: {name!r} is no number feature. {suggest(name, numbers)}"
                )
            values[:, place] = frame[name].to_numpy()[rows.positions]
            values[np.isnan(values[:, place]), place] = rows.fills.get(name, np.nan)
        return values

    return Context(
        days[rows.positions],
        gather("model.position", config.position),
        gather("model.attributes", config.attributes),
    )


def _save_arrays(arrays: dict[str, np.ndarray], folder: Path) -> None:
    (folder / "arrays").mkdir()
    for name, array in arrays.items():
        np.save(folder / "arrays" / f"{name}.npy", array, allow_pickle=False)


def _load_arrays(folder: Path) -> dict[str, np.ndarray]:
    files = (folder / "arrays").glob("*.npy")
    return {file.stem: np.load(file, mmap_mode="r", allow_pickle=False) for file in files}
