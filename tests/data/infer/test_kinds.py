"""A column's kind and notation follow from its cells, under a name that says nothing."""

import numpy as np
import pandas as pd
import pytest

from knnlab.data.format import FileFormat
from knnlab.data.infer import profile
from knnlab.data.infer.notation import numbers_rows
from knnlab.data.read import delimited
from knnlab.data.table import parse_frame, read_table
from knnlab.errors import UserError

RANDOM = np.random.default_rng(0)
ROWS = np.arange(200)
SHUFFLED = RANDOM.permutation(ROWS)
AMOUNTS = RANDOM.integers(40, 1000, len(ROWS))
RISING = np.cumsum(RANDOM.integers(1, 4, len(ROWS))) + 5_000
NAME = "größe"


def spelt(pattern, values=AMOUNTS):
    return [pattern.format(value) for value in values]


@pytest.fixture
def read(tmp_path):
    def run(cells, given=None, sep=",", **settings):
        path = tmp_path / "table.csv"
        pd.DataFrame(cells).assign(y="a").to_csv(path, index=False, sep=sep)
        found = profile.profile_table(path, "y", FileFormat(**settings), given)
        return found, read_table(path, found.columns, found.file_format)

    return run


KINDS = {
    "ten digits": (RANDOM.integers(10**9, 10**10, 200), "number"),
    "distinct and dense": (SHUFFLED + 18_000, "number"),
    "sorted measurement": (np.sort(RANDOM.lognormal(15, 1, 200).astype(int)), "number"),
    "sorted, with ties": (np.sort(AMOUNTS), "number"),
    "rising with holes": (RISING, "identifier"),
    "falling": (RISING[::-1], "identifier"),
    "rising in each class": (np.r_[RISING[::2], RISING[1::2]], "identifier"),
    "rising, some again": (np.r_[RISING[:185], RISING[:15]] * 977, "identifier"),
    "shuffled counter": (SHUFFLED + 1_001, "identifier"),
    "mixed codes": ([f"ZQ.{n}" if n % 4 else n * 977 for n in SHUFFLED], "identifier"),
    "a few codes": ([n * 977 if n % 9 else f"B/7 {n}" for n in SHUFFLED], "identifier"),
    "open level": (["0", "1", "2", "3 oder mehr"] * 50, "category"),
    "open level with a unit": (["1 kg", "2 kg", "5 kg", "over 5 kg"] * 50, "category"),
    "mixed units": ([f"{n % 30} {'m' if n % 2 else 'ms'}" for n in SHUFFLED], "category"),
    "numbered names": (spelt("Raum {}", SHUFFLED % 30 + 1), "category"),
    "few numbered names": (spelt("Typ {}", SHUFFLED % 4 * 10), "category"),
    "compact dates": (pd.date_range("2021", periods=200).strftime("%Y%m%d"), "time"),
    "a word after the numbers": (["2"] * 80 + ["4"] * 80 + ["many"] * 40, "category"),
    "numbers and joined numbers": (
        [f"{n % 150}-1" if n % 5 == 0 else n % 60 for n in ROWS],
        "category",
    ),
    "one joined number among few": ([*(ROWS[1:] % 9 * 71), "651-1"], "category"),
    "cards": ([f"{n % 9 + 2}{'HSD'[n % 4 % 3]}" for n in SHUFFLED], "category"),
    "bands of time": (["1 day", "2 weeks", "3 months", "over 1 year"] * 50, "category"),
    "seasons": ([f"{1996 + n % 20}-{(97 + n % 20) % 100:02}" for n in ROWS], "category"),
    "amounts like serial dates": (AMOUNTS + 45_000, "number"),
}


@pytest.mark.parametrize(("cells", "kind"), KINDS.values(), ids=KINDS)
def test_kind(read, cells, kind):
    found, _ = read({NAME: cells, "other": AMOUNTS})
    assert found.columns == {NAME: kind, "other": "number"}


def test_a_name_that_suggests_a_code_yields_to_cells_that_are_none(read):
    found, _ = read({"lines_of_code": AMOUNTS % 300, "zip code": AMOUNTS % 30 + 10_000})
    assert found.columns == {"lines_of_code": "number", "zip code": "category"}


