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
    ("name", "cells", "kind", "is_group"),
    [
        ("miles", SHUFFLED * 613 + 7, "number", False),
        ("miles", ROWS * 613 + 7, "identifier", False),
        ("age", 20 + ROWS % 40, "number", False),
        ("weight", ["heavy", *(ROWS[1:] / 7)], "number", False),
        ("price", [f"${row * 31:,}.50" for row in ROWS], "number", False),
        ("customer_age", 20 + ROWS % 40, "number", False),
        ("dose", np.where(ROWS % 5 < 3, "-", ROWS % 17 + 0.5), "number", False),
        ("MRN", 1_000_003 + ROWS // 4 * 977, "identifier", True),
        ("pid", ROWS // 4, "identifier", True),
        ("caseid", ROWS // 4, "identifier", True),
        ("Sample No", ROWS // 4, "identifier", True),
        ("Mouse", [f"M{row // 10}" for row in ROWS], "identifier", True),
        ("paid", ROWS % 30, "number", False),
        ("timestamp", 1_600_000_000 + SHUFFLED * 977, "number", False),
        ("n", ROWS + 1, "identifier", False),
        ("n", SHUFFLED, "identifier", False),
        ("OrderID", SHUFFLED * 613, "identifier", False),
        ("name", [f"Ann {row}" for row in ROWS], "identifier", False),
        ("note", [f"it was seen on day {row % 90} again" for row in ROWS], "identifier", False),
        ("nothing", [None] * len(ROWS), "identifier", False),
        ("patient_id", ROWS // 4, "identifier", True),
        ("subject", ROWS % 10, "identifier", True),
        ("Customer", [f"C{row % 12}" for row in ROWS], "identifier", True),
        ("who", [f"P{row // 3:03}" for row in ROWS], "identifier", True),
        ("subject", ["maths", "art", "music", "law", "latin"] * 24, "category", False),
        ("region_id", ROWS % 4, "category", False),
        ("zip", ["01234", "90210"] * 60, "category", False),
        ("town", [f"{'abcdef'[row % 6]}{'vwxyz'[row % 5]}" for row in ROWS], "category", False),
        ("member", [True, False] * 60, "category", False),
        ("seen", DAYS.strftime("%d %b %Y"), "time", False),
        ("date", DAYS.strftime("%Y%m%d"), "time", False),
    ],
)
def test_kind_of_column(profile, name, cells, kind, is_group):
    found = profile({name: cells, "x": ROWS / 3})
    assert found.columns == {name: kind, "x": "number"}
    assert found.group == (name if is_group else None)
    assert found.target == "Label"


def test_unnamed_index_is_left_out(profile):
    found = profile({"x": ROWS / 3}, index=True)
    assert found.columns == {"Unnamed: 0": "identifier", "x": "number"}


def test_patients_group_rows_before_visits(profile):
    assert profile({"visit_id": ROWS // 2, "patient_id": ROWS // 4}).group == "patient_id"


def test_events_order_rows_and_births_do_not(profile):
    births = pd.date_range("1950-01-01", periods=len(ROWS), freq="150D")[SHUFFLED]
    assert profile({"date_of_birth": DAYS, "fecha": births}).order is None
    assert profile({"dob": DAYS, "visit": DAYS[SHUFFLED]}).order == "visit"
    assert profile({"joined": DAYS[SHUFFLED], "ordered": DAYS}).order == "ordered"


def test_clocks_order_rows_and_durations_do_not(profile):
    assert profile({"created_at": 1_600_000_000_000 + SHUFFLED * 977}).order == "created_at"
    assert profile({"time": SHUFFLED * 6_001}).order == "time"
    assert profile({"time": SHUFFLED * 3, "response_time": SHUFFLED * 6_001}).order is None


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
    assert (found.group, found.order) == (None, None)
    table = read_table(path, found.columns, found.file_format)
    pd.testing.assert_frame_equal(table, data.data, check_exact=True)


def measurements(owners):
    random = np.random.default_rng(0)
    values = random.normal(size=(120, 4))[owners] + random.normal(size=(120, 4)) / 20
    return dict(zip("abcd", values.T, strict=True))


@pytest.mark.parametrize("spell", [lambda n: n * 7, lambda n: "abcdefghijklmnopqr"[n] * 2])
def test_values_whose_rows_are_near_copies_are_subjects(profile, spell):
    column = {"tag": [spell(owner) for owner in ROWS % 18]}
    found = profile(column | measurements(ROWS % 18))
    assert (found.group, found.columns["tag"]) == ("tag", "identifier")
    assert profile(column | measurements(ROWS)).group is None


def test_a_quantity_that_the_other_columns_follow_names_no_subjects(profile):
    age = 20 + ROWS % 30
    sizes = {name: age + noise / 5 for name, noise in measurements(ROWS).items()}
    assert profile({"age": age, **sizes}).group is None


@pytest.mark.parametrize(
    ("cells", "group"), [(ROWS // 4, "k"), (ROWS % 3, None), (ROWS % 30 + 0.5, None)]
)
def test_a_column_given_as_identifier_groups_rows_if_it_could_be_an_id(profile, cells, group):
    assert profile({"k": cells, "x": ROWS / 3}, {"k": "identifier"}).group == group


def test_a_row_counter_stays_one_when_rows_are_entered_twice(profile):
    found = profile({"No": ROWS % 60 + 1, "x": SHUFFLED[ROWS % 60] / 7})
    assert (found.columns["No"], found.group) == ("identifier", None)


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
