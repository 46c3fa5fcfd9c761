"""Part of `train`: finds which columns the models rely on, and places rows in a learned space."""

from dataclasses import replace

import numpy as np
import pandas as pd

from knnlab.errors import UserError
from knnlab.evaluation.calibration import candidates
from knnlab.evaluation.predictions import Predictions
from knnlab.evaluation.result import Inspection
from knnlab.features.dataset import Dataset, Features
from knnlab.features.encoding import weight_names
from knnlab.model.backends.base import LearnedSpace
from knnlab.model.model import Model
from knnlab.splitting.splits import Fold, Split

MAX_COLUMNS = 40
MIN_ROWS, MAX_ROWS, MAX_REPEATS = 50, 2000, 5  # validation rows predicted for each column
MAX_PREDICTIONS, MAX_CELLS = 16_000, 20_000_000  # for all columns together
MAX_POINTS = 1500
_BINS = 8


class Inspector:
    """Visits each model as it is fitted, so that none is fitted again or kept."""

    def __init__(self, data: Dataset, split: Split) -> None:
        self._data, self._split, rng = data, split, np.random.default_rng(0)
        frame = data.features.take(slice(0))
        self._columns = _columns_to_shuffle(data, sample_rows(split.train, MAX_ROWS, rng))
        width = sum(len(getattr(dtype, "categories", ())) or 1 for dtype in frame.dtypes)
        affordable = min(MAX_PREDICTIONS, MAX_CELLS // width) // (len(self._columns) + 1)
        size = int(np.clip(affordable, MIN_ROWS, MAX_ROWS))
        rows = sample_rows(split.train[split.validates], size, rng)
        self._rows = np.tile(rows, min(size // len(rows), MAX_REPEATS))
        self._donors = rng.permutation(self._rows)
        self._parts: list[Predictions] = []
        self._placed, self._points = sample_rows(split.test, MAX_POINTS, rng), np.empty((0, 2))

    def visit(self, model: Model, fold: Fold) -> None:
        if fold.queries is self._split.test:
            if isinstance(model.backend, LearnedSpace):
                rows = model.encode(self._data.features, self._placed)
                self._points = model.backend.points(rows)[:, :2]
            return
        own = np.flatnonzero(np.isin(self._rows, fold.queries))
        if self._columns and len(own):
            try:
                self._parts.append(self._predict_shuffled(model, own))
            except UserError:  # A model may refuse rows that are unlike any real one.
                self._columns, self._parts = {}, []

    @property
    def result(self) -> Inspection:
        shuffled = None
        if self._parts:
            positions = np.tile(self._rows, len(self._columns) + 1)
            shuffled = replace(Predictions.joined(self._parts), positions=positions)
        placed = self._placed[: len(self._points)]
        return Inspection(tuple(self._columns), shuffled, placed, self._points)

    def _predict_shuffled(self, model: Model, own: np.ndarray) -> Predictions:
        """Predict the sample's rows `own` as they are, then once with each column shuffled.

        Each prediction's position is `copy * len(sample) + row`, where copy 0 is unshuffled.
        """
        features, copies = self._data.features, len(self._columns) + 1
        sample = features.take(np.append(self._rows[own], self._donors[own]))
        rows = np.tile(np.arange(len(own)), (copies, 1))
        frame = sample.iloc[rows.ravel()]
        for copy, names in enumerate(self._columns.values(), 1):
            sources = rows.copy()
            sources[copy] += len(own)
            for name in names:
                frame[name] = sample[name].array.take(sources.ravel())
        days = None if features.days is None else features.days[self._rows[own][rows.ravel()]]
        answer = model.predict(model.encode(Features(frame, days)), candidates(self._data))
        places = (np.arange(copies)[:, None] * len(self._rows) + own).ravel()
        return Predictions.of(places, answer, self._data.classes.get_indexer(model.card.classes))


def sample_rows(positions: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(positions, min(size, len(positions)), replace=False)


def _columns_to_shuffle(data: Dataset, rows: np.ndarray) -> dict[str, list[str]]:
    """Group the features by their column. Of many columns, keep those most related to the label."""
    frame, columns = data.features.frame, dict[str, list[str]]()
    for owner, name in zip(weight_names(list(frame)), frame, strict=True):
        columns.setdefault(owner, []).append(name)
    if len(columns) <= MAX_COLUMNS:
        return columns
    frame, labels = data.features.take(rows), np.unique(data.codes_at(rows), return_inverse=True)[1]
    ranked = sorted(columns, key=lambda name: -_association(frame[columns[name][0]], labels))
    return {name: columns[name] for name in ranked[:MAX_COLUMNS]}


def _association(column: pd.Series, labels: np.ndarray) -> float:
    """The chi-squared statistic of the binned column and the labels, less what chance gives."""
    if column.dtype.kind == "f":
        bins = (column.rank(pct=True).fillna(0).to_numpy() * (_BINS - 1)).astype(int)
    elif isinstance(column.dtype, pd.CategoricalDtype):
        bins = column.array.codes % _BINS
    else:  # A text or a vector has no bins, and holds enough to be always worth measuring.
        return np.inf
    counts = np.bincount(labels * _BINS + bins, minlength=(labels.max() + 1) * _BINS)
    counts = counts.reshape(-1, _BINS)[:, np.unique(bins)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(labels)
    return float(((counts - expected) ** 2 / expected).sum() - np.subtract(counts.shape, 1).prod())
