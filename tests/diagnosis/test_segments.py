import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnlab.diagnosis.bins import Bins
from knnlab.diagnosis.segments import find_segments


def table(rng, rows=2000):
    return pd.DataFrame(
        {
            "age": rng.integers(20, 70, rows).astype(float),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(size=rows)),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // 20, "D"),
        }
    )


def names(rows):
    return [segment.part.name for segment in find_segments(rows).found]


@pytest.mark.parametrize("is_number", [False, True])
@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("region == 'north'", "region is north"),
        ("age >= 59", "age is at least 59"),
        ("size.isna()", "size is missing"),
        ("day >= '2024-03-20'", "day is from 2024-03-20"),
        ("region == 'east' and age >= 59", "age is at least 59 and region is east"),
    ],
)
def test_a_cause_is_named_once_with_its_own_figures(make_rows, query, name, is_number):
    rng = np.random.default_rng(0)
    cells = table(rng)
    cells["age"] = np.resize(np.arange(20.0, 70), len(cells))
    inside = cells.eval(query).to_numpy()
    errors = rng.random(len(cells)) < np.where(inside, 0.7, 0.1)
    if is_number:
        errors = rng.normal(np.where(inside, 5, 0))
    segments = find_segments(make_rows(errors, cells))
    (segment,) = segments.found
    part = segment.part
    assert sorted(part.name.split(" and ")) == name.split(" and ")
    assert (part.rows, segments.rest.rows) == (inside.sum(), (~inside).sum())
    assert part.low < part.error == pytest.approx(np.abs(errors[inside]).mean())
    assert segments.rest.high < part.low < part.high
    if is_number:
        assert part.bias == pytest.approx(-errors[inside].mean())


def test_two_causes_are_both_named_and_a_copy_of_a_column_is_not(make_rows):
    rng = np.random.default_rng(1)
    cells = table(rng).assign(twin=lambda cells: cells["region"])
    inside = (cells["region"] == "west") | cells["size"].isna()
    errors = rng.random(len(cells)) < np.where(inside, 0.5, 0.1)
    assert names(make_rows(errors, cells)) == ["region is west", "size is missing"]


@pytest.mark.parametrize("shape", ["rare", "skewed", "repeats", "subjects", "crossed", "series"])
def test_errors_that_depend_on_no_column_seldom_make_a_segment(make_rows, shape):
    rng, alarms, unaware = np.random.default_rng(2), 0, 0
    for _ in range(20):
        cells, others = table(rng, 600), {}
        errors = rng.lognormal(0, 2, 600) if shape == "skewed" else rng.random(600) < 0.02
        if shape not in ("rare", "skewed"):
            groups = np.arange(600) // (5 if shape == "repeats" else 20)
            cells = cells.iloc[groups].drop(columns="day").reset_index(drop=True)
            errors = rng.random(600)[groups] < 0.3
            others = {"crossed": {"crossed": groups}, "series": {"order": np.arange(600)}}.get(
                shape, {"groups": groups}
            )
            unaware += bool(names(make_rows(errors, cells)))
        alarms += bool(names(make_rows(errors, cells, **others)))
    assert alarms <= 2
    assert unaware >= 10 or not others


def test_a_cause_within_subjects_is_found_though_they_are_few(make_rows):
    rng = np.random.default_rng(3)
    cells, groups = table(rng).drop(columns="day"), np.arange(2000) // 400
    errors = rng.random(2000) < 0.1 * groups + 0.2 * (cells["region"] == "south")
    assert names(make_rows(errors, cells, groups)) == ["region is south"]


def test_a_lasting_change_is_found_under_a_split_by_time(make_rows):
    rng = np.random.default_rng(4)
    errors = rng.random(2000) < np.where(np.arange(2000) >= 1400, 0.4, 0.15)
    (name,) = names(make_rows(errors, table(rng), order=np.arange(2000) // 20))
    assert name == "day is from 2024-03-10"


@pytest.mark.parametrize("kind", ["text", "vector", "identifier"])
def test_texts_vectors_and_ids_are_not_cut_by_value(make_rows, kind):
    cells = {"note": pd.array(["[1, 2]", "[3, 4]"] * 100, "str")}
    errors = np.arange(200) % 2 == 0
    assert names(make_rows(errors, cells)) == ["note is [1, 2]"]
    assert names(make_rows(errors, cells, kinds={"note": kind})) == []
    cells["note"][errors] = None
    expected = [] if kind == "identifier" else ["note is missing"]
    assert names(make_rows(errors, cells, kinds={"note": kind})) == expected


@pytest.mark.parametrize("errors", [[False] * 50, [True] * 50, [0.0] * 50, [True, False]])
def test_equal_errors_and_empty_columns_make_no_segment(make_rows, errors):
    cells = {"x": np.arange(len(errors), dtype=float), "gap": np.nan, "same": "a"}
    assert names(make_rows(errors, cells)) == []


@given(
    st.lists(st.integers(-50, 3000), min_size=1, max_size=200),
    st.sampled_from([1, 0.001, 1e6 / 7]),
    st.sampled_from([0, 47]),
)
def test_the_words_of_a_range_select_exactly_its_rows(numbers, unit, offset):
    values = (np.array(numbers) * unit + offset).round(5)
    bins = Bins.of_ranges(pd.Series(values, dtype=float), np.arange(1, 10) / 10)
    for code in range(len(bins.names)):
        match bins.describe(code, code).replace(",", "").split():
            case ["below", end]:
                meant = values < float(end)
            case ["at", "least", start]:
                meant = values >= float(start)
            case [start, "to", "below", end]:
                meant = (values >= float(start)) & (values < float(end))
            case [start, "to", end]:
                meant = (values >= float(start)) & (values <= float(end))
            case [only]:
                meant = values == float(only)
        assert meant.any()
        assert (meant == (bins.codes == code)).all()
