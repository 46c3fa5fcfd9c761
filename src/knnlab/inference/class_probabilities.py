"""Every class's probability, the same for the command line, the API and a served model."""

from typing import Any

import numpy as np
import pandas as pd

from knnlab.errors import UserError
from knnlab.inference.python_values import typed_labels
from knnlab.model.card import Card


def check_has_probabilities(card: Card) -> None:
    if not card.classes:
        raise UserError(
            "This model predicts a number, so it has no probabilities. Its predictions come with "
            "the interval from `low` to `high`."
        )
    if card.calibration is None:
        raise UserError(
            "This model was built by an older knnlab, which learned no probabilities for it. Run "
            "its experiment again, and use or promote the new model."
        )


def probability_frame(card: Card, made: Any) -> pd.DataFrame:
    """A column per class of the predictions `made`, in scikit-learn's order: 2 comes before 10."""
    check_has_probabilities(card)
    labels, codes = typed_labels(card).sort_values(return_indexer=True)
    return pd.DataFrame(made.probabilities.matrix(codes), columns=labels, copy=False)


def probability_columns(card: Card, made: Any) -> dict[str, np.ndarray]:
    """The same as the columns `probability_CLASS`, with each class spelled as in the data file."""
    check_has_probabilities(card)
    codes = typed_labels(card).argsort()
    names = (f"probability_{card.classes[code]}" for code in codes)
    return dict(zip(names, made.probabilities.columns(codes), strict=True))


def ranked_probabilities(made: Any, top: int) -> dict[str, np.ndarray]:
    """The columns `top_1_probability` and so on, which hold 0 where there is no candidate."""
    ranked = enumerate(made.codes[:, :top].T, 1)
    return {f"top_{place}_probability": made.probabilities.of(codes) for place, codes in ranked}
