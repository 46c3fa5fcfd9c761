"""Predicts raw rows with a saved model. Loading it runs no code from its files."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from knnlab.config.local_settings import LocalSettings
from knnlab.errors import UserError
from knnlab.evaluation.calibration import ManyClasses, applied
from knnlab.evaluation.predictions import Predictions, as_labels
from knnlab.features.dataset import Features, Layout
from knnlab.features.derive import derive
from knnlab.inference.unfamiliar_cause import Cause, causes
from knnlab.model.card import CARD_FILE, Card, load_card
from knnlab.model.examples import read_probe
from knnlab.model.model import ANSWERS_FILE, Model, check_answers, load_model
from knnlab.model.rows import Rows
from knnlab.model.spelling import with_trained_spelling
from knnlab.neighbors.averages import Average
from knnlab.neighbors.votes import Ranking
from knnlab.project import Project


@dataclass(frozen=True)
class Predictor:
    model: Model
    folder: Path
    project: Project | None  # supplies custom feature steps and trusted types

    @classmethod
    def load(
        cls,
        folder: Path,
        project: Project | None,
        *,
        batch_rounds: int = 0,
        threads: int | None = None,
        settings: LocalSettings | None = None,
        skip_idle_steps: bool = False,
    ) -> Self:
        """Load a model folder, or the one inside a logged MLflow model, whose code is not run.

        `skip_idle_steps` skips custom steps that add no feature, as is always done without a
        project.
        """
        folder = next((folder / "data").glob(f"*/{CARD_FILE}"), folder / CARD_FILE).parent
        settings = settings or LocalSettings.of(project, load_card(folder).experiment)
        if project:
            project.make_importable()
        model = load_model(
            folder,
            trusted_types=settings.trusted_types,
            threads=threads or settings.threads,
            batch_rounds=batch_rounds,
        )
        if (skip_idle_steps or project is None) and not needs_custom_steps(folder):
            model = replace(model, card=_without_steps(model.card))
        predictor = cls(model, folder, project)
        predictor.check_code()
        return predictor

    @property
    def card(self) -> Card:
        return self.model.card

    @property
    def layout(self) -> Layout:
        return self.card.source.layout

    def encode(self, frame: pd.DataFrame) -> Rows:
        return self.model.encode(self._features(frame))

    def predict(self, frame: pd.DataFrame, top: int) -> Predictions:
        """Predict rows that `knnlab.data.table` has read. `top` is at least 2."""
        answer: Ranking | Average
        if isinstance(self.card.calibration, ManyClasses):
            top = max(top, self.card.calibration.candidates)
        unfamiliar = np.empty(0, bool)
        if frame.empty:
            features = Features(frame, None)
            no_rows = Ranking(np.empty((0, top), np.int32), np.empty((0, top)))
            answer = no_rows if self.card.classes else Average(np.empty(0), np.empty(0))
        else:
            features = self._features(frame)
            rows = self.model.encode(features)
            answer = self.model.predict(rows, top)
            if self.model.familiarity:
                unfamiliar = self.model.familiarity.unfamiliar(rows)
        made = Predictions.of(np.arange(len(frame)), answer)
        made = applied(self.card.calibration, made, self._index, features)
        return replace(made, unfamiliar=unfamiliar)

    def why_unfamiliar(self, frame: pd.DataFrame) -> dict[int, Cause]:
        """What makes each unfamiliar row so, by its position in `frame`."""
        if frame.empty or not self.model.familiarity:
            return {}
        return causes(self.model.familiarity, self.card, self.encode(frame))

    def labels(self, targets: np.ndarray) -> pa.Array:
        return decoded(as_labels(targets, self._classes))

    def columns(self, made: Predictions, top: int) -> dict[str, pa.Array]:
        """top_1, share_1, top_2 and so on, then any probability; or prediction, low and high.

        The last column is `unfamiliar`. An older model cannot tell, and lacks it.
        """
        columns = {name: decoded(cells) for name, cells in made.columns(self._classes, top).items()}
        if self.model.familiarity:
            columns["unfamiliar"] = pa.array(made.unfamiliar, pa.bool_())
        return columns

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.card.classes)

    @cached_property
    def _classes(self) -> pa.Array:
        return pa.array(self.card.classes, pa.string())

    def _features(self, frame: pd.DataFrame) -> Features:
        """Derive the features of new rows, whether from a file, from Python or from a request."""
        rows = with_trained_spelling(frame, self.card)
        return derive(rows, self.layout, self.card.features, self.project)

    def check_code(self) -> None:
        """Refuse the model if a feature step, scaler or estimator of the project has changed."""
        if self.card.features.custom or (self.folder / ANSWERS_FILE).exists():
            made = derive(read_probe(self.folder)[0], self.layout, self.card.features, self.project)
            check_answers(self.model, made, self.folder)


def needs_custom_steps(folder: Path) -> bool:
    """Whether any of the model's features comes from a custom step. No step is run to tell."""
    card = load_card(folder)
    if not card.features.custom:
        return False
    inputs, expected = read_probe(folder)
    try:
        made = derive(inputs, card.source.layout, _without_steps(card).features, None)
    except UserError:  # features.columns names a step's column, or only steps make any
        return True
    return list(made.frame) != list(expected)


def _without_steps(card: Card) -> Card:
    return card.model_copy(update={"features": card.features.model_copy(update={"custom": ()})})


def decoded(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The cells, with dictionary-encoded categories as plain text."""
    return cells.cast(pa.string()) if pa.types.is_dictionary(cells.type) else cells
