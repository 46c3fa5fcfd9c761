import numpy as np
import pytest

from knnlab.commands.promote.standing import contradiction
from knnlab.evaluation.metrics import LabelledPredictions


def answers(random, rows, rate):
    """A model that is right for 85% of either class."""
    true = (random.random(rows) < rate).astype(int)
    top = true ^ (random.random(rows) > 0.85)
    return LabelledPredictions(true, top[:, None], classes=["no", "yes"], positive=1)


@pytest.mark.parametrize("seed", range(5))
def test_another_mix_of_classes_is_no_contradiction_and_wrong_labels_are(seed):
    random = np.random.default_rng(seed)
    validation, rarer = answers(random, 1500, 0.3), answers(random, 1000, 0.05)
    assert contradiction(validation, rarer, "balanced_accuracy") is None
    usual = answers(random, 600, 0.3)
    for labels in (random.permutation(usual.true), np.zeros(600, int)):
        wrong = LabelledPredictions(labels, usual.top, classes=usual.classes, positive=1)
        assert "in validation" in contradiction(validation, wrong, "balanced_accuracy")
