"""The 95% interval holds the true score about that often, however the test rows are drawn."""

import numpy as np
import pytest

from knnlab.evaluation.answers import NONE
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


def mostly_zero(random, rows):
    return (random.random(rows) < 0.15) * random.lognormal(5, 1, rows), NONE()


def groups_of_twenty(random, rows):
    groups = np.arange(rows) // 20
    return random.normal(size=rows // 20)[groups] + random.normal(0, 0.3, rows), groups


@pytest.mark.parametrize("draw", [mostly_zero, groups_of_twenty])
@pytest.mark.parametrize("score", ["rmse", "mae", "r2"])
def test_coverage_of_errors_with_a_heavy_tail_or_few_groups(draw, score):
    random = np.random.default_rng(0)

    def rows(count):
        errors, groups = draw(random, count)
        predicted = random.normal(0, 1 if len(groups) else 100, (count, 1))
        return LabelledPredictions(predicted[:, 0] + errors, predicted, groups)

    fresh, is_test = rows(400_000).score(score), np.arange(600) < 140
    tables = (rows(600) for _ in range(300))
    ends = np.array([t.take(is_test).interval(score, None, t.take(~is_test)) for t in tables])
    assert 0.93 <= np.mean((ends[:, 0] <= fresh) & (fresh <= ends[:, 1])) < 1
