"""A long kNN is saved without its index, which loading builds from the model's examples.

Every run saves a model and few are ever loaded, so building and storing the index would mostly be
wasted. The search is exact, so the answers are the same.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from knnlab.config.schema import Config
from knnlab.features.derive import derive
from knnlab.model.backends import Backend
from knnlab.model.card import Card
from knnlab.model.examples import read_all_examples
from knnlab.model.rows import Rows, Targets

MIN_ROWS = 4_000_000  # a shorter index is built and stored in about a second
_TARGETS_FILE = "targets.npy"


class Unindexed(NamedTuple):
    """Stands in for the backend of a model that is only to be saved."""

    targets: np.ndarray

    def save(self, folder: Path) -> None:
        np.save(folder / _TARGETS_FILE, self.targets)


def index_can_wait(rows: Rows, config: Config) -> bool:
    """Whether the model is long, learns nothing, and needs none of the project's code."""
    is_plain = config.model.vote_only and not config.features.custom and not rows.transformer
    return is_plain and len(rows.positions) >= MIN_ROWS


def build_index(folder: Path, card: Card, fitted_rows: np.ndarray, threads: int | None) -> Backend:
    """Return the backend of a saved `Unindexed`. Damaged files raise ValueError."""
    examples, layout = read_all_examples(folder), card.source.layout
    if len(examples) != card.source.rows or list(examples) != list(layout.columns):
        raise ValueError("The saved examples are not this model's.")
    features = derive(examples, layout, card.features, None)
    del examples  # to leave their memory to the index
    targets = np.load(folder / _TARGETS_FILE)
    if not targets.shape == fitted_rows.shape == (card.rows,):
        raise ValueError("The saved targets do not match the training rows.")
    if not _are_places(fitted_rows, len(features.stored)):
        raise ValueError("The saved row numbers lie outside the examples.")
    if card.classes and not _are_places(targets, len(card.classes)):
        raise ValueError("The saved labels lie outside the model's classes.")
    rows, labels = Rows(card.encoder, features, fitted_rows), card.classes
    return card.model.backend.fit(rows, Targets(targets, labels, labels), card.model, threads)


def _are_places(numbers: np.ndarray, size: int) -> bool:
    return numbers.dtype == np.int32 and 0 <= numbers.min() <= numbers.max() < size
