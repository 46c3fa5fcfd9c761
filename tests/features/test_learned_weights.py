import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, scale

from knnlab.features import learned_weights
from knnlab.features.learned_weights import learn_weights
from knnlab.neighbors.classifier import KNNClassifier


def learn(X, codes, classifier=None, **options):
    usual = {"objective": "accuracy", "time": None, "groups": None, "budget": 16, "seed": 0}
    options = usual | {"owners": np.arange(X.shape[1])} | options
    return learn_weights(X, codes, classifier=classifier or KNNClassifier(5), **options)


def mean_accuracy(X, y, *, weighted, splits=12):
    scores = []
    for seed in range(splits):
        train, test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        scaler = StandardScaler().fit(train)
        train, test = scaler.transform(train), scaler.transform(test)
        weights = learn(train, y_train) if weighted else 1
        scores.append(KNNClassifier(5).fit(train * weights, y_train).score(test * weights, y_test))
    return np.mean(scores)


def signal_and_noise(rows=400):
    """Four classes told apart by column 0; columns 1 to 3 are noise."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=rows)
    X = rng.normal(size=(rows, 4))
    X[:, 0] = codes + 0.3 * X[:, 0]
    return scale(X), codes


def test_ten_noise_columns_cost_dating_less_than_two_points(reference_data):
    table = np.loadtxt(reference_data / "datingTestSet2.txt")
    clean, y = table[:, :3], table[:, 3].astype(int)
    noisy = np.hstack([clean, np.random.default_rng(1).normal(size=(len(y), 10))])
    target = mean_accuracy(clean, y, weighted=False) - 0.02
    assert mean_accuracy(noisy, y, weighted=False) < target - 0.05
    assert mean_accuracy(noisy, y, weighted=True) >= target


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_clean_tables_lose_at_most_one_point(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert mean_accuracy(X, y, weighted=True) >= mean_accuracy(X, y, weighted=False) - 0.01


@pytest.mark.parametrize(
    ("params", "objective"),
    [
        ({"metric": "manhattan", "weights": "distance", "power": 2.3}, "map_at_3"),
        ({"metric": "chebyshev", "weights": "gaussian"}, "f1_macro"),
        ({"metric": "minkowski", "p": 3, "class_weight": "balanced"}, "balanced_accuracy"),
        ({"n_neighbors": 1}, "accuracy"),
    ],
)
def test_noise_is_turned_down_for_every_vote_and_objective(params, objective):
    weights = learn(*signal_and_noise(), KNNClassifier(**params), objective=objective)
    assert weights[0] == 1
    assert (weights[1:] > 0).all() and (weights[1:] < 0.5).all()


def test_columns_that_matter_only_together_are_found():
    X = np.random.default_rng(0).normal(size=(800, 6))
    weights = learn(X, (X[:, 0] * X[:, 1] > 0).astype(int))
    assert weights[:2].min() > 3 * weights[2:].max()


def test_a_group_has_one_weight():
    weights = learn(*signal_and_noise(), owners=np.array([1, 0, 0, 2]))
    assert len(weights) == 3 and weights.argmax() == 1


def test_rows_of_one_unit_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 8)
    codes = rng.integers(2, size=100)[groups]
    X = scale(np.column_stack([codes + rng.normal(0, 0.6, 800), rng.normal(size=100)[groups]]))
    assert learn(X, codes).argmax() == 1
    assert learn(X, codes, groups=groups).argmax() == 0
    assert learn(X, codes, groups=groups, time=rng.random(800)).argmax() == 0


def test_with_time_the_column_that_holds_for_later_rows_wins():
    rng = np.random.default_rng(0)
    time, codes = rng.random(1500), rng.integers(2, size=1500)
    lapsing = np.where(time < 0.8, codes, rng.integers(2, size=1500)) + rng.normal(0, 0.2, 1500)
    X = scale(np.column_stack([codes + rng.normal(0, 0.8, 1500), lapsing]))
    shuffled, ordered = learn(X, codes), learn(X, codes, time=time)
    assert ordered[1] / ordered[0] < 0.5 * shuffled[1] / shuffled[0]


def test_a_step_weighs_the_same_however_lately_it_came():
    """Such as a year column: rows after the step must still find those before it."""
    X, codes = signal_and_noise(3000)
    time, heights = np.linspace(0, 1, len(X)), []
    for start in (0.99, 0.97, 0.7):
        step = scale(time > start)
        signal, weight = learn(np.column_stack([X[:, 0], step]), codes, time=time)
        heights.append(np.ptp(step) * weight / signal)
    assert max(heights) < 1.5 * min(heights)


def test_the_budget_bounds_the_searches():
    class Counting(KNNClassifier):
        fits = 0

        def fit(self, X, y):
            Counting.fits += 1
            return super().fit(X, y)

    learn(*signal_and_noise(), Counting(), budget=4)
    assert Counting.fits == 4 * learned_weights.FOLDS


def test_weights_do_not_depend_on_threads():
    one, three = (learn(*signal_and_noise(), KNNClassifier(n_jobs=n), seed=3) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_twins_and_constant_columns_give_finite_weights():
    X, codes = signal_and_noise()
    X = np.column_stack([np.sign(X), np.zeros(len(X))])
    assert np.isfinite(learn(X, codes, KNNClassifier(weights="distance"))).all()


def test_too_few_rows_to_validate_keep_equal_weights():
    np.testing.assert_array_equal(learn(*signal_and_noise(6)), np.ones(4))


def test_a_sample_of_big_data_finds_the_same_columns(monkeypatch):
    monkeypatch.setattr(learned_weights, "MAX_CELLS", 30_000)
    rng = np.random.default_rng(0)
    codes = rng.integers(2_000, size=60_000)
    position = rng.random((2_000, 2))[codes] + rng.normal(0, 0.005, (60_000, 2))
    weights = learn(scale(np.column_stack([position, rng.random(60_000)])), codes, budget=6)
    assert weights[:2].min() > 10 * weights[2]
