from dataclasses import replace

import pytest

from knnlab.comparison.recommendation import (
    in_order,
    line_with,
    other_models,
    verdict_line,
)
from knnlab.report.answer import Facts, answer


@pytest.mark.parametrize(
    ("split", "tags", "flattering"),
    [
        ("time", {"data.time_ordered": "true"}, {"data.time_ordered": "true"}),
        ("time", {}, {"data.time_ordered": "true"}),
        ("group", {"data.group": "patient"}, {}),
    ],
)
def test_the_honest_split_gives_the_answer_whatever_the_others_score(
    logged, sort, split, tags, flattering
):
    runs = [logged(0.99, 0.99, k, tags=flattering) for k in range(1, 6)]
    runs += [logged(0.6, 0.5, 7, split, tags=tags), logged(0.5, 0.9, 8, split, tags=tags)]
    (data,) = sort(*runs)
    for run in runs:
        run.params["data.target"] = "y"
        run.metrics.update(n_train=750, baseline_accuracy=0.3)
    data = in_order(data, lambda run: run.params["split"] == split)
    given = answer(data, "accuracy", Facts([], {}))
    assert (given.settings, given.warnings) == ("k=7", [])
    assert "scores 0.5000" in given.sentences[0]
    flattered = replace(data, boards=data.boards[::-1])
    assert "too good" in answer(flattered, "accuracy", Facts([], {})).warnings[0]


def test_the_terminal_says_why_a_recommended_score_may_be_too_good(logged, sort):
    (data,) = sort(logged(), logged(split="group", tags={"data.group": "patient"}))
    line = verdict_line(in_order(data, lambda run: run.params["split"] == "random"), "main")
    assert "too good for new rows: rows that share a 'patient' can be on both sides" in line


def test_rivals_are_each_models_best_line_and_the_line_with_given_settings(logged, sort):
    forests = [
        logged(val, params={"model": "forest", "model.params.n": str(val)}) for val in (0.5, 0.7)
    ]
    (board,) = sort(logged(), logged(0.8, k=4), *forests)[0].boards
    assert [(rival.validation, rival.rank) for rival in other_models(board, "accuracy")] == [
        (0.7, 3)
    ]
    assert line_with(board, logged(k=4, split="time").params) is board.entries[1]
    assert line_with(board, logged(k=5).params) is None
