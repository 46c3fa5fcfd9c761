"""New projects on simulated tables: dependent rows are found, and independent ones left alone."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from knnlab.splitting.audit import audit
from knnlab.splitting.near_copies import copy_sets, measurements

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))
import audit_tables
from audit import honest_metrics, new_project, structure


@pytest.mark.parametrize("simulate", audit_tables.UNPREDICTABLE)
def test_unpredictable_labels_score_at_chance(simulate, tmp_path):
    config = new_project(simulate(np.random.default_rng(1)), tmp_path)
    metrics = honest_metrics(tmp_path, config)
    assert metrics[f"{config.objective}_low"] < 0.5
    assert metrics[f"val_{config.objective}"] < 0.68


@pytest.mark.parametrize("simulate", audit_tables.INDEPENDENT)
def test_independent_rows_stay_stratified(simulate, tmp_path):
    assert structure(new_project(simulate(np.random.default_rng(0)), tmp_path)) == "stratified"


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
def test_scikit_learns_tables_raise_no_alarm(load):
    features, classes = load(return_X_y=True, as_frame=True)
    assert audit(features, list(features), classes.astype("category")) == []


def test_a_designed_grid_in_order_raises_no_alarm():
    grid = pd.DataFrame(np.indices((4, 4, 4, 3, 3, 3)).reshape(6, -1).T * 1.0).add_prefix("c")
    classes = (grid["c0"] + grid["c1"] * grid["c2"]).to_numpy(int) % 3
    assert audit(grid, list(grid), pd.Series(classes, dtype="category")) == []


def coins(random, who):
    return pd.Series(random.integers(2, size=who.max() + 1)[who], dtype="category")


def test_subjects_are_found_in_a_table_much_larger_than_the_sample():
    random = np.random.default_rng(0)
    who = random.permutation(np.arange(60_000) // 3)
    features = random.normal(size=(20_000, 6))[who] + random.normal(0, 0.05, (60_000, 6))
    frame = pd.DataFrame(features).add_prefix("v")
    found = audit(frame.assign(id=who.astype(str)), list(frame), coins(random, who))
    assert [(finding.kind, finding.column) for finding in found] == [("group", "id")]


def test_a_subjects_code_is_found_among_hundreds_of_measurements():
    random = np.random.default_rng(0)
    who = random.permutation(np.arange(200) // 5)
    frame = pd.DataFrame(random.normal(size=(40, 400))[who] + random.normal(size=(200, 400)))
    frame = frame.add_prefix("v").assign(v201=who * 3.0)
    found = audit(frame, list(frame), coins(random, who))
    assert [finding.column for finding in found] == ["v201"]


@pytest.mark.parametrize("rows", [300, 4_000])  # either side of the switch to the compiled search
def test_every_altered_copy_joins_its_record(rows):
    random = np.random.default_rng(0)
    records = random.normal(size=(rows, 7))
    copies = records.round(2)
    copies[np.arange(rows), random.integers(7, size=rows)] = random.normal(size=rows)
    sets = copy_sets(measurements(pd.DataFrame(np.vstack([records, copies]))), 0.01)
    assert np.array_equal(sets[:rows], sets[rows:]) and len(set(sets)) == rows
