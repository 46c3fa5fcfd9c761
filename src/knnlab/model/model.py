"""A fitted model, and its folder: model.json, arrays and skops files, but no code.

A change in the code that a saved model calls is detected by predicting its probe rows again.
"""

import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from knnlab.data.checksums import write_checksums
from knnlab.errors import UserError
from knnlab.features.custom import same_values
from knnlab.features.dataset import Features
from knnlab.features.encoding import Block
from knnlab.features.named_estimators import foreign_types
from knnlab.features.transformer import FittedTransformer
from knnlab.model.arrays import load_arrays, save_arrays
from knnlab.model.backends.base import Backend
from knnlab.model.card import CARD_FILE, Card, check_intact, damaged
from knnlab.model.examples import Examples, read_probe, reading
from knnlab.model.familiarity import Familiarity
from knnlab.model.needed_inputs import used_columns
from knnlab.model.rows import Rows
from knnlab.neighbors.averages import Average
from knnlab.neighbors.votes import Ranking
from knnlab.overlap import both
from knnlab.progress import progress
from knnlab.text.embedding import TextEmbedding

_ROWS_FILE, _TRANSFORMER_FILE = "fitted_rows.npy", "scaler.skops"
ANSWERS_FILE = "probe_answers.npz"


@dataclass(frozen=True)
class Model:
    card: Card
    backend: Backend
    fitted_rows: np.ndarray  # positions among the labelled rows
    transformer: FittedTransformer | None = None
    familiarity: Familiarity | None = None  # only a deployed model has it

    def encode(self, features: Features, positions: np.ndarray | None = None) -> Rows:
        if positions is None:
            positions = np.arange(len(features.frame))
        return Rows(self.card.encoder, features, positions, self.transformer)

    def predict(self, rows: Rows, top: int) -> Ranking | Average:
        """Each row's best classes, as positions in `card.classes`, or its number."""
        with progress("Predicting", len(rows.positions)) as advance:
            return self.backend.predict(rows, top, advance)


def save_model(model: Model, folder: Path, examples: Examples | None = None) -> None:
    """Write the model and, if given, its `examples` and its answers for their probe rows."""
    folder.mkdir(parents=True, exist_ok=True)
    card = model.card
    if model.transformer is not None:
        model.transformer.save(folder / _TRANSFORMER_FILE)
    if model.familiarity:
        model.familiarity.save(folder)
    for place, column in enumerate(card.encoder.columns):
        if text := card.encoder.texts.get(column.name):
            save_arrays(text.to_arrays("text"), _text_folder(folder, place))
    np.save(folder / _ROWS_FILE, model.fitted_rows.astype(np.int32, copy=False))
    if examples:
        columns = used_columns(examples.probe_inputs, card, examples.project)
        if card.features.custom:
            card = card.model_copy(update={"step_levels": _step_levels(card, examples, columns)})
        both(lambda: model.backend.save(folder), lambda: examples.save(folder, columns))
        _save_answers(model, examples.probe, folder)
    else:
        model.backend.save(folder)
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
        card = _with_texts(card, folder)
        backend = config.backend.load(folder, config, threads, trusted)
        file = folder / _TRANSFORMER_FILE
        transformer = FittedTransformer.load(file, trusted) if card.transformed_width else None
        rows = np.load(folder / _ROWS_FILE, mmap_mode="r")
        return Model(card, backend, rows, transformer, Familiarity.load(folder))
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(folder, error) from None


def _text_folder(folder: Path, place: int) -> Path:
    return folder / "texts" / str(place)


def _with_texts(card: Card, folder: Path) -> Card:
    """Give the card's encoder the embeddings of its text columns."""
    texts = {
        column.name: TextEmbedding.from_arrays("text", load_arrays(_text_folder(folder, place)))
        for place, column in enumerate(card.encoder.columns)
        if isinstance(column, Block) and card.source.layout.columns.get(column.name) == "text"
    }
    return card.model_copy(update={"encoder": card.encoder.model_copy(update={"texts": texts})})


def _save_answers(model: Model, probe: Features, folder: Path) -> None:
    """Keep the answers to the probe rows, if an estimator is not knnlab's or scikit-learn's."""
    if not any(map(foreign_types, folder.rglob("*.skops"))):
        return
    first, second = _answers(model, probe), _answers(model, probe)
    # Keep only answers that came out the same twice, since an estimator may be random.
    steady = {name: array for name, array in first.items() if _same(second.get(name), array)}
    np.savez_compressed(folder / ANSWERS_FILE, allow_pickle=False, **steady)


def check_answers(model: Model, features: Features, folder: Path) -> None:
    """Refuse the model if the probe rows' new `features` or answers differ from the stored."""
    card, changed = model.card, None
    if card.features.custom and not same_values(features.frame, read_probe(folder)[1]):
        changed = f"The project's feature code ({', '.join(card.features.custom)})"
    elif (folder / ANSWERS_FILE).exists():
        with reading(folder), np.load(folder / ANSWERS_FILE) as file:
            stored = dict(file)
        made = _answers(model, features)
        if name := next((n for n in stored if not _same(made.get(n), stored[n])), None):
            changed = f"The model's code ({getattr(card.model, 'target', card.model.name)})"
            if model.transformer and name.endswith("scaled"):
                changed = f"The scaler {type(model.transformer.estimator).__name__}"
    if changed:
        raise UserError(
            f"{changed} now gives other values than when this model was built. Restore that "
            "version of src/ and its libraries, or build the model again."
        )


def _answers(model: Model, probe: Features) -> dict[str, np.ndarray]:
    """What the scaler and the model make of the rows, and of new rows mixed from their cells.

    Mixed rows are needed because a model that memorises its training rows may give those the same
    answers even after its code has changed.
    """
    mixed, places = probe.frame.copy(), np.arange(len(probe.frame))
    for shift, name in enumerate(probe.frame):
        mixed[name] = probe.frame[name].array.take(np.roll(places, 7 * shift))
    answers = {}
    for kind, frame in (("own", probe.frame), ("mixed", mixed)):
        rows = model.encode(Features(frame, probe.days))
        with suppress(UserError):  # the model may refuse mixed rows as impossible
            if model.transformer:
                answers[f"{kind}_scaled"] = rows.matrix.copy()
            if not model.card.model.has_batch_mode:
                answers[kind] = np.column_stack(model.backend.predict(rows, 2, lambda _: None))
    return answers


def _same(made: np.ndarray | None, stored: np.ndarray) -> bool:
    if made is None or made.shape != stored.shape:
        return False
    return bool((np.abs(made - stored) <= 1e-6 * np.abs(stored).max(axis=0) + 1e-9).all())
