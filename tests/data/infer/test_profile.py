import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from knnlab.data.format import FileFormat
from knnlab.data.infer.profile import profile_table
from knnlab.data.table import read_table
from knnlab.errors import UserError

ROWS = np.arange(120)
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
DAYS = pd.date_range("2021-01-01", periods=len(ROWS))


@pytest.fixture
def profile(tmp_path):
    def run(columns, given=None, **csv_options):
        frame = pd.DataFrame({**columns, "Label": ROWS % 2})
        frame.to_csv(tmp_path / "table.csv", **{"index": False, **csv_options})
        return profile_table(tmp_path / "table.csv", "label", FileFormat(), given)

    return run


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("miles", SHUFFLED * 613 + 7, "number"),
        ("miles", ROWS * 613 + 7, "identifier"),
        ("age", 20 + ROWS % 40, "number"),
        ("weight", ["heavy", *(ROWS[1:] / 7)], "number"),
        ("price", [f"${row * 31:,}.50" for row in ROWS], "number"),
        ("customer_age", 20 + ROWS % 40, "number"),
        ("dose", np.where(ROWS % 5 < 3, "-", ROWS % 17 + 0.5), "number"),
        ("MRN", 1_000_003 + ROWS // 4 * 977, "identifier"),
        ("pid", ROWS // 4, "identifier"),
        ("caseid", ROWS // 4, "identifier"),
        ("Sample No", ROWS // 4, "identifier"),
        ("Mouse", [f"M{row // 10}" for row in ROWS], "identifier"),
        ("paid", ROWS % 30, "number"),
        ("timestamp", 1_600_000_000 + SHUFFLED * 977, "number"),
        ("n", ROWS + 1, "identifier"),
        ("n", SHUFFLED, "identifier"),
        ("OrderID", SHUFFLED * 613, "identifier"),
        ("name", [f"Ann {row}" for row in ROWS], "identifier"),
        ("note", [f"it was seen on day {row % 90} again" for row in ROWS], "identifier"),
        ("nothing", [None] * len(ROWS), "identifier"),
        ("patient_id", ROWS // 4, "identifier"),
        ("subject", ROWS % 10, "identifier"),
        ("Customer", [f"C{row % 12}" for row in ROWS], "identifier"),
        ("who", [f"P{row // 3:03}" for row in ROWS], "identifier"),
        ("subject", ["maths", "art", "music", "law", "latin"] * 24, "category"),
        ("region_id", ROWS % 4, "category"),
        ("zip", ["01234", "90210"] * 60, "category"),
        ("town", [f"{'abcdef'[row % 6]}{'vwxyz'[row % 5]}" for row in ROWS], "category"),
        ("member", [True, False] * 60, "category"),
        ("seen", DAYS.strftime("%d %b %Y"), "time"),
        ("date", DAYS.strftime("%Y%m%d"), "time"),
    ],
)
def test_kind_of_column(profile, name, cells, kind):
    found = profile({name: cells, "x": ROWS / 3})
    assert found.columns == {name: kind, "x": "number"}
    assert found.target == "Label"


def test_unnamed_index_is_left_out(profile):
    found = profile({"x": ROWS / 3}, index=True)
    assert found.columns == {"Unnamed: 0": "identifier", "x": "number"}


def test_settled_format_reads_a_later_single_row(profile, tmp_path):
    found = profile({"x": ROWS / 4, "day": DAYS}, sep=";", decimal=",", date_format="%d.%m.%Y")
    (tmp_path / "one.csv").write_text("x;day\n1,234;03.04.2021\n")
    row = read_table(tmp_path / "one.csv", found.columns, found.file_format)
    assert row.iloc[0].tolist() == [1.234, pd.Timestamp("2021-04-03")]
    assert profile({"x": ROWS / 4, "day": DAYS}).file_format == FileFormat()


def test_ambiguous_dates_are_refused(profile):
    with pytest.raises(UserError, match=r"line 2.*data.format.date_format"):
        profile({"day": ["03/04/2020"] * len(ROWS)})


def test_label_alone_is_refused(profile):
    with pytest.raises(UserError, match="no column besides the label"):
        profile({})


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
def test_scikit_learns_tables_are_all_numbers(load, tmp_path):
    data, path = load(as_frame=True), tmp_path / "table.csv"
    data.frame.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    found = profile_table(path, "target", FileFormat())
    table = read_table(path, found.columns, found.file_format)
    pd.testing.assert_frame_equal(table, data.data, check_exact=True)


def test_a_row_counter_stays_one_when_rows_are_entered_twice(profile):
    found = profile({"No": ROWS % 60 + 1, "x": SHUFFLED[ROWS % 60] / 7})
    assert found.columns["No"] == "identifier"


def test_merged_cells_give_each_of_their_rows_the_value(tmp_path):
    book = openpyxl.Workbook()
    for row in [["who", "x"], ["P1", 1], [None, 2], [None, 3], ["P2", 4]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", {"who": "identifier", "x": "number"}, FileFormat())
    assert table["who"].fillna("").tolist() == ["P1", "P1", "", "P2"]


def test_short_dates_that_may_begin_with_the_year_are_refused(profile):
    with pytest.raises(UserError, match=r"year first or last.*data.format.date_format"):
        profile({"day": DAYS.strftime("%y/%m/%d")})
    assert profile({"day": DAYS.strftime("%d/%m/%y")}).file_format.date_format == "%d/%m/%Y"
