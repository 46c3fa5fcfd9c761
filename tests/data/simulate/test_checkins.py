import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from knnlab.data.simulate import checkins
from knnlab.data.simulate.checkins import TOWN_ROWS, plan_windows, write_checkins

SAMPLE = Path(__file__).parents[3] / "data/samples/checkins-simulated.csv"
LINE = re.compile(r"\d+,\d+(\.\d{1,4})?,\d+(\.\d{1,4})?,\d+,\d+,[1-9]\d{9}")


def simulate(folder, rows, seed=0):
    write_checkins(folder / "checkins.csv", rows, seed)
    return pd.read_csv(folder / "checkins.csv")


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("window"), 83_197)


def test_the_shipped_sample_is_seed_zero_and_other_seeds_differ(tmp_path):
    write_checkins(tmp_path / "zero.csv", 10_000)
    write_checkins(tmp_path / "one.csv", 10_000, seed=1)
    assert (tmp_path / "zero.csv").read_bytes() == SAMPLE.read_bytes()
    assert (tmp_path / "one.csv").read_bytes() != SAMPLE.read_bytes()


def test_lines_have_the_real_format():
    header, *lines = SAMPLE.read_text().splitlines()
    assert header == "row_id,x,y,accuracy,time,place_id"
    assert all(LINE.fullmatch(line) for line in lines)


def test_values_stay_in_the_real_ranges(window):
    assert window["row_id"].tolist() == list(range(83_197))
    assert window["accuracy"].between(1, 1033).all()
    assert window["time"].between(1, 786_239).all()


def test_rows_come_in_no_order(window):
    assert window.corr()["row_id"].drop("row_id").abs().max() < 0.02
    assert (window["place_id"].diff() == 0).mean() < 0.02


@pytest.mark.parametrize("rows", [1, 72_000])
def test_small_outputs_lie_inside_the_tutorial_window(tmp_path, rows):
    table = simulate(tmp_path, rows)
    assert len(table.query("0.25 < x < 1.25 and 2.5 < y < 2.75")) == len(table) == rows


@given(st.integers(1000, TOWN_ROWS))
@example(TOWN_ROWS)
def test_the_area_has_the_real_density_and_stays_in_the_town(rows):
    (area,) = plan_windows(rows)
    assert area.rows / (area.width * area.height) == pytest.approx(TOWN_ROWS / 100)
    assert 0 <= area.west <= 10 - area.width
    assert 0 <= area.south <= 10 - area.height


def test_rows_beyond_one_town_get_new_ground_and_new_places(tmp_path, monkeypatch):
    monkeypatch.setattr(checkins, "TOWN_ROWS", 3000)
    table = simulate(tmp_path, 6500)
    assert table["row_id"].tolist() == list(range(6500))
    town = table["row_id"] // 3000
    assert (table["y"] // 10 == town).all()
    assert town.groupby(table["place_id"]).nunique().max() == 1


def test_place_ids_never_repeat():
    assert math.gcd(checkins.ID_STRIDE, checkins.ID_COUNT) == 1


def statistics(table):
    sizes = table["place_id"].value_counts()
    regular = table[table["place_id"].map(sizes) >= 60]
    place = regular["place_id"]
    offsets = (regular[["x", "y"]] - regular.groupby(place)[["x", "y"]].transform("median")).abs()
    day, week = (np.exp(2j * np.pi * regular["time"] / minutes) for minutes in (1440, 10_080))
    return {
        "places": len(sizes),
        "rare places": (sizes <= 3).sum(),
        "x offset": offsets["x"].median(),
        "far x offset": offsets["x"].quantile(0.95),
        "y offset": offsets["y"].median(),
        "low accuracy": (table["accuracy"] < 45).mean(),
        "high accuracy": (table["accuracy"] > 84).mean(),
        "daily rhythm": day.groupby(place).mean().abs().median(),
        "weekly rhythm": week.groupby(place).mean().abs().median(),
        "spread in time": regular.groupby(place)["time"].std().median(),
        "nearest neighbour's accuracy": nearest_neighbour_accuracy(table),
    }


def nearest_neighbour_accuracy(table):
    table = table.sort_values("time")
    hour = 2 * np.pi * table["time"] / 1440
    points = np.c_[table["x"] * 2300, table["y"] * 5625, np.sin(hour) * 64, np.cos(hour) * 64]
    places, cut = table["place_id"].to_numpy(), int(0.8 * len(table))
    nearest = cKDTree(points[:cut]).query(points[cut:], p=1)[1]
    return (places[nearest] == places[cut:]).mean()


def test_a_window_has_the_statistics_of_the_real_one(window, reference_data):
    real = pd.read_csv(reference_data / "checkins-window.csv")
    assert statistics(window) == pytest.approx(statistics(real), rel=0.2)
