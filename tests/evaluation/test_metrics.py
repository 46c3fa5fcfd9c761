from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from knnlab.errors import UserError
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import OBJECTIVES
from knnlab.evaluation.probabilities import Priors, Probabilities
from knnlab.evaluation.uncertainty import standard_error
from knnlab.neighbors.scoring import SCORINGS, row_scores


def guesses(random, rows, classes):
    true = random.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    first = np.where(random.random(rows) < 0.6, true, random.integers(0, classes, rows))
    return LabelledPredictions(
        true, np.column_stack([first, (first + 1) % classes, np.full(rows, -1)])
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seed=st.integers(0, 999), rows=st.integers(1, 60), classes=st.integers(2, 12))
def test_scores_equal_scikit_learns(seed, rows, classes):
    answers = guesses(np.random.default_rng(seed), rows, classes)
    pair, scores = (answers.true, answers.top[:, 0]), answers.scores()
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert scores["f1_macro"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    expected = metrics.precision_recall_fscore_support(*pair, zero_division=np.nan)[:2]
    table = answers.per_class(pd.Index(range(classes)))
    assert np.allclose(table[["precision", "recall"]].T, expected, equal_nan=True)
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(*pair))
    for objective in SCORINGS:
        assert answers.contributions(objective).mean() == pytest.approx(scores[objective])
        by_row = row_scores(answers.true, answers.top, objective)
        assert by_row.mean() == pytest.approx(scores[objective])


def test_map_at_3_gives_one_over_the_rank():
    top = np.array([[7, 1, 2], [1, 7, 2], [1, 2, 7], [1, -1, -1]])
    assert LabelledPredictions(np.full(4, 7), top).score("map_at_3") == pytest.approx(
        (1 + 1 / 2 + 1 / 3) / 4
    )


def numbers(random, rows, centre=0):
    true = random.normal(size=rows)
    return LabelledPredictions(
        centre + true, centre + (0.7 * true + random.laplace(0, 0.3, rows))[:, None]
    )


def two_classes(random, rows):
    true = (random.random(rows) < 0.3).astype(int)
    share = (1 / (1 + np.exp(1.5 - 1.5 * true - random.normal(size=rows)))).round(1).clip(0.1, 0.9)
    top = np.column_stack([share > 0.5, share <= 0.5, np.full(rows, -1)]).astype(int)
    both = Probabilities.of_two(share, 1, 0)
    return LabelledPredictions(true, top, positive=1, share=share, probabilities=both)


def forecasts(random, rows, classes=4):
    """Rows of two models that each list up to two classes. The first never saw the last class."""
    made = guesses(random, rows, classes)
    sizes = np.array([[*range(1, classes), 0 if classes > 4 else 1], [1] * classes])
    priors = Priors(sizes / sizes.sum(axis=1, keepdims=True), random.integers(0, 2, rows))
    codes = np.where(random.random((rows, 2)) < [1, 0.5], made.top[:, :2], -1)
    rest = random.choice([0.2, 0.4, 0.5], rows)
    weights = np.where(codes >= 0, [3, 1], 0)
    listed = weights / weights.sum(axis=1, keepdims=True) * (1 - rest[:, None])
    listed += rest[:, None] * priors.at(codes)
    return replace(made, probabilities=Probabilities(codes, listed, rest, *priors))


@given(seed=st.integers(0, 999), rows=st.integers(20, 80), classes=st.integers(3, 12))
def test_scores_of_many_probabilities_equal_scikit_learns(seed, rows, classes):
    answers = forecasts(np.random.default_rng(seed), rows, classes)
    true, matrix, scores = (
        answers.true,
        answers.probabilities.matrix(range(classes)),
        answers.scores(),
    )
    assert matrix.sum(axis=1) == pytest.approx(1)
    labels = range(classes)
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(true, matrix, labels=labels))
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(true, matrix, labels=labels))
    each = [metrics.roc_auc_score(true == code, matrix[:, code]) for code in np.unique(true)]
    assert scores["roc_auc"] == pytest.approx(np.mean(each))
    halves = answers.take(np.arange(10)).followed_by(answers.take(np.arange(10, rows)))
    assert np.array_equal(halves.probabilities.matrix(range(classes)), matrix)


def test_mape_equals_scikit_learns_and_refuses_a_label_of_zero():
    answers = numbers(np.random.default_rng(0), 50)
    expected = metrics.mean_absolute_percentage_error(answers.true, answers.prediction)
    assert answers.score("mape") == pytest.approx(expected)
    with_zero = replace(answers, true=np.append(answers.true[1:], 0))
    assert "mape" not in with_zero.scores()
    with pytest.raises(UserError, match="which is 0 in 1 of the rows"):
        with_zero.score("mape")


@given(seed=st.integers(0, 999), rows=st.integers(30, 200))
def test_two_class_scores_equal_scikit_learns(seed, rows):
    answers = two_classes(np.random.default_rng(seed), rows)
    pair, scores = (answers.true, answers.probability), answers.scores()
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(*pair))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(*pair))
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(*pair))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(*pair))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_intervals_cover_the_true_score_as_often_as_stated(objective):
    random = np.random.default_rng(0)
    draw = two_classes if OBJECTIVES[objective].two_classes else forecasts
    draw = numbers if OBJECTIVES[objective].task == "regression" else draw
    draw = partial(numbers, centre=10) if objective == "mape" else draw
    truth = draw(random, 300_000).score(objective)
    ends = [draw(random, 300).interval(objective) for _ in range(600)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in ends]) <= 0.995


def test_copies_of_a_row_add_no_certainty():
    right = np.random.default_rng(0).random(50).round()
    copies = standard_error(np.repeat(right, 8), np.repeat(np.arange(50), 8))
    assert copies == pytest.approx(standard_error(right, None))
