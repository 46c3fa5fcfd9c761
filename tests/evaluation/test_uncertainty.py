"""The 95% interval holds the true score about that often, however the test rows are drawn."""

import numpy as np
import pytest

from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.uncertainty import interval


def single_rows(random):
    """Twenty classes, most with one test row; a class's recall is 0.2 or 0.6."""
    true = np.append(np.arange(20), np.zeros(10, int))
    top = np.where(random.random(30) < 0.2 + true % 2 * 0.4, true, (true + 1) % 20)
    labelled = LabelledPredictions(true, top[:, None])
    return labelled.contributions("balanced_accuracy"), None, 1 / np.bincount(true)[true]


def uneven_groups(random):
    groups = np.repeat(np.arange(10), random.geometric(1 / 20, 10))
    return random.random(len(groups)) < random.beta(0.4, 0.6, 10)[groups], groups


def runs_in_time(random):
    spells = np.cumsum(random.random(500) < 1 / 30)
    return (random.random(501) < 0.4)[spells], None, None, np.arange(500.0)


@pytest.mark.parametrize("draw", [single_rows, uneven_groups, runs_in_time])
def test_coverage(draw):
    random = np.random.default_rng(0)
    ends = np.array([interval(*draw(random)) for _ in range(600)])
    assert 0.93 <= np.mean((ends[:, 0] <= 0.4) & (ends[:, 1] >= 0.4)) <= 0.99
