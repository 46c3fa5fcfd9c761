import pytest

from knnlab.comparison.tables import across_splits
from knnlab.report.curves import best_curves, leaderboard_curves


def ks(compared):
    return [
        [int(line.settings["model.k"]) for line in board.entries]
        for data in compared
        for board in data.boards
    ]


def test_validation_ranks_and_the_test_score_breaks_no_tie(logged, sort):
    runs = [logged(0.8, 0.99, k=1), logged(0.9, 0.9, k=10), logged(0.9, 0.5, k=9)]
    assert ks(sort(*runs)) == [[9, 10, 1]]


@pytest.mark.parametrize("tag", ["data.sha256", "data.rows_hash", "split.hash"])
def test_runs_on_other_rows_are_never_ranked_together(logged, sort, tag):
    one, alike, other = logged(k=1), logged(k=2), logged(k=3, tags={tag: "b"})
    assert sorted(ks(sort(one, alike, other))) == [[1, 2], [3]]


def test_batch_runs_are_ranked_apart(logged, sort):
    rounds = [logged(k=n + 1, params={"model.batch_rounds": str(n)}) for n in range(3)]
    compared = sort(logged(k=9), *rounds)
    assert ks(compared) == [[1, 9], [2, 3]]
    assert [board.batch for board in compared[0].boards] == [False, True]


def test_a_result_logged_twice_is_one_line_that_names_the_pipelines_run(logged, sort):
    runs = [
        logged(tags={"fingerprint": "f", "kind": kind}) for kind in ("run", "pipeline", "trial")
    ]
    (line,) = sort(*runs)[0].boards[0].entries
    assert line.runs == (runs[1],)


def test_seeds_are_summarised_and_ranked_only_against_the_same_seeds(logged, sort):
    seeds = [logged(0.9, test, k=1, seed=seed) for seed, test in enumerate([0.7, 0.8, 0.9])]
    (data,) = sort(*seeds, logged(0.95, k=2))
    assert ks([data]) == [[2, 1], [1]]
    assert [board.seeds for board in data.boards] == [[0], [0, 1, 2]]
    assert data.boards[0].entries[1].score("accuracy") == (0.7, None)
    assert data.boards[1].entries[0].score("accuracy") == pytest.approx((0.8, 0.1))


def test_results_of_other_code_are_kept_apart_and_named(logged, sort):
    (data,) = sort(logged(tags={"code": "new"}), logged(tags={"code": "old"}))
    assert data.boards[0].keys == ["code"]
    assert ks(sort(logged(tags={"code": "new"}), logged(seed=1, tags={"code": "old"}))) == [
        [3],
        [3],
    ]
    assert ks(sort(logged(), logged())) == [[3, 3]]


def test_only_parameters_that_differ_are_shown(logged, sort):
    learned = {"scaler": "learned", "scaler.budget": "20"}
    assert sort(logged(), logged(params=learned))[0].boards[0].keys == ["scaler"]
    assert sort(logged(), logged(params={"model.extra": "1"}))[0].boards[0].keys == ["model.extra"]


@pytest.mark.parametrize("ordered", [True, False])
def test_only_time_ordered_data_makes_a_random_split_optimistic(logged, sort, ordered):
    tags = {"data.time_ordered": str(ordered).lower()}
    (data,) = sort(logged(test=0.64, tags=tags), logged(test=0.53, split="time", tags=tags))
    ((_, scores),) = across_splits(data, "accuracy", None).rows
    assert [(column.name, column.optimistic, s.mean) for column, s in scores.items()] == [
        ("random 25%", ordered, 0.64),
        ("time 25%", False, 0.53),
    ]


def test_every_scaler_keeps_a_curve_among_many(logged, sort):
    runs = [logged(k=k, params={"model.p": str(p)}) for k in (1, 2) for p in range(30)]
    poor = [logged(0.1, k=k, params={"scaler": "none", "model.p": "2"}) for k in (1, 2)]
    curves = leaderboard_curves(sort(*runs, *poor)[0].boards[0], "accuracy")
    assert curves["series"].nunique() == 31
    curves = best_curves(curves, 12)
    assert curves["series"].nunique() == 12
    assert curves[curves["series"] == "none p=2"]["k"].tolist() == [1, 2]


def test_a_split_names_the_subjects_that_it_keeps_together(logged, sort):
    (data,) = sort(logged(), logged(tags={"data.group": "patient_id", "split.hash": "b"}))
    assert [str(board.split) for board in data.boards] == ["random 25%", "random 25% by patient_id"]