def test_sorted_ids_and_sorted_measurements_are_told_apart():
    random = np.random.default_rng(1)
    for rows in random.integers(300, 3_000, 40):
        assert numbers_rows(np.cumsum(random.geometric(random.uniform(0.001, 0.9), rows)) + 77)
        assert not numbers_rows(np.unique(random.normal(1e9, 1e7, rows).round()))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [(ROWS * 0.37, "number"), (AMOUNTS, "number"), (SHUFFLED * 7, "identifier"),
     (ROWS % 100, "identifier"), (ROWS % 12, "identifier")],
)  # fmt: skip
def test_a_column_without_a_heading_is_an_index_only_if_it_looks_like_one(read, cells, kind):
    assert read({"": cells, "x": SHUFFLED / 7})[0].columns["Unnamed: 0"] == kind


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        *((spelt(p), AMOUNTS) for p in ("{} kg", "{}公斤", "{} °C", "{} kg/m2", "USD {}", "R${}")),
        (spelt("{},5 km"), AMOUNTS + 0.5),
        (spelt("CHF{}.25"), AMOUNTS + 0.25),
        (["1 day", *spelt("{} days")[1:]], [1, *AMOUNTS[1:]]),
        ([f"{n // 360}:{n // 6 % 60:02}:{n % 6}0" for n in AMOUNTS], AMOUNTS * 10),
        ([f"{n // 20}:{n % 20 * 3:02}.5" for n in AMOUNTS], AMOUNTS * 3 + 0.5),
        (pd.to_timedelta(AMOUNTS * 999, "s"), AMOUNTS * 999),
        ([f"{n // 60}h {n % 60}m".replace(" 0m", "") for n in AMOUNTS], AMOUNTS * 60),
        ([f"{n // 60} hrs {n % 60} mins".removeprefix("0 hrs ") for n in AMOUNTS], AMOUNTS * 60),
        ([f"PT{n // 60}M{n % 60}S" for n in AMOUNTS], AMOUNTS),
        ([f"{n // 12} years {n % 12:02} months" for n in AMOUNTS], AMOUNTS * 2_629_800),
        (["1 day", "2 weeks"] * 100, [86_400, 14 * 86_400] * 100),
        (spelt("{} min"), AMOUNTS),
        ([f"{n % 24:02}.00.00" for n in AMOUNTS], AMOUNTS % 24),
        ([f"{n % 24}.{n % 4 * 15:02}.00" for n in AMOUNTS], AMOUNTS % 24 + AMOUNTS % 4 / 4),
        ([f"{n % 24:02}:30" for n in AMOUNTS], AMOUNTS % 24 + 0.5),
        (pd.to_datetime(AMOUNTS, unit="h").strftime("%I:%M %p"), AMOUNTS % 24),
    ],
)
def test_numbers_with_a_unit(read, cells, values):
    assert read({NAME: cells})[1][NAME].tolist() == list(values)


def test_new_rows_are_held_to_the_unit_of_training(read):
    found, _ = read({NAME: spelt("{} kg")})

    def parse(cell, file_format=found.file_format):
        return parse_frame(pd.DataFrame({NAME: [cell]}), found.columns, file_format)[NAME][0]

    assert parse("72kg") == parse(72) == 72
    with pytest.raises(UserError, match=r"\(kg\): '160 lb' is not"):
        parse("160 lb")
    with pytest.raises(UserError, match="'72 kg' is not"):
        parse("72 kg", FileFormat())


def test_a_request_may_give_a_duration_in_seconds(read):
    found, _ = read({NAME: spelt("1:{:02}:00", AMOUNTS % 60)})
    rows = pd.DataFrame({NAME: ["1:00:00", 3600, None]})
    assert parse_frame(rows, found.columns, found.file_format)[NAME].sum() == 7200


