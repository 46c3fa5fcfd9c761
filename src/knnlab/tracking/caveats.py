"""What must be said beside a logged run's scores, on every page that shows them.

All of it comes from the run's tags and metrics, so the runs of earlier releases have it too.
"""

from collections.abc import Mapping

from mlflow.entities import RunData

from knnlab.evaluation.result import RANDOM, STRICT, WITHOUT, shown
from knnlab.tracking.runs import NOTE_TAG, as_text

# What each second score is measured on, by the ending of its name.
_SECOND_SCORES = {
    WITHOUT: "Without what gives the label away",
    STRICT: "Under the stricter split",
    RANDOM: "Under a random split",
    "_new_rows": "On the rows that repeat nothing of the training file",
}
_SIDES = {"val_": "validation", "": "test"}


def model_caveats(run: RunData) -> list[str]:
    """What to say, as plain text, wherever the run's scores stand for its model."""
    found = [f"Note: {note}"] if (note := note_of(run.tags)) else []
    found += second_scores(run.metrics, run.params["objective"])
    if int(run.params.get("model.batch_rounds", 0)):
        found.append("The scores are from batch mode, and the model answers each row alone.")
    return found


def note_of(tags: Mapping[str, str]) -> str:
    """The first paragraph of a run's description: its notes, which quote none of its scores."""
    return as_text(tags.get(NOTE_TAG, "").partition("\n\n")[0])


def second_scores(metrics: Mapping[str, float], objective: str) -> list[str]:
    """A sentence for each other way in which the run's model was scored.

    >>> second_scores({"rmse": 2.0, "rmse_strict": 3.5}, "rmse")
    ['Under the stricter split, test rmse is 3.5000 instead of 2.0000.']
    """
    sentences = []
    for ending, condition in _SECOND_SCORES.items():
        scores = [
            f"{side} {objective} is {shown(metrics[prefix + objective + ending])} instead of "
            f"{shown(metrics[prefix + objective])}"
            for prefix, side in _SIDES.items()
            if prefix + objective + ending in metrics
        ]
        if scores:
            sentences.append(f"{condition}, {', and '.join(scores)}.")
    return sentences


def score_names(objective: str) -> list[str]:
    """The metrics that may hold a run's scores: each main score, followed by its second ones."""
    return [prefix + objective + ending for prefix in _SIDES for ending in ("", *_SECOND_SCORES)]
