import sys

import numpy as np
import pandas as pd
import pytest

from knnlab.errors import UserError


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    moments = pd.Timestamp("1969-06-01") + pd.to_timedelta(random.integers(0, 10**8, 60), "s")
    size = random.uniform(1, 9, 60).round(2)
    return pd.DataFrame({"when": moments, "size": size, "label": random.choice(["a", "b"], 60)})


def test_calendar_parts_agree_with_pandas(make_trial, table):
    parts = "features.calendar=[year,month,day,weekday,hour,day_of_year]"
    made = make_trial(parts, table=table).data.features.frame
    for part in ("year", "month", "day", "weekday", "hour", "day_of_year"):
        field = "day_of_week" if part == "weekday" else part
        assert made[f"when_{part}"].tolist() == [getattr(moment, field) for moment in table["when"]]


@pytest.mark.parametrize(("unit", "hour", "day"), [("minutes", 1, 2), ("seconds", 0, 1)])
def test_the_time_unit_says_how_numbers_are_read(make_trial, table, unit, hour, day):
    overrides = ["features=calendar", "data.time=when", f"data.time_unit={unit}"]
    trial = make_trial(*overrides, "data.columns={when:number}", table=table.assign(when=1500))
    assert trial.data.features.frame.iloc[0][["when_hour", "when_day"]].tolist() == [hour, day]


def test_a_cycle_puts_midnight_between_its_neighbours(make_trial, table):
    table.loc[:1, "when"] = pd.to_datetime(["2020-01-01 23:00", "2020-01-05 01:00"])
    made = make_trial("features.cyclic=[hour]", table=table).data.features.frame
    assert made["when_hour_sin"][:2].tolist() == pytest.approx(
        [-np.sin(np.pi / 12), np.sin(np.pi / 12)]
    )
    assert made["when_hour_cos"][0] == pytest.approx(made["when_hour_cos"][1])


def test_a_time_of_day_joins_the_date_beside_it_or_else_is_a_cycle(make_trial, table):
    cycles = "features.cyclic=[hour]"
    whole = make_trial(cycles, table=table).data.features.frame
    clock = table["when"].dt.strftime("%H:%M:%S")
    apart = table.assign(when=table["when"].dt.date)
    apart.insert(1, "Uhr", clock)
    pd.testing.assert_frame_equal(make_trial(cycles, table=apart).data.features.frame, whole)
    alone = make_trial(table=table.assign(when=clock)).data.features.frame
    assert list(alone) == ["when_hour_sin", "when_hour_cos", "size"]
    pd.testing.assert_frame_equal(alone, whole[list(alone)])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("features.columns=[size,label]", "is the label"),
        ("data.columns={size:number,Label:category}", "is the label"),
        ("features.columns=[sise]", "Did you mean 'size'"),
        ("features.log10=[size]", "holds 0 in data row 3"),
        ("data.window={size:[50,60]}", r"size.*0.*8\.9"),
        ("data.time=label", "cannot be the label"),
        ("features.custom=[os.system]", "not a function of this project's src"),
    ],
)
def test_refusals(make_trial, table, override, message):
    table.loc[2, "size"] = 0
    with pytest.raises(UserError, match=message):
        _ = make_trial(override, table=table).data


def test_rows_without_a_label_are_counted_and_keep_the_others_places(make_trial, table):
    table.loc[[1, 5], "label"] = None
    data = make_trial(table=table).data
    assert data.labels.index[:5].tolist() == [0, 2, 3, 4, 6]
    assert "2 rows have no label and are left out." in data.source.notes


@pytest.fixture
def steps(shared_workspace):
    (shared_workspace.root / "src").mkdir(exist_ok=True)
    (shared_workspace.root / "src/own_steps.py").write_text(
        "def double(rows): return rows[['size']].add_prefix('twice_') * 2\n"
        "def centre(rows): return (rows[['size']] - rows['size'].mean()).add_prefix('centred_')\n"
        "def peek(rows): return rows.assign(seen='label' in rows)[['seen']]\n"
        "def slip(rows): return rows[['sise']]\n"
    )
    yield
    sys.modules.pop("own_steps", None)


def test_a_custom_step_adds_columns_and_never_sees_the_label(make_trial, table, steps):
    trial = make_trial("features.custom=[own_steps.double,own_steps.peek]", table=table)
    made = trial.data.features.frame
    assert made["twice_size"].tolist() == (table["size"] * 2).tolist()
    assert not made["seen"].any()


def test_a_custom_step_that_learns_from_other_rows_is_refused(make_trial, table, steps):
    with pytest.raises(UserError, match="would learn from test rows"):
        _ = make_trial("features.custom=[own_steps.centre]", table=table).data


def test_an_error_in_a_custom_step_names_its_file_and_line(make_trial, table, steps):
    with pytest.raises(UserError, match=r"own_steps.slip failed at .*own_steps.py, line 4: KeyE"):
        _ = make_trial("features.custom=[own_steps.slip]", table=table).data
