import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import r2_score, recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnlab import NCAClassifier, NCARegressor
from knnlab.nca import core, trimming
from knnlab.nca.columns import Columns

QUICK = {"effort": 0.2}


def mixed_table(rows, seed=0):
    """Return a simulated table of every kind of column, and a target that four of them decide."""
    rng = np.random.default_rng(seed)
    size, shop, day = rng.normal(size=rows), rng.integers(20, size=rows), rng.integers(9, size=rows)
    colour = rng.choice(np.array(["red", "blue", None]), rows)
    frame = pd.DataFrame(
        {
            "size": 1e9 + 1e6 * np.where(rng.random(rows) < 0.02, np.nan, size),
            "colour": colour,
            "shop": pd.Categorical(shop),
            "day": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(day, "D"),
            "flag": pd.array(rng.choice(np.array([True, False, None]), rows), "boolean"),
            "huge": 1e300 * rng.normal(size=rows),
            "constant": 7,
            "empty": np.nan,
            "nearly empty": np.where(np.arange(rows) == 3, 1.0, np.nan),
            "note": [f"text {seed} {row}" for row in range(rows)],
        }
    )
    return frame, size + 2 * pd.isna(colour) + 2 * (shop % 2) + (day > 4)


def as_classes(target):
    return np.array(["low", "mid", "high"])[np.digitize(target, [1.5, 3])]


@pytest.fixture(scope="module", params=[NCAClassifier, NCARegressor])
def fitted(request):
    X, y = mixed_table(600)
    queries, truth = mixed_table(200, seed=1)
    if request.param is NCAClassifier:
        y, truth = as_classes(y), as_classes(truth)
    return request.param(n_jobs=1, **QUICK).fit(X, y), X, y, queries, truth


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@parametrize_with_checks([NCAClassifier(effort=0.03), NCARegressor(effort=0.03)])
def test_scikit_learn_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("knnlab.data.folds.FOLDS", 2)  # The checks fit hundreds of times.
    check(estimator)


def test_a_mixed_table_is_learned_without_preparation(fitted):
    model, _, _, queries, truth = fitted
    assert model.score(queries, truth) > 0.85


def test_the_pipelines_fits_share_members_only_where_the_model_stays_the_same():
    X, y = mixed_table(80)
    first = core.NCACore(8, effort=0.03).fit(X, y).space_.members
    shared = core.NCACore(30, effort=0.03).fit(X, y)
    alone = NCARegressor(30, effort=0.03).fit(X, y)
    assert shared.space_.members is first and alone.space_.members is not first
    np.testing.assert_array_equal(shared.transform(X), alone.transform(X))
    for params, labels in [({"random_state": 1}, y), ({"effort": 0.02}, y), ({}, y[::-1])]:
        other = core.NCACore(8, **{"effort": 0.03} | params).fit(X, labels)
        assert other.space_.members is not first


def test_the_voters_are_the_nearest_rows_and_reproduce_the_answer(fitted):
    model, X, y, queries, _ = fitted
    rows, distances, weights = model.voters(queries)
    all_distances = cdist(model.transform(queries), model.transform(X))
    np.testing.assert_allclose(distances, np.sort(all_distances)[:, :128], atol=1e-9)
    np.testing.assert_allclose(distances, np.take_along_axis(all_distances, rows, 1), atol=1e-9)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    votes = y[:, None] == model.classes_ if hasattr(model, "classes_") else y
    expected = np.einsum("qv,qv...->q...", weights, votes[rows])
    np.testing.assert_allclose(answers(model, queries), expected, atol=1e-12)


def test_threads_and_batches_change_nothing(fitted, monkeypatch):
    model, X, y, queries, _ = fitted
    together = answers(model, queries)
    monkeypatch.setattr(core, "PLACED_ROWS", 77)
    monkeypatch.setattr(core, "VOTED_ROWS", 90)
    other = type(model)(n_jobs=3, **QUICK).fit(X, y)
    np.testing.assert_equal(other.to_arrays(), model.to_arrays())
    np.testing.assert_array_equal(answers(other, queries), together)
    np.testing.assert_array_equal(answers(model, queries[5:6]), together[5:6])


def test_plain_arrays_restore_the_model(fitted):
    model, _, _, queries, _ = fitted
    np.savez(file := io.BytesIO(), allow_pickle=False, **model.to_arrays())
    restored = type(model).from_arrays(np.load(io.BytesIO(file.getvalue())))
    np.testing.assert_array_equal(answers(restored, queries), answers(model, queries))
    np.testing.assert_array_equal(restored.predict(queries), model.predict(queries))


def test_damaged_arrays_are_refused(fitted):
    model = fitted[0]
    arrays = model.to_arrays()
    damaged = [{k: a for k, a in arrays.items() if k != name} for name in ("labels", "projection")]
    shortened = "labels folds index_order trees_leaves embeddings_hidden encoder_indicators"
    for name in shortened.split():
        damaged.append(arrays | {name: arrays[name][:-1]})
    damaged.append(arrays | {"projection": arrays["projection"][:-1]})
    damaged.append(arrays | {"trees_columns": arrays["trees_columns"] + 1000})
    damaged.append(arrays | {"trees_leaves": arrays["trees_leaves"][..., :-1]})
    for each in damaged:
        with pytest.raises(ValueError):
            type(model).from_arrays(each)


