"""Detects a change in the code that a model calls, by predicting its stored probe rows again."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from knnlab.errors import UserError
from knnlab.features.custom import same_values
from knnlab.features.dataset import Features
from knnlab.features.named_estimators import foreign_types
from knnlab.model.examples import read_probe, reading
from knnlab.model.model import Model

ANSWERS_FILE = "probe_answers.npz"


def save_answers(model: Model, probe: Features, folder: Path) -> None:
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
