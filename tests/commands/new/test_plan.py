import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from knnlab.commands.new.plan import make_plan
from knnlab.errors import UserError
from knnlab.stages.prepare import prepare

ROWS = np.arange(200)
DAYS = pd.Series(pd.date_range("2021-01-01", periods=200))


@pytest.fixture
def plan(tmp_path, project_of):
    """Returns the planned section, and the config that its files compose to."""

    def run(frame, *overrides, target="label", **csv_options):
        frame.to_csv(tmp_path / "table.csv", index=False, **csv_options)
        section = make_plan(tmp_path / "table.csv", target, overrides).section
        return section, project_of(section)[1]()

    return run


@pytest.mark.parametrize(
    ("columns", "split", "time", "group"),
    [
        ({}, "stratified", None, "auto"),
        ({"seen": DAYS}, "time", "seen", "auto"),
        ({"seen": DAYS, "patient_id": ROWS // 4}, "group", "seen", "patient_id"),
        ({"auto": [f"C{row // 4:03}" for row in ROWS]}, "group", None, "auto "),
        ({"seen": DAYS.where(ROWS != 150)}, "stratified", None, "auto"),
        ({"patient_id": ROWS}, "stratified", None, "patient_id"),
    ],
)
def test_split_follows_the_columns(plan, table, columns, split, time, group):
    _, config = plan(table.assign(**columns))
    assert (config.split.name, config.data.time, config.data.group) == (split, time, group)
    assert (config.objective, config.scaler.name, config.model.k) == ("accuracy", "standard", 5)


def test_subjects_or_days_that_are_the_classes_do_not_split(plan, table):
    speakers = {"speaker_id": ROWS % 10, "seen": DAYS.to_numpy()[ROWS % 10], "label": ROWS % 10}
    _, config = plan(table.assign(**speakers))
    assert config.split.name == "stratified"
    assert config.data.columns["speaker_id"] == config.data.columns["seen"] == "identifier"


def test_uneven_classes_are_scored_and_voted_alike(plan, table):
    _, config = plan(table.assign(label=ROWS % 5 == 0))
    assert (config.objective, config.model.class_weight) == ("balanced_accuracy", "balanced")


def test_a_stray_label_does_not_make_classes_uneven(plan, table):
    table.loc[[3, 4], "label"] = "dgo"
    assert plan(table)[1].objective == "accuracy"


def test_classes_that_only_come_late_are_pointed_out(table, tmp_path):
    table.loc[190:, "label"] = "fox"
    table.assign(seen=DAYS).to_csv(tmp_path / "table.csv", index=False)
    (note,) = make_plan(tmp_path / "table.csv", "label", []).notes
    assert note.startswith("10 of the 40 test rows are of classes that no training row has")


def test_k_fits_a_tiny_table(plan, table):
    assert plan(table[:10])[1].model.k == 2


def test_nearly_constant_columns_are_not_standardised(plan):
    assert plan(load_digits(as_frame=True).frame, target="target")[1].scaler.name == "minmax"


def test_a_renamed_label_is_left_out_unless_asked_for(plan, table):
    table["barks"] = (table["label"] == "dog") * 1
    section, config = plan(table)
    assert config.data.columns == {"x": "number", "z": "number", "barks": "identifier"}
    assert "renames the label" in section.columns["barks"].reason
    with pytest.raises(UserError, match="'barks' only renames the label"):
        plan(table, "data.columns.barks=number")
    with pytest.raises(UserError, match="no other column"):
        plan(table[["barks", "label"]])


def test_the_settled_format_is_written(plan, table):
    _, config = plan(table.assign(seen=DAYS), sep=";", decimal=",", date_format="%d.%m.%Y")
    assert (config.data.format.decimal, config.data.format.date_format) == (",", "%d/%m/%Y")


def test_ambiguous_dates_are_settled_or_left_out_on_request(plan, table):
    table["seen"] = [f"0{1 + row % 9}/0{1 + row % 7}/2020" for row in ROWS]
    with pytest.raises(UserError, match=r"data\.format\.date_format"):
        plan(table)
    assert plan(table, "data.format.date_format=%d/%m/%Y")[1].split.name == "time"
    assert plan(table, "data.columns.seen=identifier")[1].split.name == "stratified"


def test_overrides_win_over_guesses(plan, table):
    table = table.assign(**{"Area (m=1)": ROWS % 7, "site": ROWS // 20})
    asked = ["data.columns.area (m=1)=category", "data.group=Site", "model=svm", "split.seed=3"]
    _, config = plan(table, *asked, "objective=f1_macro")
    assert config.data.columns["Area (m=1)"] == "category"
    assert config.data.columns["site"] == "identifier"
    assert (config.split.name, config.split.seed) == ("group", 3)
    assert (config.model.name, config.objective) == ("svm", "f1_macro")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.columns.x=text", "Choose from: category"),
        ("data.columns.w=number", "no column 'w'"),
        ("data.columns.label=number", "is the label"),
        ("data.format.seperator=tab", "Did you mean 'separator'"),
        ("data.path=other.csv", "--data"),
        ("model.k=1,3", "one value"),
        ("model.k=500", "more than the 150 training rows"),
        ("scaler=weighted", "needs a weight"),
        ("split=time", "Set data.time"),
        ("split=head", "sorted by label"),
    ],
)
def test_settings_that_could_not_run_are_refused(plan, table, override, message):
    with pytest.raises(UserError, match=message):
        plan(table.sort_values("label"), override)


@pytest.mark.parametrize("name", ["patient_id", "ref"])
def test_subjects_who_come_back_in_later_rows_are_grouped(plan, table, tmp_path, name):
    table[name] = [f"P{row:03}" for row in ROWS]
    _, config = plan(table)
    pd.concat([table, table.assign(x=table["x"] + 0.1)]).to_csv(tmp_path / "t.csv", index=False)
    assert prepare(tmp_path / "t.csv", config.data, "").source.layout.group == name