def test_levels_are_matched_by_value_whatever_the_type(fitted):
    model, _, _, queries, _ = fitted
    retyped = queries.astype({"shop": float, "colour": "category", "flag": object})
    retyped["empty"] = "unknown in training"
    retyped["day"] = retyped["day"].dt.as_unit("ns")
    np.testing.assert_array_equal(answers(model, retyped), answers(model, queries))


@pytest.mark.parametrize("change", [{"size": "large"}, {"size": np.inf}, {"day": 5}])
def test_a_bad_column_is_named(fitted, change):
    model, _, _, queries, _ = fitted
    with pytest.raises(ValueError, match=f"Column '{next(iter(change))}'"):
        model.predict(queries.assign(**change))


def test_thirty_rows_with_a_class_of_one():
    X, target = mixed_table(30)
    y = np.where(np.arange(30) == 7, "lone", as_classes(target))
    model = NCAClassifier(**QUICK).fit(X, y)
    assert "lone" in model.classes_
    np.testing.assert_allclose(model.predict_proba(mixed_table(9, seed=1)[0]).sum(axis=1), 1)
    assert model.voters(X).rows[:, 0].tolist() == list(range(30))


def test_constant_columns_or_labels_give_the_average():
    same, varied = np.ones((20, 2)), np.arange(20.0)
    assert NCARegressor(**QUICK).fit(same, varied).predict(same) == pytest.approx(9.5)
    assert NCARegressor(**QUICK).fit(varied[:, None], same[:, 0]).predict([[3]]) == pytest.approx(1)
    assert NCAClassifier(**QUICK).fit(varied[:, None], ["a"] * 20).predict([[3]]) == ["a"]


def test_five_thousand_levels_are_used_and_not_memorised():
    rng = np.random.default_rng(0)
    useful, useless = rng.integers(5000, size=(2, 16_000))
    X, y = pd.DataFrame({"useful": useful, "useless": useless}).astype(str), useful % 2
    model = NCAClassifier(effort=0.02).fit(X[:15_000], y[:15_000])
    assert model.score(X[15_000:], y[15_000:]) > 0.95  # One level in twenty is unseen.


def test_labels_of_pure_noise_give_no_confidence():
    X = mixed_table(800)[0]
    y = np.random.default_rng(5).integers(2, size=800)
    shares = NCAClassifier(**QUICK).fit(X[:600], y[:600]).predict_proba(X[600:])
    assert np.abs(shares - 0.5).mean() < 0.07


def test_subjects_do_not_give_confidence_about_new_subjects():
    rng = np.random.default_rng(0)
    subject = np.arange(1200) // 10
    X = rng.normal(size=(120, 6))[subject] + 0.05 * rng.normal(size=(1200, 6))
    y = rng.integers(2, size=120)[subject]

    def brier(**options):
        model = NCAClassifier(**QUICK).fit(X[:600], y[:600], **options)
        return np.mean((model.predict_proba(X[600:])[:, 1] - y[600:]) ** 2)

    assert brier(groups=subject[:600]) < 0.3 < brier()


def test_a_drifting_series_is_calibrated_on_its_latest_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 2)), rng.integers(2, size=900)
    y[:480] = X[:480, 0] > 0  # The rule has stopped working by the last fifth of the training rows.
    days = pd.date_range("2020-01-01", periods=600)

    def brier(**options):
        model = NCAClassifier(**QUICK).fit(X[:600], y[:600], **options)
        return np.mean((model.predict_proba(X[600:])[:, 1] - y[600:]) ** 2)

    assert brier(time=days) < brier() - 0.01


def test_a_table_of_few_distinct_records_is_learned():
    X = pd.DataFrame({"only": list("abcdefg") * 40})
    y = X["only"].isin(list("adg"))
    assert NCAClassifier(**QUICK).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [NCAClassifier, NCARegressor])
def test_an_interaction_of_two_categories_is_learned(kind):
    rng = np.random.default_rng(0)
    store, product = rng.integers(8, size=(2, 1500))
    X = pd.DataFrame({"store": store, "product": product}).astype(str)
    y = rng.choice([-1, 1], (8, 8))[store, product] + rng.normal(0, 0.3, 1500)
    y = y > 0 if kind is NCAClassifier else y
    assert kind(**QUICK).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.89


def test_copied_rows_give_no_confidence_about_new_ones():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 4)), rng.integers(2, size=400)
    copied = np.tile(np.arange(200), 4)
    shares = NCAClassifier(**QUICK).fit(X[copied], y[copied]).predict_proba(X[200:])
    assert np.abs(shares - 0.5).mean() < 0.1


