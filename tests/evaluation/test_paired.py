from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.evaluation.paired import RISK, PairedTest, sign_test
from knnlab.evaluation.probabilities import Probabilities


@pytest.fixture
def noise(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module("noise")


def answers(wrong=(), rows=200, groups=None, true=None):
    true = np.arange(rows) % 4 if true is None else true
    top = (true[:, None] + np.arange(3)) % (true.max() + 1)
    top[list(wrong)] = top[list(wrong)][:, [1, 0, 2]]
    return LabelledPredictions(true, top, np.arange(len(true)) if groups is None else groups)


def words(best, *rivals, objective="accuracy"):
    test = PairedTest([best], objective)
    return [verdict.word for verdict in test.verdicts(rival and [rival] for rival in rivals)]


@pytest.mark.parametrize("scene", [1, 3])
def test_among_sixty_equally_good_runs_one_is_rarely_called_worse(noise, scene):
    rates = noise.false_alarms(noise.SCENES[scene], sweeps=150)
    assert rates["per run"] <= rates["any of 60"] <= RISK
    assert rates["uncorrected, per run"] > 0.2
    assert rates["uncorrected, any of 60"] > 0.9


def test_a_truly_worse_run_among_sixty_is_found(noise):
    assert noise.detection(noise.SCENES[2], gap=0.05, sweeps=40) > 0.9


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (9, 2), (30, 29), (5200, 4900)])
def test_gaps_of_one_size_give_mcnemars_exact_test(wins, losses):
    gaps = np.repeat([0.01, -0.01, 0], [wins, losses, 50])
    exact = binomtest(wins, wins + losses, alternative="greater").pvalue
    assert sign_test(gaps) == pytest.approx(exact)


def test_gaps_of_several_sizes_agree_with_flipping_their_signs():
    random = np.random.default_rng(0)
    gaps = random.choice([1, 1 / 2, 1 / 3, 1 / 6], 400) * np.repeat([1, -1], [222, 178])
    flipped = random.choice([1, -1], (20_000, 400)) @ gaps
    assert sign_test(gaps) == pytest.approx((flipped >= gaps.sum()).mean(), rel=0.25)


def test_the_rows_of_a_unit_are_one_draw():
    assert words(answers(), answers(range(20))) == ["worse"]
    groups = np.arange(200) // 10
    assert words(answers(groups=groups), answers(range(20), groups=groups)) == ["noise"]


def test_a_row_is_one_draw_however_many_seeds_it_validates():
    test = PairedTest([answers()] * 5, "accuracy")
    assert test.p_value([answers(range(3))] * 5) == pytest.approx(1 / 8)


@pytest.mark.parametrize("objective", ["balanced_accuracy", "f1_macro"])
def test_one_row_of_a_rare_class_is_no_proof(objective):
    true = np.append(np.arange(500) % 3, 3)
    assert words(answers(true=true), answers([500], true=true), objective=objective) == ["noise"]
    many = answers(range(60), true=true)
    assert words(answers(true=true), many, objective=objective) == ["worse"]


def test_more_rivals_need_a_clearer_gap_but_copies_do_not_count():
    best, worse = answers(), answers(range(8))
    assert (
        words(best, worse, *[best] * 50, *[worse] * 50)
        == ["worse"] + ["same"] * 50 + ["worse"] * 50
    )
    assert words(best, worse, *(answers([row]) for row in range(50)))[0] == "noise"


def test_later_guesses_count_only_for_map_at_3():
    best, rival = answers(range(40)), answers(range(40))
    rival.top[:, 1] = -1
    assert words(best, rival) == ["same"]
    assert words(best, rival, objective="map_at_3") == ["worse"]


def test_lost_answers_and_answers_on_other_rows_get_no_verdict():
    assert words(answers(), None, answers(rows=100)) == ["unknown", "unknown"]


def test_a_small_gap_shows_on_many_rows():
    assert words(answers(rows=100_000), answers(range(30), rows=100_000)) == ["worse"]


def two_classes(positive=1, blur=0.0):
    random = np.random.default_rng(0)
    true = (random.random(400) < 0.3).astype(int)
    chance = 0.1 + (0.4 - blur) * true + 0.45 * random.random(400)
    own = chance if positive else 1 - chance
    top = (chance > 0.5).astype(int)[:, None]
    both = Probabilities.of_two(own, positive, 1 - positive)
    return LabelledPredictions(true, top, np.arange(400), "ab", positive, own, both)


@pytest.mark.parametrize("objective", ["log_loss", "brier", "roc_auc"])
def test_which_class_a_run_calls_positive_changes_no_verdict(objective):
    rivals = two_classes(0), two_classes(0, blur=0.3)
    assert words(two_classes(), *rivals, objective=objective) == ["same", "worse"]
    assert words(two_classes(0, 0.3), two_classes(), objective=objective) == ["noise"]


@pytest.mark.parametrize("objective", ["roc_auc", "average_precision"])
def test_answers_stored_without_shares_are_unknown(objective):
    new = two_classes()
    old = replace(new, positive=-1, share=np.empty(0), probabilities=None)
    assert words(new, old, new, objective=objective) == ["unknown", "same"]
    assert words(old, new, old, objective=objective) == ["unknown", "unknown"]