def test_one_message_names_a_stray_cell_of_each_column(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    columns = {
        "a": ["3+", *ROWS[1:] % 3],
        "b": [*spelt("{} kg")[1:], "9 lb"],
        "c": [*spelt("{}%")[1:], "14"],
        "d": [*AMOUNTS[1:], "12%"],
    }
    with pytest.raises(UserError, match=r"line 2.*'3\+'.*\n.*'9 lb'.*\n.*'14'.*\n.*201.*'12%'"):
        read(columns)


def test_a_point_that_appears_only_from_a_thousand_is_ambiguous(read):
    cells = {NAME: ["950", "1.235", "12.502"] * 5}
    with pytest.raises(UserError, match=r"line 3.*'1.235'.*data.format.decimal"):
        read(cells, sep="\t")
    assert read(cells, sep="\t", decimal=",")[1][NAME][1] == 1235
    assert read({**cells, "x": 0.5}, sep="\t")[1][NAME][1] == 1.235


@pytest.mark.parametrize(
    ("first", "last"), [(1950, 1989), (1935, 2010), (1940, 1960), (2020, 2045)]
)
def test_two_digit_years_lie_together(read, first, last):
    days = pd.date_range(f"{first}-03-13", f"{last}-03-13", periods=200).normalize()[SHUFFLED]
    found, table = read({NAME: days.strftime("%d/%m/%y")})
    assert table[NAME].tolist() == days.tolist()
    in_full = pd.DataFrame({NAME: ["2090-01-01"]})
    assert parse_frame(in_full, found.columns, found.file_format)[NAME][0].year == 2090


def test_two_digit_years_that_fill_a_century_need_its_first_year(read):
    cells = {NAME: spelt("13/03/{:02}", SHUFFLED % 100)}
    with pytest.raises(UserError, match=r"'13/03/68' could be in either.*first_year"):
        read(cells)
    years = read(cells, columns={NAME: {"first_year": 1925}})[1][NAME].dt.year
    assert (years.min(), years.max()) == (1925, 2024)


@pytest.mark.parametrize(("name", "given"), [("visit_date", None), (NAME, {NAME: "time"})])
def test_serial_numbers_are_dates_given_a_hint(read, name, given):
    _, table = read({name: 45_322.5 + ROWS}, given)
    assert table[name].tolist() == pd.date_range("2024-01-31 12:00", periods=200).tolist()


def test_columns_are_judged_by_what_follows_the_sample_too(read, monkeypatch):
    monkeypatch.setattr(profile, "SAMPLE_ROWS", 3_000)
    rows = np.arange(13_000)
    levels = np.where(rows < 3_000, rows % 600, rows)
    late = np.where(rows < 12_900, np.nan, 2.5)
    found, table = read({"late": late, "town": spelt("a{}b", levels), "x": rows / 7})
    assert found.columns == {"late": "number", "town": "identifier", "x": "number"}
    assert table["late"].sum() == 250
    assert "10,000" in found.reasons["town"]


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        *((p, "MS") for p in ("%Y, %B", "%Y %b", "%b-%Y", "%B, %Y", "%Y-%m", "%m/%Y", "%YM%m")),
        *((p, "QS") for p in ("%Y Q{}", "%YQ{}", "Q{}-%Y")),
        *((p, "1501min") for p in ("%Y%m%dT%H%M%S", "%Y%m%dT%H%MZ", "%Y%m%d%H%M%S", "%Y%m%d%H%M")),
        ("%d/%m/%Y %H.%M.%S", "1501min"),
        ("%d.%m.%y", "D"),
    ],
)
def test_spellings_of_dates(read, pattern, step):
    times = pd.date_range("1990", periods=200, freq=step)[SHUFFLED]
    cells = [time.strftime(pattern).format(time.quarter) for time in times]
    settings = {"date_format": pattern} if step == "D" else {}
    assert read({NAME: cells}, **settings)[1][NAME].tolist() == times.tolist()


def test_dates_with_dots_are_no_clock(read):
    days = pd.to_datetime([f"{2001 + n % 23}-{n % 12 + 1}-{n % 7 + 13}" for n in ROWS])
    found, _ = read({NAME: days.strftime("%d.%m.%y")}, date_format="%d.%m.%y")
    assert found.columns[NAME] == "time"


def test_a_stray_cell_among_durations_is_named(read):
    with pytest.raises(UserError, match=r"line 2.*'soon' is not a duration"):
        read({NAME: ["soon", *spelt("2h {}m", AMOUNTS[1:] % 60)]})


def test_a_family_may_be_its_size_or_its_number(read):
    sizes = np.minimum(np.random.default_rng(2).geometric(0.4, 200), 7)
    assert read({"family": sizes})[0].columns["family"] == "number"
    assert read({"family": ROWS // 20})[0].columns["family"] == "identifier"


def test_a_word_below_the_sample_makes_a_category_and_a_stray_cell_does_not(read, monkeypatch):
    monkeypatch.setattr(profile, "SAMPLE_ROWS", 150)
    assert read({NAME: [2, 4] * 90 + ["many"] * 20})[0].columns[NAME] == "category"
    with pytest.raises(UserError, match=r"line 182.*'many'"):
        read({NAME: [2, 4] * 90 + ["many"]})
