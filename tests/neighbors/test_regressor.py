import numpy as np
import pytest
from sklearn.datasets import make_regression
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlab import KNNRegressor, KNNRegressorCV
from knnlab.neighbors.averages import average_targets
from knnlab.neighbors.metrics import METRICS
from knnlab.neighbors.scoring import REGRESSION_SCORINGS
from knnlab.neighbors.votes import WEIGHTS, neighbor_weights

X, Y = make_regression(240, 4, n_targets=2, noise=20, random_state=0)
y, QUERIES = Y[:200, 0], X[200:]


@parametrize_with_checks([KNNRegressor(), KNNRegressorCV(cv=2)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("weights", "targets"), [("uniform", y), ("distance", Y[:200])])
def test_agrees_with_scikit_learn_without_ties(metric, weights, targets):
    ours, theirs = (
        kind(7, metric=metric, p=2.5, weights=weights).fit(X[:200], targets)
        for kind in (KNNRegressor, KNeighborsRegressor)
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("k", [1, 6, 200])
def test_one_wide_search_gives_the_weighted_mean_and_spread_bit_for_bit(weights, k):
    model = KNNRegressor(k, weights=weights, power=2.3).fit(X[:200], y)
    distances, rows = model.kneighbors(QUERIES, 200)
    vote = {"k": k, "weights": weights, "power": 2.3}
    mean, spread = average_targets(distances, rows, y, **vote)
    np.testing.assert_equal(model.average(QUERIES), (mean, spread))
    values, votes = y[rows[:, :k]], neighbor_weights(distances, **vote)
    np.testing.assert_allclose(mean, np.average(values, 1, votes))
    np.testing.assert_allclose(spread**2, np.average((values - mean[:, None]) ** 2, 1, votes))


def test_neighbours_that_agree_give_exactly_their_value():
    mean, spread = KNNRegressor(7, weights="gaussian").fit(X, np.full(240, 0.1)).average(QUERIES)
    assert set(mean) == {0.1}
    assert set(spread) == {0}


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, "many"])
def test_a_target_that_is_no_number_is_refused(bad):
    with pytest.raises(ValueError, match=r"NaN|infinity|convert"):
        KNNRegressor(1).fit([[0], [1]], [1.0, bad])


@pytest.mark.parametrize("scoring", REGRESSION_SCORINGS)
@pytest.mark.parametrize("targets", [Y[:, 0], np.c_[Y, np.ones(240)]])
def test_scores_equal_those_of_grid_search(scoring, targets):
    grid = {"n_neighbors": [4, 1, 9], "weights": ["uniform", "gaussian"]}
    ours = KNNRegressorCV(**grid, cv=3, scoring=scoring).fit(X.round(), targets)
    theirs = GridSearchCV(KNNRegressor(), grid, cv=3, scoring=scoring).fit(X.round(), targets)
    for key in ("mean_test_score", "std_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_leave_one_out_takes_scores_over_all_rows():
    data = X[:40].round(), y[:40]
    predicted = cross_val_predict(KNNRegressor(3), *data, cv=LeaveOneOut())
    for scoring, expected in [
        ("r2", r2_score(y[:40], predicted)),
        ("neg_root_mean_squared_error", -root_mean_squared_error(y[:40], predicted)),
    ]:
        model = KNNRegressorCV(3, weights="uniform", cv="loo", scoring=scoring).fit(*data)
        assert model.best_score_ == pytest.approx(expected)
