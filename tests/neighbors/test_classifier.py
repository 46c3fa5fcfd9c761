import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlab import KNNClassifier
from knnlab.neighbors.kernels.walk import walk
from knnlab.neighbors.metrics import METRICS
from knnlab.neighbors.votes import WEIGHTS, balanced_class_weights, rank_votes

X, y = make_classification(700, 6, n_informative=4, n_classes=4, random_state=0)
TRAIN, QUERIES = (X[:600], y[:600]), X[600:]


@parametrize_with_checks([KNNClassifier()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_agrees_with_scikit_learn_without_ties(metric, weights):
    ours, theirs = (
        kind(7, metric=metric, p=2.5, weights=weights).fit(*TRAIN)
        for kind in (KNNClassifier, KNeighborsClassifier)
    )
    np.testing.assert_allclose(ours.kneighbors(QUERIES), theirs.kneighbors(QUERIES))
    np.testing.assert_allclose(ours.kneighbors()[0], theirs.kneighbors()[0])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-11)


def test_heights():
    heights = [1.6, 2.0, 1.9, 1.83, 1.7, 1.85, 1.6, 1.7, 2.2, 2.1, 1.8, 1.95, 1.9, 1.8, 1.75]
    labels = [{"s": "short", "m": "medium", "t": "tall"}[letter] for letter in "stmmsmssttmmmmm"]
    model = KNNClassifier(5).fit(np.c_[heights], labels)
    assert model.kneighbors([[1.6]], return_distance=False).tolist() == [[0, 6, 4, 7, 14]]
    assert model.predict_top([[1.6]], 3).tolist() == [["short", "medium", None]]
    assert model.rank([[1.6]], 3).shares.tolist() == [[0.8, 0.2, 0]]


def test_iris():
    iris = load_iris()
    model = KNNClassifier(5).fit(iris.data, iris.target_names[iris.target])
    assert model.predict([[0.1, 0.2, 0.3, 0.4]]).tolist() == ["setosa"]


@pytest.mark.parametrize("name", ["datingTestSet.txt", "datingTestSet2.txt"])
def test_dating_errors_match_the_textbook(reference_data, name):
    table = pd.read_csv(reference_data / name, sep="\t", header=None)
    features, labels = table[[0, 1, 2]], table[3]

    def errors(model):
        model.fit(features[100:], labels[100:])
        return (model.predict(features[:100]) != labels[:100]).sum()

    scaled = [errors(make_pipeline(MinMaxScaler(), KNNClassifier(k))) for k in range(1, 9)]
    assert scaled == [8, 8, 5, 4, 5, 5, 4, 5]
    assert errors(KNNClassifier(4)) == 20


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("k", [1, 6, 600])
def test_one_wide_search_gives_the_same_ranking_bit_for_bit(weights, k):
    settings = {"weights": weights, "power": 2.3}
    model = KNNClassifier(k, class_weight="balanced", **settings).fit(*TRAIN)
    distances, rows = model.kneighbors(QUERIES, 600)
    settings |= {"class_weights": balanced_class_weights(TRAIN[1], 4), "n_classes": 4}
    expected = rank_votes(distances, y[rows], k=k, top=3, **settings)
    np.testing.assert_equal(model.rank(QUERIES, 3), expected)


def test_the_likeliest_class_is_the_prediction_in_a_tie_too():
    model = KNNClassifier(2).fit([[0], [1]], ["z", "a"])
    assert model.predict([[0.4]]).tolist() == ["z"]
    assert model.predict_proba([[0.4], [0.6]]).argmax(axis=1).tolist() == [1, 0]


def test_balanced_votes_favour_the_rare_class():
    data = np.c_[range(10)], [1] + [0] * 9
    assert KNNClassifier(3).fit(*data).predict([[1]]) == 0
    assert KNNClassifier(3, class_weight="balanced").fit(*data).predict([[1]]) == 1
    assert KNNClassifier(3, class_weight={1: 2.5}).fit(*data).predict([[1]]) == 1
    with pytest.raises(ValueError, match="positive"):
        KNNClassifier(3, class_weight={1: -1}).fit(*data)


def test_a_training_row_is_not_its_own_neighbour_even_among_twins():
    model = KNNClassifier(2).fit(np.zeros((5, 1)), range(5))
    assert model.kneighbors()[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_ranking_reports_progress_and_never_holds_all_neighbours():
    rng = np.random.default_rng(0)
    model = KNNClassifier(100, n_jobs=2).fit(rng.random((20_000, 2)), np.arange(20_000))
    queries, done = rng.random((30_000, 2)), []
    model.rank(queries[:9], 3)
    tracemalloc.start()
    model.rank(queries, 3, done.append)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(done) == 30_000
    assert peak < 30_000 * 100 * 8 / 2


def test_k_above_the_rows_fails_in_fit_with_both_numbers():
    with pytest.raises(ValueError, match=r"601.*600"):
        KNNClassifier(601).fit(*TRAIN)


def test_grid_search_over_a_pipeline_in_worker_processes():
    def scores(model, n_jobs):
        grid = {f"{type(model).__name__.lower()}__n_neighbors": [1, 9]}
        search = GridSearchCV(make_pipeline(MinMaxScaler(), model), grid, cv=3, n_jobs=n_jobs)
        return search.fit(X, y).cv_results_["mean_test_score"].tolist()

    expected = scores(KNeighborsClassifier(weights="distance"), 1)
    assert scores(KNNClassifier(weights="distance"), 2) == expected


def test_saved_arrays_are_used_in_place_without_compiling_again(tmp_path):
    table, labels = pd.DataFrame(X, columns=list("abcdef")), pd.Series(y).map("class {}".format)
    model = KNNClassifier(4, class_weight="balanced").fit(table, labels)
    expected = model.predict_top(table, 2)
    for name, array in model.to_arrays().items():
        np.save(tmp_path / name, array, allow_pickle=False)
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in tmp_path.iterdir()}
    loaded = KNNClassifier.from_arrays(arrays, **model.get_params())
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_top(table, 2), expected)
    np.testing.assert_array_equal(loaded.training_rows([[5, 699]]), X[[[5, 699]], :])
    assert np.shares_memory(loaded.to_arrays()["points"], arrays["points"])
    assert len(walk.signatures) == 1


def with_value(position, value):
    def damage(array):
        array.flat[position] = value
        return array

    return damage


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("points", lambda array: array[:-1]),
        ("points", lambda array: array[:, :0]),
        ("points", lambda array: array.astype(np.float32)),
        ("points", with_value(0, np.nan)),
        ("points", with_value(0, np.inf)),
        ("points", with_value(-1, 0)),
        ("rows", np.ravel),
        ("rows", np.zeros_like),
        ("rows", with_value(0, 600)),
        ("rows", with_value(0, -1)),
        ("rows", with_value(-1, 3)),
        ("codes", lambda array: array[1:]),
        ("codes", with_value(0, 4)),
        ("codes", with_value(0, -1)),
        ("classes", lambda array: array[:2]),
    ],
)
def test_damaged_arrays_are_refused(name, damage):
    arrays = KNNClassifier().fit(*TRAIN).to_arrays()
    with pytest.raises(ValueError, match="saved"):
        KNNClassifier.from_arrays(arrays | {name: damage(arrays[name].copy())})
    del arrays[name]
    with pytest.raises(ValueError, match=f"lacks the array '{name}'"):
        KNNClassifier.from_arrays(arrays)
