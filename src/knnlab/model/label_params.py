"""Parameters of scikit-learn classifiers that name labels. Classifiers are fitted on codes."""

from collections.abc import Collection, Sequence
from typing import Any

from knnlab.config.schema import SklearnModel
from knnlab.errors import UserError, suggest


def coded_params(
    model: SklearnModel, fitted: Sequence[str], known: Collection[str]
) -> dict[str, Any]:
    """The parameters, with each label replaced by its position in `fitted`.

    `known` are the labels of all the data, of which a fold may lack some.
    """
    codes = {label: code for code, label in enumerate(fitted)}
    # As the pipeline stores them, so that both ways of running read the same labels.
    stored, params = model.model_dump(mode="json")["params"], dict(model.params)

    def checked(name: str, label: str) -> str:
        if label not in known:
            raise UserError(
                f"model.params.{name} names the label {label!r}, which the data lacks. "
                f"{suggest(label, known)}"
            )
        return label

    if isinstance(weights := stored.get("class_weight"), dict):
        params["class_weight"] = {
            codes[label]: weight
            for label, weight in weights.items()
            if checked("class_weight", label) in codes
        }
    for name in _single_labels(model):
        if (label := checked(name, str(stored[name]))) not in codes:
            raise UserError(
                f"model.params.{name} names the label {label!r}, which is too rare to be among the "
                "training rows of every fold. Name a commoner one."
            )
        params[name] = codes[label]
    return params


def _single_labels(model: SklearnModel) -> list[str]:
    given = {
        "constant": model.params.get("strategy") == "constant",  # DummyClassifier
        "outlier_label": model.params.get("outlier_label") != "most_frequent",
    }
    return [name for name, used in given.items() if used and model.params.get(name) is not None]
