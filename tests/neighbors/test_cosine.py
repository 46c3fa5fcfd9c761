from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_distances
from sklearn.model_selection import GridSearchCV

from knnlab import KNNClassifier, KNNClassifierCV


def oracle(X, query):
    """The rows of an integer table by (cosine distance, row), in exact arithmetic."""

    def signed_square(row):
        dot = int(row @ query)
        return Fraction(dot * abs(dot), int(row @ row) or 1)

    return sorted(range(len(X)), key=lambda row: -signed_square(X[row]))


def fitted(X, k, **params):
    return KNNClassifier(k, metric="cosine", **params).fit(X, np.arange(len(X)) % 3)


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 33, 400]),
    st.sampled_from([1, 2, 3, 40]),
    st.sampled_from([1, 5, 44, 400]),
    st.sampled_from([0.1, 0.9]),
)
def test_equals_exact_arithmetic_with_zero_rows_and_scaled_copies(seed, rows, width, k, filled):
    rng, k, shape = np.random.default_rng(seed), min(k, rows), (rows + 4, width)
    table = rng.integers(-3, 4, shape) * (rng.random(shape) < filled)
    table[[rows // 2, -1]] = 0
    scaled = table * 10 ** rng.uniform(-200, 200, (len(table), 1))
    distances, found = fitted(scaled[:rows], k).kneighbors(scaled[-5:])
    assert found.tolist() == [oracle(table[:rows], query)[:k] for query in table[-5:]]
    expected = np.take_along_axis(cosine_distances(table[-5:], table[:rows]), found, axis=1)
    np.testing.assert_allclose(distances, expected, atol=1e-12)


def test_scaled_copies_lie_at_zero_and_share_the_whole_vote():
    row = np.array([0.1, 0.7, 0.3])
    model = fitted([row * 0.3, row * 7.7, row + 1e-9], 3, weights="distance")
    assert model.kneighbors([row])[0][0, :2].tolist() == [0, 0]
    np.testing.assert_allclose(model.predict_proba([row]), [[0.5, 0.5, 0]])


def test_cross_validation_equals_grid_search():
    rng, grid = np.random.default_rng(0), {"n_neighbors": [1, 6], "weights": ["gaussian"]}
    X, y = rng.integers(-1, 3, (90, 3)), rng.integers(0, 3, 90)
    ours = KNNClassifierCV(**grid, metric="cosine", cv=3).fit(X, y)
    theirs = GridSearchCV(KNNClassifier(metric="cosine"), grid, cv=3).fit(X, y)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))


def test_a_metric_that_needs_another_index_is_refused_after_fitting():
    with pytest.raises(ValueError, match="Refit"):
        fitted([[1, 2]], 1).set_params(metric="euclidean").predict([[1, 2]])
