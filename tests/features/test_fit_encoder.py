import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, RobustScaler, StandardScaler

from knnlab.errors import UserError
from knnlab.features.encoding import Category, Encoder
from knnlab.features.fit_encoder import fit_encoder
from knnlab.features.scalers import SCALERS, Weighted
from knnlab.settings import FeaturesConfig


def encode(frame, fitted, scaler="none", **policy):
    scaler = SCALERS[scaler](name=scaler) if isinstance(scaler, str) else scaler
    encoder = fit_encoder(frame, np.arange(fitted), FeaturesConfig(name="plain", **policy), scaler)
    return encoder.transform(frame, np.arange(len(frame)))


@pytest.mark.parametrize(
    ("name", "peer"),
    [("minmax", MinMaxScaler), ("standard", StandardScaler), ("robust", RobustScaler)],
)
def test_scalers_equal_scikit_learns_fitted_on_the_training_rows(name, peer):
    values = np.random.default_rng(0).lognormal(size=(40_000, 3))
    values[:, 2] = 0.1
    frame = pd.DataFrame(values, columns=list("abc"))
    expected = peer().fit(values[:30_000]).transform(values)
    assert np.allclose(encode(frame, 30_000, name), expected)


@pytest.mark.parametrize("rows", [60, 3000])
def test_quantile_equals_scikit_learns_on_ties_and_past_the_training_range(rows):
    values = np.random.default_rng(0).lognormal(size=(rows + 500, 2))
    values[:, 1], values[-1] = values[:, 1].round(), [-5, 1e9]
    peer = QuantileTransformer(n_quantiles=min(rows, 1000)).fit(values[:rows])
    ours = encode(pd.DataFrame(values, columns=list("ab")), rows, "quantile")
    assert np.allclose(ours, peer.transform(values))


@pytest.mark.parametrize("scaler", ["minmax", "standard", "robust", "quantile"])
def test_a_column_that_is_constant_in_training_adds_no_distance(scaler):
    frame = pd.DataFrame({"year": [2020.0, 2020.0, 2025.0]})
    assert encode(frame, 2, scaler).tolist() == [[0], [0], [0]]


def test_robust_scaling_does_not_leave_a_mostly_constant_column_in_its_units():
    frame = pd.DataFrame({"a": [0.0] * 9 + [1e6]})
    assert encode(frame, 10, "robust").max() == pytest.approx(10 / 3)


@pytest.mark.parametrize(("policy", "fill"), [("median", 2), ("mean", 4)])
def test_gaps_are_filled_from_training_rows(policy, fill):
    frame = pd.DataFrame({"a": [1, 2, 9, np.nan, 1000, np.nan]})
    assert encode(frame, 4, missing_numbers=policy)[[3, 5], 0].tolist() == [fill, fill]
    assert frame["a"].isna().sum() == 2


def test_gaps_can_be_refused():
    frame = pd.DataFrame({"a": [1, np.nan], "b": pd.Categorical([None, "x"])})
    with pytest.raises(UserError, match="'a' has a missing value in data row 2"):
        encode(frame, 1, missing_numbers="refuse")
    with pytest.raises(UserError, match="'b' has a missing value in data row 1"):
        encode(frame, 2, missing_categories="refuse")


def test_levels_come_from_training_rows_and_an_unseen_one_is_near_none():
    frame = pd.DataFrame({"c": pd.Categorical(["y", "x", "y", None, "new", None])})
    own = encode(frame, 4) > 0
    assert own.astype(int).tolist() == [
        [0, 1, 0],
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
        [0, 0, 0],
        [0, 0, 1],
    ]
    commonest = encode(frame, 4, missing_categories="most_frequent")
    assert commonest[5].tolist() == commonest[0].tolist()


@pytest.mark.parametrize("scaler", ["none", "minmax", "standard", "robust", "quantile"])
@pytest.mark.parametrize("levels", [2, 5, 30])
def test_a_category_spreads_rows_no_more_than_a_number(scaler, levels):
    random = np.random.default_rng(0)
    category = pd.Categorical(random.integers(0, levels, 900).astype(str))
    matrix = encode(pd.DataFrame({"a": random.normal(0, 50, 900), "c": category}), 900, scaler)
    assert 0 < matrix[:, 1:].var(axis=0).sum() <= matrix[:, 0].var()


def test_a_sine_and_its_cosine_share_a_weight():
    frame = pd.DataFrame({"x": [1.0], "t_sin": [1.0], "t_cos": [2.0]})
    weighted = Weighted(name="weighted", weights={"x": 3, "t": 5})
    assert encode(frame, 1, weighted).tolist() == [[3, 5, 10]]
    with pytest.raises(UserError, match="has none for t"):
        encode(frame, 1, Weighted(name="weighted", weights={"x": 3}))


def test_a_whole_number_finds_its_level_with_or_without_a_decimal_point():
    store = Category(name="store", levels=("007", "1", "2.0", None), fill=None, refuse_gaps=False)
    assert store.places(["1.0", "2", "1", "7", "1.5"]).tolist() == [1, 2, 1, -1, -1]


def test_a_scaler_written_for_one_column_is_given_one_at_a_time():
    class MaxAbs(SCALERS["standard"]):
        def centre_and_spread(self, values):
            return 0.0, np.abs(values).max()

    frame = pd.DataFrame({"a": [1.0, -4], "same": 3.0, "b": [10.0, 5]})
    assert encode(frame, 2, MaxAbs(name="maxabs")).tolist() == [[0.25, 0, 1], [-1, 0, 0.5]]


@pytest.mark.parametrize("damage", [{"centre": float("nan")}, {"center": 1}, {"spread": "wide"}])
def test_a_stored_encoder_is_validated(damage):
    Encoder.model_validate({"columns": [column := {"name": "x", "fill": 0}]})
    with pytest.raises(ValueError, match=next(iter(damage))):
        Encoder.model_validate({"columns": [column | damage]})
