import numpy as np
import pandas as pd
import pytest

from knnlab.runner.artifacts import read_data, write_data
from knnlab.stages.featurize import featurize
from knnlab.stages.split import split
from knnlab.stages.train import train

CALENDAR = "features.calendar=[year,elapsed]", "features.cyclic=[hour,weekday]"


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    moments = pd.Timestamp("2019-06-01") + pd.to_timedelta(random.integers(0, 10**4, 300), "h")
    table = pd.DataFrame({"when": moments, "size": random.random(300), "label": moments.hour // 9})
    table.loc[[3, 77], "when"] = None
    return table.assign(kind=random.choice(["a", "b"], 300))


@pytest.mark.parametrize("first_label", [1, None])  # without it, the rows do not count from 0
def test_packed_features_are_stored_and_predict_like_plain_ones(
    make_trial, table, first_label, monkeypatch, tmp_path
):
    table.loc[0, "label"] = first_label
    trial = make_trial(*CALENDAR, "split=stratified", "split.folds=2", table=table)
    plain, config = trial.data, trial.config
    monkeypatch.setattr("knnlab.data.packed._MIN_ROWS", 0)
    write_data(featurize(trial.table, config.features, trial.project), tmp_path / "data", "key")
    packed = read_data(tmp_path / "data")

    assert len(packed.features.lookups) == 5 and not plain.features.lookups
    pd.testing.assert_frame_equal(packed.features.frame, plain.features.frame, check_exact=True)
    made, expected = (
        train(data, split(data, config.split), config, inspect=True) for data in (packed, plain)
    )
    np.testing.assert_equal(made.test.arrays, expected.test.arrays)
    np.testing.assert_equal(made.inspection.shuffled.arrays, expected.inspection.shuffled.arrays)
