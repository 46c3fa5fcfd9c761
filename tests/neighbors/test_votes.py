import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from knnlab.neighbors.votes import WEIGHTS, balanced_class_weights, neighbor_weights, rank_votes


def rank(distances, codes, **settings):
    codes = np.atleast_2d(codes)
    defaults = {"k": codes.shape[1], "weights": "uniform", "power": 1, "class_weights": None}
    defaults |= {"n_classes": 9, "top": 3}
    return rank_votes(np.atleast_2d(distances), codes, **defaults | settings)


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from(WEIGHTS), st.integers(1, 10))
def test_ranking_equals_a_plain_tally(seed, k, weights, top):
    rng = np.random.default_rng(seed)
    distances, codes = np.sort(rng.integers(0, 30, (20, 12))) * 1.0, rng.integers(0, 9, (20, 12))
    class_weights = 2.0 ** rng.integers(0, 3, 9)
    ranking = rank(distances, codes, k=k, weights=weights, top=top, class_weights=class_weights)
    for row, votes in enumerate(neighbor_weights(distances, k=k, weights=weights, power=1)):
        totals = np.bincount(codes[row, :k], votes, minlength=9) * class_weights
        nearest_first = dict.fromkeys(codes[row, :k])
        best = sorted(nearest_first, key=lambda code: -round(totals[code], 14))[:top]
        padding = top - len(best)
        assert ranking.codes[row].tolist() == best + [-1] * padding
        shares = [*totals[best] / totals.sum(), *[0] * padding]
        np.testing.assert_allclose(ranking.shares[row], shares)


def test_a_tie_goes_to_the_class_whose_nearest_member_comes_first():
    assert rank([1, 2, 3, 4, 5], [0, 7, 2, 2, 7]).codes.tolist() == [[7, 2, 0]]


@pytest.mark.parametrize("codes", [[0, 0, 0, 1], [1, 0, 0, 0]])
def test_rounding_does_not_break_a_balanced_tie(codes):
    for small in range(1, 40):
        weights = balanced_class_weights(np.repeat([0, 1, 2], [3 * small, small, 7]), 9)
        assert rank([1, 2, 3, 4], codes, class_weights=weights).codes[0, 0] == codes[0]


def test_zero_distances_take_the_whole_vote():
    ranking = rank([0, 0, 1e-9, 1e-9], [3, 4, 5, 5], weights="distance")
    assert (ranking.codes.tolist(), ranking.shares.tolist()) == ([[3, 4, 5]], [[0.5, 0.5, 0]])


@pytest.mark.parametrize("scale", [1e-300, 1, 1e150])
@pytest.mark.parametrize("power", [0, 1, 2.3, 5000])
def test_distance_votes_do_not_depend_on_the_unit(scale, power):
    shares = rank(np.array([1, 2]) * scale, [0, 1], weights="distance", power=power).shares
    np.testing.assert_allclose(shares[0, :2], np.array([1, 0.5**power]) / (1 + 0.5**power))


@pytest.mark.parametrize(
    ("weights", "formula"),
    [
        ("triangular", lambda u: 1 - u),
        ("epanechnikov", lambda u: 0.75 * (1 - u**2)),
        ("gaussian", lambda u: norm.pdf(u * norm.ppf(1 / 8))),
    ],
)
def test_kernels_are_scaled_by_the_next_neighbour(weights, formula):
    def shares(distances):
        return rank(distances, [0, 1, 2], weights=weights).shares[0]

    expected = formula(np.array([1, 2, 3]) / 4)
    np.testing.assert_allclose(shares([1, 2, 3, 4, 99]), expected / expected.sum())
    np.testing.assert_allclose(shares([1, 2, 3]), expected / expected.sum())
    np.testing.assert_allclose(shares([2, 2, 2, 2]), 1 / 3)
    np.testing.assert_allclose(shares([0, 0, 0, 0]), 1 / 3)


@pytest.mark.parametrize(
    ("codes", "settings", "message"),
    [
        ([0, 9], {}, "between 0 and 8"),
        ([0, -1], {}, "between 0 and 8"),
        ([0, 1], {"k": 3}, "k is 3"),
        ([0], {"k": 2}, "class codes"),
        ([0, 1], {"top": 0}, "at least 1"),
        ([0, 1], {"weights": "cosine"}, "Choose from"),
        ([0, 1], {"class_weights": np.ones(2)}, "9 class weights"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(codes, settings, message):
    with pytest.raises(ValueError, match=message):
        rank([1, 2], codes, **settings)


def test_voting_does_not_import_scikit_learn():
    code = "import sys, knnlab.neighbors.votes; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
