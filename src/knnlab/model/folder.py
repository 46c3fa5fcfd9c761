"""Saves and loads a model's folder: model.json, arrays and skops files, but no code."""

import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from knnlab.data.checksums import write_checksums
from knnlab.errors import UserError
from knnlab.features.transformer import FittedTransformer
from knnlab.model.card import CARD_FILE, Card, check_intact, damaged
from knnlab.model.examples import Examples
from knnlab.model.model import Model
from knnlab.model.needed_inputs import used_columns
from knnlab.model.probe import save_answers

_ROWS_FILE, _TRANSFORMER_FILE = "fitted_rows.npy", "scaler.skops"


def save_model(model: Model, folder: Path, examples: Examples | None = None) -> None:
    """Write the model and, if given, its `examples` and its answers for their probe rows."""
    folder.mkdir(parents=True, exist_ok=True)
    card = model.card
    model.backend.save(folder)
    if model.transformer is not None:
        model.transformer.save(folder / _TRANSFORMER_FILE)
    np.save(folder / _ROWS_FILE, model.fitted_rows.astype(np.int32, copy=False))
    if examples:
        columns = used_columns(examples.probe_inputs, card, examples.project)
        if card.features.custom:
            card = card.model_copy(update={"step_levels": _step_levels(card, examples, columns)})
        examples.save(folder, columns)
        save_answers(model, examples.probe, folder)
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=1), encoding="utf-8")
    write_checksums(folder)  # last, so that an interrupted save leaves none


def _step_levels(card: Card, examples: Examples, columns: list[str]) -> dict[str, tuple]:
    """The levels of the category columns that only custom feature steps read."""
    rows, features = examples.table.frame, {column.name for column in card.encoder.columns}
    return {
        name: (*rows[name].cat.categories, *([None] if rows[name].hasnans else []))
        for name in columns
        if name not in features and card.source.layout.columns[name] == "category"
    }


def load_model(
    folder: Path,
    *,
    trusted_types: Collection[str] = (),
    threads: int | None = None,
    batch_rounds: int | None = None,
) -> Model:
    """Load a model. `batch_rounds`, if given, overrides the stored model.batch_rounds."""
    card = check_intact(folder)
    config, trusted = card.model, set(trusted_types)
    if batch_rounds is not None and config.has_batch_mode:
        config = config.model_copy(update={"batch_rounds": batch_rounds})
    elif batch_rounds:
        raise UserError(
            f"model.batch_rounds needs model=reranked, and this is model={config.name}. "
            "Leave the setting out."
        )
    try:
        backend = config.backend.load(folder, config, threads, trusted)
        file = folder / _TRANSFORMER_FILE
        transformer = FittedTransformer.load(file, trusted) if card.transformed_width else None
        return Model(card, backend, np.load(folder / _ROWS_FILE, mmap_mode="r"), transformer)
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(folder, error) from None
