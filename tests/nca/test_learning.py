import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from knnlab.data.folds import assign_folds
from knnlab.nca import trimming
from knnlab.nca.embedding import gradients
from knnlab.nca.encoding import Encoder, LevelMeans
from knnlab.nca.soft_votes import FLOOR, SMOOTHING, soft_gradient, soft_losses
from knnlab.nca.training import stop_together
from knnlab.nca.trees import boost


def plain_losses(distances, labels, votes):
    weights = np.exp(-np.sqrt(distances**2 + SMOOTHING))
    weights /= weights.sum(axis=1, keepdims=True)
    if labels.dtype.kind == "f":
        return (weights @ votes - labels) ** 2
    return -np.log(((weights * (labels[:, None] == votes)).sum(axis=1) + FLOOR) / (1 + FLOOR))


@pytest.mark.parametrize("classify", [True, False])
def test_gradients_equal_finite_differences(classify):
    rng = np.random.default_rng(0)
    first, output = rng.normal(size=(7, 4)) / 2, rng.normal(size=(2, 5)) / 2
    inputs, kept = rng.normal(size=(40, 4)), rng.random((5, 40)) > 0.2
    labels = rng.integers(3, size=40) if classify else rng.normal(size=40)

    def loss():
        points = first[:2] @ inputs.T + output @ ((first[2:] @ inputs.T).clip(0) * kept)
        return plain_losses(cdist(points.T, points.T) + 1e6 * np.eye(40), labels, labels).sum()

    found = gradients(*(a.astype("f4") for a in (first, output, inputs)), labels, kept)
    for layer, gradient in zip((first, output), found, strict=True):
        for cell in np.ndindex(layer.shape):
            before = loss()
            layer[cell] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[cell], abs=1e-3, rel=1e-3)


@pytest.mark.parametrize("classify", [True, False])
def test_soft_losses_equal_the_plain_formula_and_stay_finite_for_a_far_row(classify):
    rng = np.random.default_rng(0)
    points = 3 * rng.normal(size=(4, 120)).astype("f4")
    labels = rng.integers(3, size=120) if classify else rng.normal(size=120)
    points[:, 0] = 1e4
    found = soft_losses(points[:, :45], labels[:45], points[:, 45:], labels[45:])
    expected = plain_losses(cdist(points.T[1:45], points.T[45:]), labels[1:45], labels[45:])
    np.testing.assert_allclose(found[1:], expected, atol=1e-3)
    assert np.isfinite(found[0]) and np.isfinite(soft_gradient(points, labels)).all()


@given(st.integers(0, 10**6))
def test_numbers_are_ranked_by_interpolating_their_quantiles(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(3, 600)) * [[1], [10], [1e6]]).round()
    values[1, ::9] = np.nan
    encoder = Encoder.fit(values[:, :400], np.zeros(3, int), np.arange(3))
    ranks, scaled = encoder.encode(values)
    assert np.isfinite(scaled).all() and np.array_equal(scaled[-1], np.isnan(values[1]))
    for column, quantiles, found in zip(values, encoder.quantiles, ranks[:3], strict=True):
        knots, filled = np.unique(quantiles), np.nan_to_num(column, nan=quantiles[128])
        expected = np.interp(filled, knots, np.linspace(0, 255, len(knots)))
        np.testing.assert_allclose(found, expected, atol=0.501)


@pytest.mark.parametrize(
    ("labelled", "voters", "axes"),
    [
        (lambda x, luck: (x[:, :3].prod(axis=1) > 0) * 1, 16, 3),
        (lambda x, luck: x[:, :3].sum(axis=1), 16, 3),
        (lambda x, luck: (x[:, :3].min(axis=1) > 4) * 1, 128, 3),  # a rare class
        (lambda x, luck: (luck < 0.5 + 0.2 * np.sign(x[:, 0])) * 1, 128, None),  # a noisy one
        (lambda x, luck: luck, 128, 5),
    ],
)
def test_trimming_keeps_the_voters_and_axes_that_the_vote_needs(
    labelled, voters, axes, monkeypatch
):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(6000, 5)) * [6, 6, 6, 0.1, 0.1]
    points /= 3 if axes is None else 1
    labels = labelled(points, rng.random(6000))
    held_out = np.arange(6000) % 5 == 0
    assert trimming.trim(points, labels, ~held_out, held_out, 128, 1, rng) == (128, 5)  # too few
    monkeypatch.setattr(trimming, "QUERIES", 1200)
    found = trimming.trim(points, labels, ~held_out, held_out, 128, 1, rng)
    assert found[0] == voters and axes in (None, found[1])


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
