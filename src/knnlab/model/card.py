"""A model's description, model.json."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from knnlab.data.checksums import verify_checksums
from knnlab.errors import UserError
from knnlab.evaluation.calibration import Calibration
from knnlab.features.dataset import Source
from knnlab.features.encoding import Encoder
from knnlab.model.backends.base import AnyModel
from knnlab.settings import FeaturesConfig, Section

CARD_FILE = "model.json"
FORMAT_VERSION = 5
_FIRST_WITH_CHECKSUMS = 4
FittedOn = Literal["training rows", "all labelled rows"]


class Card(Section):
    """Everything about a model except its arrays and fitted estimators."""

    format_version: int = FORMAT_VERSION
    experiment: str
    key: str  # the train stage's hash of the data, settings and code behind the model
    fitted_on: FittedOn
    rows: int
    source: Source
    objective: str
    features: FeaturesConfig
    encoder: Encoder
    # The levels of the category columns that only custom feature steps read.
    step_levels: dict[str, tuple[str | None, ...]] = Field({})
    transformed_width: int | None = None  # columns that the scaler's transformer gives, if any
    learned_weights: dict[str, float] | None
    model: AnyModel
    classes: tuple[str, ...]  # none under regression
    calibration: Calibration = None
    giveaways: tuple[str, ...] = ()  # features that seem to give the label away

    @property
    def task(self) -> str:
        return "regression" if self.source.layout.label == "number" else "classification"


def load_card(folder: Path) -> Card:
    try:
        content = json.loads((folder / CARD_FILE).read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The model in {folder} has format {content['format_version']}, and this knnlab "
                f"reads up to format {FORMAT_VERSION}. Upgrade knnlab."
            )
        return Card.model_validate(content)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise damaged(folder, error) from None


def check_intact(folder: Path) -> Card:
    """Return the model's card if all its files are as they were written."""
    card = load_card(folder)
    try:
        verify_checksums(folder, required=card.format_version >= _FIRST_WITH_CHECKSUMS)
    except ValueError as error:
        raise damaged(folder, error) from None
    return card


def damaged(folder: Path, error: Exception) -> UserError:
    """The error to raise for a model folder that cannot be read."""
    reason = str(error).splitlines()[0] if str(error) else type(error).__name__
    return UserError(f"{folder} holds no whole knnlab model ({reason}). Build or copy it again.")
