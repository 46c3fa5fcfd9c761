"""Predicts a file's rows on a Dask cluster whose workers can read the model's folder."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import pandas as pd

from knnlab.commands.cluster import live_workers
from knnlab.commands.predict.tables import Predicted
from knnlab.errors import UserError
from knnlab.evaluation.predictions import Predictions
from knnlab.inference.predictor import Predictor
from knnlab.model.card import load_card
from knnlab.project import Project

if TYPE_CHECKING:
    from distributed import Client, Future

TASK_CELLS = 200_000
_LOADING = Lock()


def spread(
    client: "Client", predictor: Predictor, frames: Iterable[pd.DataFrame], top: int
) -> Iterator[Predicted]:
    """Yield the predictions in order. To bound memory, only two tasks per thread are under way."""
    place = predictor.folder, predictor.card.key, predictor.project
    inputs = list(predictor.layout.inputs)
    rows = max(1, TASK_CELLS // len(inputs))
    pending: deque[tuple[pd.DataFrame, Future]] = deque()

    def finish(until: int) -> Iterator[Predicted]:
        while len(pending) > until:
            piece, task = pending.popleft()
            yield Predicted(piece, task.result())

    for frame in frames:
        most = 2 * sum(live_workers(client).values())
        for start in range(0, len(frame), rows):
            piece = frame.iloc[start : start + rows]
            pending.append((piece, client.submit(_predict, place, piece[inputs], top, pure=False)))
            yield from finish(most)
    yield from finish(0)


def _predict(place: tuple[Path, str, Project | None], frame: pd.DataFrame, top: int) -> Predictions:
    with _LOADING:
        predictor = _load(*place)
    return predictor.predict(frame, top)


@lru_cache(maxsize=1)  # a worker loads the model once, not for every task
def _load(folder: Path, key: str, project: Project | None) -> Predictor:
    if not folder.is_dir() or load_card(folder).key != key:
        raise UserError(
            f"A Dask worker does not find this model in {folder}. Give the workers that "
            "folder under the same path, on a shared file system."
        )
    # One thread, since Dask already runs a task on each of the worker's cores.
    return Predictor.load(folder, project, threads=1)
