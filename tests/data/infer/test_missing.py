"""What a file writes for a missing number or label is found from the file itself."""

import numpy as np
import pandas as pd
import pytest

from knnlab.data.format import FileFormat
from knnlab.data.infer.profile import profile_table
from knnlab.data.table import read_table

RANDOM = np.random.default_rng(0)
HEAT = RANDOM.normal(10, 8, 200).round(1)
GAPS = np.arange(200) % 10 == 3
SEXES = np.array(["f", "m"] * 100)


@pytest.fixture
def read(tmp_path):
    def run(columns, /, label="category", **settings):
        path = tmp_path / "table.csv"
        pd.DataFrame({"y": SEXES, **columns}).to_csv(path, index=False)
        found = profile_table(path, "y", FileFormat(**settings))
        return read_table(path, found.columns, found.file_format, target="y", label=label)

    return run


def with_gaps(values, spelling):
    return np.where(GAPS, spelling, values.astype(object))


@pytest.mark.parametrize("stand_in", [-999, -99.9, -9999.0, 9999])
def test_a_far_number_of_nines_is_missing_and_named(read, stand_in, capsys):
    table = read({"x": with_gaps(HEAT, stand_in), "y": with_gaps(HEAT, stand_in)}, "number")
    assert table["x"].isna().tolist() == table["y"].isna().tolist() == GAPS.tolist()
    message = capsys.readouterr().err
    assert f"{stand_in:g} lies far from the other numbers of 'x', 'y'" in message
    assert "data.format.missing" in message


def test_a_stand_in_is_found_however_numbers_are_written(read):
    table = read({"x": with_gaps(np.array([f"{abs(v) * 300:,.2f}" for v in HEAT]), "−999")})
    assert table["x"].isna().tolist() == GAPS.tolist()


def test_a_round_number_needs_several_columns(read):
    column = with_gaps(abs(HEAT), -200)
    assert read({"a": column})["a"].min() == -200
    assert read(dict.fromkeys("abc", column))["a"].isna().sum() == GAPS.sum()


@pytest.mark.parametrize(
    "values",
    [
        with_gaps(RANDOM.integers(0, 60_000, 200), 99_999),  # a cap
        np.where(GAPS, RANDOM.integers(0, 20, 200), 999),  # "never"
        with_gaps(RANDOM.integers(-900, 900, 200), -999),
        with_gaps(np.zeros(200), 99),
    ],
)
def test_real_nines_stay(read, values):
    assert read({"x": values})["x"].tolist() == list(values)


def test_a_stand_in_of_one_column_stays_a_value_in_another(read):
    table = read({"age": with_gaps(HEAT, 999), "pay": with_gaps(HEAT * 100, 999)})
    assert (table["age"].isna().sum(), table["pay"].isna().sum()) == (GAPS.sum(), 0)


def test_the_users_own_list_wins(read):
    assert read({"x": with_gaps(HEAT, -999)}, missing=["NA"])["x"].min() == -999


@pytest.mark.parametrize(
    ("x", "y", "settings", "unlabelled"),
    [
        (with_gaps(HEAT, "NA")[::-1], with_gaps(SEXES, "NA"), {}, 20),
        (with_gaps(HEAT, "?"), with_gaps(SEXES, "?"), {}, 20),
        (HEAT, with_gaps(np.arange(200) % 2, "NA"), {}, 20),
        (HEAT, with_gaps(np.arange(200) % 3 * 1.0, -999.0), {}, 20),
        (HEAT, with_gaps(SEXES, "NA"), {}, 0),
        (with_gaps(HEAT, "NA"), with_gaps(SEXES, "None"), {}, 0),
        (with_gaps(HEAT, "NA"), with_gaps(SEXES, "NA"), {"missing_labels": []}, 0),
        (HEAT, with_gaps(SEXES, "unsure"), {"missing_labels": ["unsure"]}, 20),
    ],
)
def test_a_label_is_missing_if_the_files_numbers_are_written_so(read, x, y, settings, unlabelled):
    assert read({"x": x, "y": y}, **settings)["y"].isna().sum() == unlabelled


def test_a_column_may_have_two_stand_ins_that_are_values_in_another(read):
    age, pay = HEAT.copy(), HEAT * 200
    age[:4] = pay[:4] = -999, -999, 999, 999
    table = read({"age": age, "pay": pay})
    assert (table["age"].isna().sum(), table["pay"].isna().sum()) == (4, 0)


@pytest.mark.parametrize("others", [{}, {"pay": with_gaps(HEAT * 200, -999)}])
def test_a_stand_in_is_found_among_amounts_with_a_unit(read, others):
    weights = np.array([f"{60 + value:.1f} kg" for value in HEAT])
    table = read({"x": with_gaps(weights, "-999"), **others})
    assert table["x"].isna().tolist() == GAPS.tolist()


def test_a_columns_own_list_wins(read):
    assert read({"x": with_gaps(HEAT, -999)}, columns={"x": {"missing": []}})["x"].min() == -999
