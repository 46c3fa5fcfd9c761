import numpy as np
import pandas as pd
import pytest

from knnlab.errors import UserError
from knnlab.model.card import load_card
from knnlab.model.files import load_model
from knnlab.stages.train import predict


@pytest.fixture(scope="module")
def table():
    """Simulated, with each kind of column, gaps in all, and a rare class."""
    rng, rows = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=rows).round(1),
            "kind": rng.choice(["b", "a", "c d", "7"], rows),
            "seen": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(9000, size=rows), "h"),
        }
    )
    labels = rng.choice([2, 5, 9, 1], rows, p=[0.4, 0.3, 0.29, 0.01]).astype(float)
    labels[7] = np.nan
    return frame.mask(rng.random(frame.shape) < 0.05).assign(label=labels)


def saved(make_trial, table, folder, *overrides):
    make_trial("model=knn", *overrides, table=table).save_final_model(folder)
    return folder


@pytest.mark.parametrize(
    "overrides",
    [
        "scaler=standard model.class_weight=balanced data.min_class_rows=20",
        "scaler=quantile model.metric=cosine model.reduce=edit features.cyclic=[hour,weekday]",
        "task=regression objective=rmse model.weights=distance",
    ],
)
def test_it_answers_as_a_stored_index_does(make_trial, table, tmp_path, monkeypatch, overrides):
    stored = saved(make_trial, table, tmp_path / "stored", *overrides.split())
    monkeypatch.setattr("knnlab.model.unindexed.MIN_ROWS", 0)
    rebuilt = saved(make_trial, table, tmp_path / "rebuilt", *overrides.split())
    assert [(folder / "arrays").exists() for folder in (stored, rebuilt)] == [True, False]
    data = make_trial("model=knn", *overrides.split(), table=table).data
    rows = np.arange(len(data.labels))
    models = load_model(stored), load_model(rebuilt)
    np.testing.assert_equal(*(vars(predict(model, data, rows)) for model in models))
    np.testing.assert_equal(*(m.backend.neighbors(m.encode(data.features), 9) for m in models))


def test_packed_features_of_a_numbered_time_are_made_again(make_trial, tmp_path, monkeypatch):
    monkeypatch.setattr("knnlab.data.packed._MIN_ROWS", 0)
    make_trial("experiment=checkins").save_final_model(tmp_path / "stored")
    monkeypatch.setattr("knnlab.model.unindexed.MIN_ROWS", 0)
    make_trial("experiment=checkins").save_final_model(tmp_path / "rebuilt")
    assert load_card(tmp_path / "rebuilt").unindexed
    np.testing.assert_equal(
        *(load_model(tmp_path / name).backend.knn.to_arrays() for name in ("stored", "rebuilt"))
    )


@pytest.mark.parametrize("override", ["model=forest", "model=sklearn_knn", "model=nca"])
def test_other_models_are_stored_whole(make_trial, tmp_path, monkeypatch, override):
    monkeypatch.setattr("knnlab.model.unindexed.MIN_ROWS", 0)
    make_trial("experiment=iris", override).save_final_model(tmp_path)
    assert not load_card(tmp_path).unindexed


def test_damaged_files_are_refused(make_trial, table, tmp_path, monkeypatch):
    monkeypatch.setattr("knnlab.model.unindexed.MIN_ROWS", 0)
    folder = saved(make_trial, table, tmp_path / "model")
    damages = [lambda file: file.write_bytes(file.read_bytes()[:-3]), lambda file: file.unlink()]
    of_arrays = [
        lambda file: np.save(file, np.load(file)[1:]),
        lambda file: np.save(file, np.load(file) + 1),
        lambda file: np.save(file, np.load(file) - 1),
        lambda file: np.save(file, np.load(file) / 1),
    ]
    of_examples = [
        lambda file: pd.read_parquet(file).drop(columns="kind").to_parquet(file),
        lambda file: pd.concat([pd.read_parquet(file)] * 2).to_parquet(file, index=False),
    ]
    for name in ("examples.parquet", "targets.npy", "fitted_rows.npy"):
        whole = (folder / name).read_bytes()
        for damage in damages + (of_arrays if name.endswith(".npy") else of_examples):
            damage(folder / name)
            with pytest.raises(UserError, match="no whole knnlab model"):
                load_model(folder)
            (folder / name).write_bytes(whole)
