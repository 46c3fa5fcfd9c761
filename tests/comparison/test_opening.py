"""The sentences that open the HTML report."""

import pytest

from knnlab.comparison.leaderboards import sort_into_leaderboards
from knnlab.comparison.recommendation import Rival
from knnlab.evaluation.result import RANDOM, STRICT, ResultInfo
from knnlab.features.dataset import Layout, Source
from knnlab.report.answer import Facts, answer
from knnlab.report.describe import SplitSides

CONFUSION = {
    "labels": ["bad", "good"],
    "counts": [[50, 25], [50, 125]],
    "unpredicted": [0, 0],
    "pooled_classes": 0,
    "pooled_correct": 0,
}
LOANS = ResultInfo.model_construct(
    source=Source.model_construct(layout=Layout.model_construct(columns={})),
    positive_class="bad",
    confusion=CONFUSION,
)
SITES = "sites that it has never seen", "sites already seen"


@pytest.fixture
def run(logged):
    def make(params=None, **metrics):
        made = logged(test=0.7, params={"data.target": "y"} | (params or {}))
        made.metrics.update(n_train=750, baseline_accuracy=0.7, **metrics)
        return made

    return make


def opening(runs, objective="accuracy", figures=None, rivals=(), **facts):
    (data,) = sort_into_leaderboards(runs, objective, lambda run: False)
    given = answer(data, objective, Facts(rivals, figures or {}, **facts))
    return " ".join([*given.sentences, *given.warnings])


def test_the_objective_stands_beside_its_own_baseline_and_no_other_measure(run):
    loans = run(balanced_accuracy=0.69, val_balanced_accuracy=0.7)
    text = opening([loans], "balanced_accuracy", {"baseline_balanced_accuracy": 0.5}, info=LOANS)
    assert "scores 0.6900 in balanced accuracy" in text and "same answer, scores 0.5000." in text
    assert "It finds 50 of the 75 “bad” rows, and wrongly flags 50 of the other 175." in text
    assert "70" not in text


def test_costs_are_given_in_total_and_a_baseline_that_wins_is_admitted(run):
    loans = run({"decision.costs.false_negative": "5.0"}, cost=0.7, val_cost=0.5)
    text = opening([loans], "cost", {"baseline_cost": 0.6}, info=LOANS)
    assert "At 5 for a miss and 1 for a false alarm, its errors cost 175" in text
    assert "the baseline's 150" in text and "no better on these rows" in text


def test_an_older_run_without_a_test_baseline_gets_the_validation_one(run):
    text = opening([run()], rivals=[Rival("constant", {}, 0.61, "worse")])
    assert "In validation it scores 0.9000" in text and "same answer, scores 0.6100." in text


def test_amounts_are_rounded_and_separated(run):
    houses = run(rmse=62592.87309, val_rmse=6e4, coverage=0.9)
    text = opening([houses], "rmse", {"baseline_rmse": 125185.7})
    assert "62,593 in rmse" in text and "125,186, so the model's error is 50% smaller" in text


@pytest.mark.parametrize(("test", "is_named"), [(0.75, True), (0.7, False), (0.6, False)])
def test_a_model_that_is_ahead_on_the_test_rows_is_named(run, test, is_named):
    text = opening([run(), run({"model": "linear"}, val_accuracy=0.8, accuracy=test)])
    assert ("on the test rows, with 0.7500: a linear model. That does not" in text) is is_named
    assert ("ahead" in text) is is_named


def test_the_other_splits_score_is_given_with_its_cause(run):
    strict = opening([run(accuracy_random=0.9)], sides=SplitSides(*SITES, RANDOM, {}))
    assert "a better 0.9000, because it tests on sites already seen" in strict
    level = opening([run(accuracy_random=0.6)], sides=SplitSides(*SITES, RANDOM, {}))
    assert "gives 0.6000" in level and "easier" not in level
    random = opening([run(accuracy_strict=0.4)], sides=SplitSides(*SITES, STRICT, {}))
    assert "too good for new rows: on sites that it has never seen, it is 0.4000." in random


def test_a_run_on_a_random_split_stands_in_for_a_missing_second_score(run):
    strict, random = run({"split": "group"}), run(accuracy=0.95)
    sides = SplitSides(*SITES, RANDOM, {})
    assert "a better 0.9500" in opening([strict, random], sides=sides)
    assert "stricter than a random split" in opening([strict], sides=sides)


@pytest.mark.parametrize(("validation", "warns"), [(0.5, True), (0.68, False), (0.9, False)])
def test_a_validation_score_below_the_test_interval_is_a_warning(run, validation, warns):
    figures = {"accuracy_low": 0.65, "accuracy_high": 0.75}
    assert ("easier than most" in opening([run(val_accuracy=validation)], figures=figures)) is warns
