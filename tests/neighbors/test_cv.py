import numpy as np
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlab import KNNClassifier, KNNClassifierCV, KNNRegressorCV
from knnlab.neighbors.index import Index
from knnlab.neighbors.votes import WEIGHTS

X, y = make_classification(150, 4, n_informative=3, n_redundant=0, n_classes=3, random_state=1)
X, y = X.round(), np.array(["a", "b", "c"])[y]  # Rounded, for ties and duplicates.
y[-2:] = "rare"
GRID = {"n_neighbors": [4, 1, 9], "weights": ["uniform", "distance", "gaussian"]}

pytestmark = pytest.mark.filterwarnings("ignore:The least populated", "ignore:y_pred contains")


def map_at_3(model, X, y):
    return ((model.predict_top(X, 3) == y[:, None]) / [1, 2, 3]).sum(axis=1).mean()


def assert_same_results(ours, theirs):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in [f"split{split}" for split in range(theirs.n_splits_)] + ["mean", "std"]:
        key = f"{name}_test_score"
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-12)
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    np.testing.assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))


# One check wants class weights to sway most predictions, which they cannot with a smaller k.
@parametrize_with_checks([KNNClassifierCV([5], cv=2)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("cv", "scoring", "class_weight"),
    [
        (3, "accuracy", None),
        (TimeSeriesSplit(3), "map_at_3", "balanced"),
        (GroupKFold(3), "balanced_accuracy", "balanced"),
        (list(KFold(3).split(X)), "f1_macro", {"b": 2}),
    ],
)
def test_scores_equal_those_of_grid_search(cv, scoring, class_weight):
    groups = np.arange(150) % 7 if isinstance(cv, GroupKFold) else None
    shared = {"class_weight": class_weight, "metric": "manhattan", "power": 2}
    ours = KNNClassifierCV(**GRID, cv=cv, scoring=scoring, **shared).fit(X, y, groups)
    scorer = map_at_3 if scoring == "map_at_3" else scoring
    theirs = GridSearchCV(KNNClassifier(**shared), GRID, cv=cv, scoring=scorer)
    assert_same_results(ours, theirs.fit(X, y, groups=groups))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3}])
def test_leave_one_out_equals_refitting_without_each_row(class_weight):
    grid, data = {"n_neighbors": [3, 29], "weights": ["uniform", "triangular"]}, (X[-30:], y[-30:])
    ours = KNNClassifierCV(**grid, cv="loo", scoring="map_at_3", class_weight=class_weight)
    model = KNNClassifier(class_weight=class_weight)
    theirs = GridSearchCV(model, grid, cv=LeaveOneOut(), scoring=map_at_3)
    assert_same_results(ours.fit(*data), theirs.fit(*data))


def test_leave_one_out_takes_per_class_scores_over_all_rows():
    predicted = cross_val_predict(KNNClassifier(3), X, y, cv=LeaveOneOut())
    for scoring, expected in [
        ("balanced_accuracy", balanced_accuracy_score(y, predicted)),
        ("f1_macro", f1_score(y, predicted, average="macro")),
    ]:
        model = KNNClassifierCV(3, weights="uniform", cv="loo", scoring=scoring).fit(X, y)
        assert model.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(("cv", "expected"), [(2, 2), ("loo", 1)])
def test_each_fold_is_searched_once(cv, expected, monkeypatch):
    searches, search = [], Index.search
    monkeypatch.setattr(Index, "search", lambda *args: searches.append(search(*args)))
    KNNClassifierCV(weights=WEIGHTS, cv=cv).fit(X, y)
    assert len(searches) == expected


def test_the_one_standard_error_rule_picks_the_largest_k_near_the_best():
    model = KNNClassifierCV(range(1, 90), weights="uniform", selection="one_se").fit(X, y)
    means, spreads = model.cv_results_["mean_test_score"], model.cv_results_["std_test_score"]
    close = np.flatnonzero(means >= means.max() - spreads[means.argmax()] / np.sqrt(5 - 1))
    assert model.best_estimator_.n_neighbors == close.max() + 1 > means.argmax() + 1


def test_the_default_ks_end_at_the_root_of_the_training_rows():
    model = KNNClassifierCV(weights="uniform", cv=3).fit(X, y)
    assert model.cv_results_["param_n_neighbors"].tolist() == list(range(1, 11))


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"n_neighbors": [3, 121]}, None, "121.*120"),
        ({"n_neighbors": [0]}, None, "n_neighbors"),
        ({"weights": ["cosine"]}, None, "weights"),
        ({"scoring": "roc_auc"}, None, "scoring"),
        ({"cv": "leave-one-out"}, None, "'loo'"),
        ({"cv": "loo"}, np.arange(150), "groups"),
        ({"cv": 5}, np.arange(150), "groups"),
    ],
)
def test_bad_settings_are_refused(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifierCV(**settings).fit(X, y, groups)


@pytest.mark.parametrize("kind", [KNNClassifierCV, KNNRegressorCV])
def test_metadata_routing_brings_groups_to_the_splitter(kind):
    groups, labels = np.arange(150) % 7, (y == "a").astype(int)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), kind(**GRID, cv=GroupKFold(3)))
        routed = pipeline.fit(X, labels, groups=groups)[-1]
    direct = kind(**GRID, cv=GroupKFold(3)).fit(pipeline[0].transform(X), labels, groups)
    np.testing.assert_equal(routed.cv_results_, direct.cv_results_)
