"""The order of a file's rows changes no model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnlab.config.overrides import quote
from knnlab.features.encoding import Encoder, Number
from knnlab.neighbors.ties import fair_order
from knnlab.stages.fit import training_order


def coarse(rows=1500, seed=0):
    """Three of four rows are `yes` under plan 1, and one of five otherwise."""
    rng = np.random.default_rng(seed)
    plan, area = rng.integers(2, size=(2, rows))
    label = np.where(rng.random(rows) < np.where(plan, 0.75, 0.2), "yes", "no")
    return pd.DataFrame({"plan": plan, "area": np.array(["north", "south"])[area], "label": label})


@given(st.integers(0, 10**6), st.booleans())
def test_rows_in_any_order_get_one_fair_order(seed, is_number):
    rng = np.random.default_rng(seed)
    records = rng.choice(rng.integers(2**64, size=20, dtype=np.uint64), 60)
    labels = rng.integers(3, size=60).astype(float if is_number else int)
    shuffled = rng.permutation(60)
    first = fair_order(records, labels)
    second = shuffled[fair_order(records[shuffled], labels[shuffled])]
    assert sorted(first) == list(range(60))
    np.testing.assert_array_equal(records[first], records[second])
    np.testing.assert_array_equal(labels[first], labels[second])


@given(st.integers(0, 2**64 - 1), st.integers(1, 500), st.integers(1, 100), st.booleans())
def test_the_first_of_equal_rows_have_the_rate_of_all(record, positives, k, is_number):
    labels = (np.arange(1000) < positives).astype(float if is_number else int)
    first = fair_order(np.full(1000, record, np.uint64), labels)[:k]
    assert labels[first].sum() == pytest.approx(k * positives / 1000, abs=3 if is_number else 1)


def test_evenly_split_records_favour_neither_class():
    records = np.random.default_rng(0).integers(2**64, size=1000, dtype=np.uint64)
    labels = np.repeat([0, 1], 1000)
    assert labels[fair_order(np.tile(records, 2), labels)][::2].mean() == pytest.approx(
        0.5, abs=0.05
    )


@pytest.mark.parametrize(
    "model", ["model=knn", "model=sklearn_knn", "model=nca model.effort=0.05", "scaler=learned"]
)
def test_a_sorted_file_predicts_as_a_shuffled_one(run_trial, tmp_path, model):
    coarse(400, seed=1).to_csv(test_file := tmp_path / "test.csv", index=False)
    overrides = [*model.split(), "model.k=41", "split=file", f"split.path={quote(str(test_file))}"]
    table = coarse()
    shuffled, *others = (
        run_trial(*overrides, "split.folds=2", table=rows)
        for rows in (table, table.sort_values("label"), table.sort_values("label")[::-1])
    )
    assert shuffled.metrics["accuracy"] > 0.73
    for result in others:
        assert result.metrics["val_accuracy"] > 0.73
        assert result.predictions["share_1"].equals(shuffled.predictions["share_1"])


def test_an_estimator_of_the_users_does_not_get_rows_sorted_by_label(run_trial):
    own = "model=sklearn", "model._target_=sklearn.neighbors.KNeighborsClassifier"
    overrides = [*own, "+model.params.n_neighbors=41", "split.folds=2"]
    assert run_trial(*overrides, table=coarse().sort_values("label")).metrics["accuracy"] > 0.73


def test_rows_that_are_equally_near_without_being_equal_do_not_vote_in_file_order(run_trial):
    names = [f"town {number}" for number in range(90)]
    # Every row is as far from each row that shares its town as from each that shares its shop.
    table = pd.MultiIndex.from_product([names[:30], names[30:]], names=["a", "b"]).to_frame()
    table["label"] = np.where(np.random.default_rng(0).random(1800) < 0.2, "a", "b")
    overrides = ["model.k=9", "data.group=null", "split.folds=2"]
    assert run_trial(*overrides, table=table.sort_values("label")).metrics["accuracy"] > 0.75


def test_explained_neighbours_of_a_sorted_file_are_its_rows(workspace):
    table = coarse(300).sort_values("label", ignore_index=True)
    table.to_csv(workspace.root / "t.csv", index=False)
    workspace.set_params(main={"data": {"path": "t.csv", "target": "label"}, "model": {"k": 20}})
    workspace.build("main")
    workspace.knnlab("predict", "main", "--row", "plan=1,area=north", "--explain", "-o", "v.csv")
    voters = pd.read_csv(workspace.root / "v.csv")
    rows = table.loc[voters["training_row"]]
    assert rows["label"].tolist() == voters["label"].tolist()
    assert set(zip(rows["plan"], rows["area"], strict=True)) == {(1, "north")}
    assert 12 < (rows["label"] == "yes").sum() < 18


@pytest.mark.parametrize(
    ("values", "columns", "stays"), [(10**4, 2, True), (10**4, 1, False), (9, 9, False)]
)
def test_a_long_table_keeps_its_order_only_if_ties_are_rare(values, columns, stays):
    rows = np.arange(210_000)
    features = pd.DataFrame(np.random.default_rng(0).integers(values, size=(len(rows), columns)))
    features = features.astype(float).add_prefix("x")
    encoder = Encoder(columns=tuple(Number(name, 0.0, 0.0, 1.0, 1.0, ()) for name in features))
    order = training_order(features, rows, rows % 2, encoder)
    assert np.array_equal(rows[order], rows) == stays
