from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.objectives import OBJECTIVES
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


def numbers(random, rows):
    true = random.normal(size=rows)
    return LabelledPredictions(true, (0.7 * true + random.laplace(0, 0.3, rows))[:, None])


def two_classes(random, rows):
    true = (random.random(rows) < 0.3).astype(int)
    share = (1 / (1 + np.exp(1.5 - 1.5 * true - random.normal(size=rows)))).round(1).clip(0.1, 0.9)
    top = np.column_stack([share > 0.5, share <= 0.5, np.full(rows, -1)]).astype(int)
    return LabelledPredictions(true, top, positive=1, share=share, probability=share)


@given(seed=st.integers(0, 999), rows=st.integers(30, 200))
def test_two_class_scores_equal_scikit_learns(seed, rows):
    answers = two_classes(np.random.default_rng(seed), rows)
    pair, scores = (answers.true, answers.probability), answers.scores()
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(*pair))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(*pair))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_intervals_cover_the_true_score_as_often_as_stated(objective):
    random = np.random.default_rng(0)
    draw = two_classes if OBJECTIVES[objective].two_classes else partial(guesses, classes=4)
    draw = numbers if OBJECTIVES[objective].task == "regression" else draw
    truth = draw(random, 300_000).score(objective)
    ends = [draw(random, 300).interval(objective) for _ in range(600)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in ends]) <= 0.995


def test_copies_of_a_row_add_no_certainty():
    right = np.random.default_rng(0).random(50).round()
    copies = standard_error(np.repeat(right, 8), np.repeat(np.arange(50), 8))
    assert copies == pytest.approx(standard_error(right, None))
