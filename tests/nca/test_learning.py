import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnlab.data.folds import assign_folds
from knnlab.nca.embedding import Embedding, gradients, pair_distances, vote_losses
from knnlab.nca.encoding import LevelMeans
from knnlab.nca.training import stop_together
from knnlab.nca.trees import boost


@pytest.mark.parametrize("classify", [True, False])
def test_gradients_equal_finite_differences(classify):
    rng = np.random.default_rng(0)
    network = Embedding(*(rng.normal(size=shape) / 2 for shape in ((2, 4), (5, 4), (2, 6))))
    inputs, kept = rng.normal(size=(3, 20)), rng.random((5, 20)) > 0.2
    labels = rng.integers(3, size=20) if classify else rng.normal(size=20)

    def affine(layer, values):
        return layer[:, :-1] @ values + layer[:, -1:]

    def loss():
        hidden = affine(network.hidden, inputs).clip(0) * kept
        points = affine(network.linear, inputs) + affine(network.output, hidden)
        return vote_losses(pair_distances(points, points) + 1e6 * np.eye(20), labels, labels).sum()

    for layer, gradient in zip(network, gradients(network, inputs, labels, kept), strict=True):
        for cell in np.ndindex(layer.shape):
            before = loss()
            layer[cell] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[cell], abs=1e-4, rel=1e-4)


def test_trees_find_exact_thresholds_without_the_held_out_labels():
    rng = np.random.default_rng(0)
    ranks, held_out = rng.integers(256, size=(4, 3000), dtype=np.uint8), np.arange(3000) % 5 == 0
    rule = ((ranks[1] > 101) & (ranks[3] <= 202)).astype(np.float32)[None]

    def last(targets):
        return [*boost(ranks, targets, held_out, False, 3, np.random.default_rng(0))][-1]

    loss, trees = last(rule)
    errors = (trees.coordinates(ranks, False) - rule)[0, held_out]
    assert np.abs(errors).max() < 0.2
    assert loss == pytest.approx(np.square(errors).sum(), rel=1e-3)
    np.testing.assert_equal(last(np.where(held_out, 1 - rule, rule))[1], trees)


def test_level_means_ignore_the_rows_own_fold_and_the_held_out_one():
    rng = np.random.default_rng(0)
    values, folds = rng.integers(20, size=(1, 400)).astype(float), np.arange(400) % 5
    targets = rng.normal(size=(1, 400))

    def encoded(shuffled_fold):
        changed = targets.copy()
        changed[0, folds == shuffled_fold] = rng.permutation(targets[0, folds == shuffled_fold])
        means = LevelMeans.fit(values, np.array([20]), changed, folds)
        return means.encode(values, folds, member=0).scaled[0, folds == 1]

    np.testing.assert_allclose(encoded(0), encoded(1), atol=1e-6)
    assert np.abs(encoded(0) - encoded(2)).max() > 0.1


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_folds_keep_repeats_groups_and_time_order(seed, grouped, timed):
    rng = np.random.default_rng(seed)
    records, time = rng.integers(2000, size=200), rng.integers(40, size=200)
    groups = rng.integers(90, size=200)
    labels = rng.integers(2, size=200)
    folds = assign_folds(records, labels, groups if grouped else None, time if timed else None, rng)
    assert set(folds) == set(range(5))
    for together in (records, groups) if grouped else (records,):
        assert len(set(zip(together, folds, strict=True))) == len(set(together))
    if timed:
        last = folds == 4
        new = last & (time > time[~last].max())
        assert new.any()
        # An earlier row is held out only for a later one's sake.
        assert grouped or set(records[last]) == set(records[new])


@pytest.mark.parametrize("time", [None, np.zeros(6), np.arange(6)])
@pytest.mark.parametrize("groups", [None, np.zeros(6), np.arange(6) // 3])
def test_there_are_always_two_folds(groups, time):
    folds = assign_folds(np.zeros(6), np.zeros(6), groups, time, np.random.default_rng(0))
    assert set(folds) == set(range(folds.max() + 1)) and folds.max() >= 1


def test_learners_stop_where_the_judges_did_best():
    def stop(judges):
        losses = ([9, 1, 2, 3, 4, 0], [9, 8, 5, 6, 7, 7])
        learners = [zip(each, range(6), strict=True) for each in losses]
        return stop_together(learners, judges, 0, 1, lambda check: None)

    assert stop([0]) == [1, 1]
    assert stop([0, 1]) == stop([1]) == [2, 2]