@pytest.mark.parametrize("kind", [NCAClassifier, NCARegressor])
def test_rows_sorted_by_label_give_the_rates_of_a_coarse_column(kind):
    X = pd.DataFrame({"plan": np.repeat(["a", "b", "a", "b"], [800, 250, 200, 750])})
    y = np.repeat([0, 1], [1050, 950])
    for rows in (slice(None), slice(None, None, -1)):
        model = kind(**QUICK).fit(X[rows], y[rows])
        found = answers(model, pd.DataFrame({"plan": ["a", "b"]})).reshape(2, -1)[:, -1]
        assert found == pytest.approx([0.2, 0.75], abs=0.02)
        assert set(X["plan"].to_numpy()[rows][model.voters(X[:1]).rows[0]]) == {"a"}


def temporal_columns():
    """Yield a column of each type, with a missing value, and the seconds that it stands for."""
    seconds = pd.Series([0, 31, np.nan, 365]) * 86400
    dates, durations = pd.to_datetime(seconds, unit="s"), pd.to_timedelta(seconds, unit="s")
    periods, zoned = dates.dt.to_period("M"), dates.dt.tz_localize("UTC").dt.tz_convert("Etc/GMT-9")
    for column in (dates, zoned, dates.dt.date, periods, durations):
        yield column, seconds
        yield column.astype(object), seconds
        yield pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column))), seconds
    yield dates.dt.date.astype("date64[pyarrow]"), seconds
    clock = pd.to_datetime(seconds / 86400, unit="s").dt.time
    for dtype in (object, "time32[s][pyarrow]", "time64[us][pyarrow]"):
        yield clock.astype(dtype), seconds / 86400


@pytest.mark.parametrize(("column", "seconds"), [*temporal_columns()])
def test_dates_times_and_durations_are_read_as_seconds(column, seconds):
    frame = column.to_frame("when")
    columns = Columns.fit(frame)
    np.testing.assert_array_equal(columns.read(frame)[0], seconds)
    assert np.isnan(columns.read(frame[2:3])) and np.isnan(columns.read(pd.DataFrame([None])))


def test_dates_from_parquet_predict_days_that_training_lacks():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300).date})
    late = np.arange(300) >= 150
    model = NCAClassifier(**QUICK).fit(days[::2], late[::2], time=days["day"][::2])
    assert model.score(days[1::2].astype("date32[pyarrow]"), late[1::2]) > 0.9


def test_a_skewed_target_is_predicted_in_its_own_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    y = np.exp(2 * X[:, 0] + 0.1 * rng.normal(size=1000))
    predicted = NCARegressor(**QUICK).fit(X[:800], y[:800]).predict(X[800:])
    assert r2_score(np.log(y[800:]), np.log(predicted)) > 0.9


def test_balanced_votes_find_the_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.05
    X = rng.normal(size=(2000, 2)) + y[:, None]
    plain = NCAClassifier(**QUICK).fit(X[:1000], y[:1000])
    balanced = NCAClassifier(class_weight="balanced", **QUICK).fit(X[:1000], y[:1000])
    recalls = [recall_score(y[1000:], model.predict(X[1000:])) for model in (plain, balanced)]
    assert recalls[0] + 0.3 < recalls[1]
    rows, _, weights = balanced.voters(X[1000:])
    np.testing.assert_allclose((weights * y[rows]).sum(1), balanced.predict_proba(X[1000:])[:, 1])


def test_rows_beyond_the_sample_vote_and_progress_rises_to_one(monkeypatch):
    monkeypatch.setattr(core, "MAX_LEARNING_ROWS", 200)
    (X, y), shares = mixed_table(500), []
    options = {"groups": np.arange(500) // 2, "time": X["day"], "on_progress": shares.append}
    model = NCARegressor(**QUICK).fit(X, y, **options)
    assert model.voters(X).rows[:, 0].tolist() == list(range(500))
    assert shares == sorted(shares) and len(shares) > 5 and shares[0] > 0 and shares[-1] == 1


def test_a_long_table_with_clear_classes_gets_fewer_voters_and_keeps_them_when_saved(monkeypatch):
    monkeypatch.setattr(core, "MAX_LEARNING_ROWS", 1000)
    monkeypatch.setattr(trimming, "QUERIES", 500)
    X = np.random.default_rng(0).normal(size=(4500, 3))
    y = X[:, 0] * X[:, 1] > 0
    model = NCAClassifier(effort=0.2).fit(X[:4000], y[:4000])
    assert model.voters(X[4000:]).rows.shape[1] < 128 and model.score(X[4000:], y[4000:]) > 0.95
    restored = NCAClassifier.from_arrays(model.to_arrays())
    np.testing.assert_equal(restored.voters(X[4000:]), model.voters(X[4000:]))
    # Here only 400 held-out rows lie beyond the learning sample, which is too few to judge by.
    assert model.fit(X[:3000], y[:3000]).voters(X[4000:]).rows.shape[1] == 128


def test_copied_rows_do_not_make_few_voters_seem_enough(monkeypatch):
    monkeypatch.setattr(core, "MAX_LEARNING_ROWS", 1000)
    monkeypatch.setattr(trimming, "QUERIES", 500)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = X[:, 0] + 2 * rng.normal(size=1000)
    model = NCARegressor(effort=0.1).fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert model.voters(X[:1]).rows.size == 128
