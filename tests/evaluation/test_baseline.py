import numpy as np
import pytest

from knnlab.evaluation.baseline import Baseline
from knnlab.evaluation.metrics import LabelledPredictions


@pytest.mark.parametrize(
    ("objective", "score"),
    [("accuracy", 0.5), ("cost", 0.5), ("roc_auc", 0.5), ("brier", (0.25**2 + 0.75**2) / 2)],
)
def test_the_best_constant_is_learned_from_the_training_labels(objective, score):
    true = np.array([0, 1])
    top = np.tile(true[:, None], 3)
    rows = LabelledPredictions(true, top, positive=1, share=true / 2, costs=(9, 1))
    answers = Baseline(np.array([0, 0, 0, 1]), rows).answers(objective)
    assert answers.score(objective) == pytest.approx(score)


def test_many_classes_get_their_training_rates():
    true = np.array([0, 1, 2])
    baseline = Baseline(
        np.array([2, 2, 2, 2, 1, 1, 1, 0]), LabelledPredictions(true, true[:, None])
    )
    assert baseline.answers("log_loss").given.tolist() == [1 / 8, 3 / 8, 4 / 8]


@pytest.mark.parametrize("objective", ["rmse", "mae", "r2", "mape"])
def test_no_other_number_beats_the_constant(objective):
    true = np.random.default_rng(0).lognormal(size=101)
    best = Baseline(true, LabelledPredictions(true, true[:, None])).answers(objective)
    sign = -1 if objective == "r2" else 1
    for number in true:
        other = LabelledPredictions(true, np.full((len(true), 1), number))
        assert sign * best.score(objective) <= sign * other.score(objective)
