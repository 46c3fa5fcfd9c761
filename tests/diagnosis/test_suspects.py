from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from knnlab.commands.errors import validation_rows
from knnlab.diagnosis.suspects import absurdity, suspects


@pytest.mark.parametrize(
    "sizes", [[0.85, 0.15], pytest.param([0.75, 0.15, 0.1], marks=pytest.mark.slow)]
)
def test_class_weights_do_not_spoil_the_ranking(make_trial, sizes):
    rng = np.random.default_rng(0)
    true = rng.choice(len(sizes), 1200, p=sizes)
    table = pd.DataFrame(rng.normal(size=(1200, 3)) + 2 * np.eye(3)[true], columns=list("xyz"))
    is_flipped = rng.random(1200) < 0.1
    given = (true + is_flipped * rng.integers(1, len(sizes), 1200)) % len(sizes)
    table["label"] = np.array(list("abc"))[given]
    scores = []
    for weights in ("null", "balanced"):
        trial = make_trial("model.k=30", f"model.class_weight={weights}", table=table)
        found = suspects(validation_rows(trial, trial.trained.validation.labelled(trial.data)))
        assert found["confidence"].is_monotonic_decreasing
        first = found.head(30)
        assert (first["predicted"] == np.array(list("abc"))[true[first["row"]]]).mean() > 0.8
        scores.append(average_precision_score(is_flipped[found["row"]], found["confidence"]))
    assert scores[0] > 0.7
    assert scores[1] > scores[0] - 0.02


def test_a_forest_orders_what_one_voter_leaves_tied_and_is_ignored_if_it_knows_nothing(make_trial):
    rng = np.random.default_rng(1)
    x, is_flipped = rng.normal(size=500), rng.random(500) < 0.1
    table = pd.DataFrame({"x": x, "label": np.where((x > 0) ^ is_flipped, "a", "b")})
    table = table.assign(**{name: rng.normal(size=500) for name in "uvw"})
    trial = make_trial("model.k=1", table=table)
    rows = validation_rows(trial, trial.trained.validation.labelled(trial.data))

    def precision(*seen):
        found = suspects(replace(rows, kinds=dict.fromkeys(seen, "number")))
        return average_precision_score(is_flipped[found["row"]], found["confidence"])

    assert precision(*"xuvw") > 0.75 > 0.4 > precision()
    assert precision("u") > precision() - 0.03


def test_absurd_numbers_come_before_large_errors_and_spoilt_neighbours():
    rng = np.random.default_rng(0)
    predictions = rng.lognormal(12, 1, 1000)
    labels = predictions * rng.lognormal(0, 0.2, 1000)
    labels[:5] = labels[0] * 20, labels[1] / 100, 0, -999, labels[4] * 1000
    predictions[5:15] += labels[4] / 50
    assert set(np.argsort(-absurdity(labels, predictions))[:5]) == set(range(5))


def test_a_dropped_digit_comes_before_the_largest_labels_of_a_long_tail():
    rng = np.random.default_rng(0)
    predictions = 2e5 + 2e5 * rng.pareto(2.5, 10_000)
    labels = predictions * rng.lognormal(0, 0.15, 10_000)
    labels[:10] /= 10
    assert set(np.argsort(-absurdity(labels, predictions))[:10]) == set(range(10))


@pytest.mark.parametrize("usual", [0.0, 7.0])
def test_labels_that_hardly_vary_are_ranked_too(usual):
    labels = np.full(100, usual)
    assert not absurdity(labels, labels).any()
    labels[3] = 50
    assert absurdity(labels, np.full(100, usual)).argmax() == 3
