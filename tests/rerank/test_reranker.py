from dataclasses import replace

import numpy as np
import pytest

from knnlab.errors import UserError
from knnlab.rerank.inputs import Context


def rank(model, rows, n=3, **options):
    return model.rank(rows.X, rows.context, n, **options)


def gain_over_knn(model, rows):
    return rows.map_at_3(rank(model, rows)) - rows.map_at_3(model.classifier.rank(rows.X, 3))


def test_reranking_beats_the_knn_and_the_batch_adds_more(model, later):
    assert gain_over_knn(model, later) > 0.05
    alone, batch = (later.map_at_3(rank(model, later, batch_rounds=n)) for n in (0, 2))
    assert batch > alone + 0.02


def test_the_batch_teaches_a_class_s_new_habit(fit, later):
    rng = np.random.default_rng(0)
    codes, time = rng.integers(40, size=12_000).astype(np.int32), rng.uniform(0, 200, 12_000)
    position = rng.random((40, 2))[codes] + rng.normal(0, 0.06, (12_000, 2))
    habit = rng.normal(0, 2, (40, 5))[codes, (time // 40).astype(int)] + rng.normal(0, 0.3, 12_000)
    rows = type(later)(position, codes, Context(time, position, habit[:, None]))
    model, later = fit(rows.take(time < 160), cuts=4), rows.take(time >= 160)
    revised = later.map_at_3(rank(model, later, batch_rounds=1))
    model.scorer = replace(model.scorer, reviser=None)
    assert revised > later.map_at_3(rank(model, later, batch_rounds=1)) + 0.02


def test_the_batch_does_a_small_steady_table_no_harm(fit, later):
    rng = np.random.default_rng(0)
    codes, time = rng.integers(30, size=3000).astype(np.int32), rng.uniform(0, 100, 3000)
    position = rng.random((30, 2))[codes] + rng.normal(0, 0.1, (3000, 2))
    rows = type(later)(position, codes, Context(time, position, rng.normal(size=(3000, 1))))
    model, later = fit(rows.take(time < 40)), rows.take(time >= 40)
    alone, batch = (later.map_at_3(rank(model, later, batch_rounds=n)) for n in (0, 2))
    assert batch > alone - 0.01


def test_many_rounds_keep_the_gain(model, later):
    two, many = (later.map_at_3(rank(model, later, batch_rounds=n)) for n in (2, 8))
    assert many > two - 0.02


def test_rows_inside_the_training_span_gain_too(fit, visits):
    held_out = np.arange(len(visits.X)) % 4 == 0
    model, asked = fit(visits.take(~held_out)), visits.take(held_out)
    assert gain_over_knn(model, asked) > 0.1
    alone, batch = (asked.map_at_3(rank(model, asked, batch_rounds=n)) for n in (0, 2))
    assert batch > alone - 0.01


def test_a_row_scored_alone_ignores_the_other_rows(model, later):
    whole = rank(model, later)
    for rows in ([7], np.arange(len(later.X))[::-3]):
        np.testing.assert_equal(tuple(rank(model, later.take(rows))), tuple(a[rows] for a in whole))


def test_a_batch_of_one_is_scored_as_if_alone(model, later):
    row = later.take([3])
    np.testing.assert_equal(tuple(rank(model, row, batch_rounds=2)), tuple(rank(model, row)))


@pytest.mark.parametrize("parts", [8, 100])
def test_thin_batches_do_no_harm(model, later, parts):
    batches = [later.take(slice(start, None, parts)) for start in range(parts)]
    scores = [rows.map_at_3(rank(model, rows, batch_rounds=2)) for rows in batches]
    assert np.mean(scores) > later.map_at_3(rank(model, later)) - 0.01


def test_threads_change_nothing(fit, model, earlier, visits):
    other = fit(earlier, n_jobs=3)
    np.testing.assert_equal(other.to_arrays(), model.to_arrays())
    np.testing.assert_equal(*(tuple(rank(m, visits, batch_rounds=2)) for m in (model, other)))


def test_shares_are_ordered_probabilities_and_spare_ranks_are_empty(model, later):
    done = []
    codes, shares = rank(model, later, n=20, batch_rounds=1, on_progress=done.append)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert (np.diff(shares, axis=1) <= 0).all()
    np.testing.assert_array_equal(codes < 0, shares == 0)
    assert (codes[:, model.settings.candidates :] == -1).all()
    assert sum(done) == len(later.X)


def test_no_rows_give_an_empty_ranking(model, later):
    assert rank(model, later.take(slice(0)), batch_rounds=2).codes.shape == (0, 3)


def test_far_off_rows_get_finite_answers(model, later):
    X, _, context = later.take(slice(3))
    far = Context(np.array([-1e15, 1e15, 170]), context.position * 1e30, context.attributes * 1e30)
    assert np.isfinite(model.rank(X, far, 3, batch_rounds=2).shares).all()


def test_time_alone_is_enough_context(fit, earlier, later):
    def bare(rows):
        nothing = np.empty((len(rows.X), 0))
        return rows._replace(context=Context(rows.context.time, nothing, nothing))

    assert gain_over_knn(fit(bare(earlier)), bare(later)) > 0.03


def test_networks_taught_on_regions_serve_all_rows(fit, earlier, later):
    assert gain_over_knn(fit(earlier, max_rows=3_000), later) > 0.03


def test_too_few_rows_are_refused(fit, earlier):
    few = earlier.take(np.flatnonzero(earlier.codes < 2)[:100])
    with pytest.raises(UserError, match="100 rows give"):
        fit(few)


def test_rows_that_all_have_one_time_are_refused(fit, earlier):
    frozen = Context(np.zeros(len(earlier.X)), earlier.X, earlier.context.attributes)
    with pytest.raises(UserError, match="differing times"):
        fit(earlier._replace(context=frozen))


def test_gaps_in_the_context_are_refused():
    with pytest.raises(UserError, match="attributes"):
        Context(np.zeros(1), np.zeros((1, 2)), np.array([[np.nan]]))


def test_a_context_of_another_shape_is_refused(model, later):
    narrow = Context(later.context.time, later.X[:, :1], later.context.attributes)
    with pytest.raises(ValueError, match="Need a context"):
        model.rank(later.X, narrow, 3)
