import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from knnlab.commands.new.defaults import choose_model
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


def visits(table):
    """Fifty subjects, whose four rows are alike."""
    random = np.random.default_rng(1)
    alike = table.iloc[ROWS // 4].reset_index(drop=True)
    for name in "uvw":
        alike[name] = random.normal(size=50)[ROWS // 4]
    alike[list("xzuvw")] += random.normal(0, 0.05, (200, 5))
    return alike


def in_spells(table):
    """The label stays for ten rows at a time."""
    return table.assign(label=np.where(ROWS // 10 % 2, "cat", "dog"))


@pytest.mark.parametrize(
    ("rows", "columns", "split", "time", "group"),
    [
        (pd.DataFrame, {}, "stratified", None, "auto"),
        (pd.DataFrame, {"seen": DAYS, "patient_id": ROWS % 47}, "stratified", "auto", "auto"),
        (pd.DataFrame, {"patient_id": ROWS % 40}, "stratified", None, "auto"),
        (in_spells, {"seen": DAYS}, "time", "seen", "auto"),
        (in_spells, {"seen": DAYS.where(ROWS != 150)}, "time", "seen", "auto"),
        (in_spells, {"t": ROWS * 0.25}, "time", "t", "auto"),
        (visits, {"seen": DAYS, "kto": ROWS // 4 * 3}, "group", "auto", "kto"),
        (visits, {"auto": [f"C{row // 4:03}" for row in ROWS]}, "group", None, "auto "),
        (visits, {"n": ROWS // 4 * 700 + ROWS % 4 + 10_001}, "group", None, "n"),
    ],
)
def test_split_follows_the_audit(plan, table, rows, columns, split, time, group):
    _, config = plan(rows(table).assign(**columns))
    assert (config.split.name, config.data.time, config.data.group) == (split, time, group)
    assert (config.objective, config.scaler.name) == ("accuracy", "standard")


@pytest.mark.parametrize(("new_ones", "split"), [(True, "group"), (False, "stratified")])
def test_the_owner_says_whether_cities_are_known(table, tmp_path, project_of, new_ones, split):
    cities = visits(table).assign(city=[chr(0x4E00 + row // 4) for row in ROWS])
    cities.to_csv(tmp_path / "t.csv", index=False)
    questions = []
    made = make_plan(tmp_path / "t.csv", "label", [], lambda *q: questions.append(q) or new_ones)
    config = project_of(made.section)[1]()
    assert (config.split.name, config.data.columns["city"]) == (split, "category")
    ((evidence, question, default),) = questions
    assert "50 different values" in evidence and "new values of 'city'" in question and default
    assert ("data.group=null" if new_ones else "data.group=city") in made.notes[-1]


def test_recordings_that_follow_each_other_by_class_are_cut_within_each(plan):
    random = np.random.default_rng(0)
    walk = pd.DataFrame(random.normal(size=(600, 5)).cumsum(axis=0)).add_prefix("v")
    split = plan(walk.assign(label=np.arange(600) // 200))[1].split
    assert (split.name, split.by_class) == ("tail", True)


def test_a_date_that_follows_the_sorted_labels_is_left_out(plan, table):
    config = plan(table.sort_values("label").assign(seen=DAYS.to_numpy()))[1]
    assert (config.split.name, config.data.columns["seen"]) == ("stratified", "identifier")


def test_birth_dates_and_a_category_given_twice_do_not_split(plan, table):
    random = np.random.default_rng(0)
    age, level = random.permutation(200), random.integers(12, size=200)
    table["born"] = pd.Timestamp("2001-01-01") + pd.to_timedelta(age * 20, "D")
    assert (
        plan(table.assign(label=age + random.normal(0, 30, 200) > 100))[1].split.name
        == "stratified"
    )
    twice = {"school": [chr(97 + n) for n in level], "years": level + 4, "label": level % 2}
    assert plan(table.assign(**twice))[1].split.name == "stratified"


def test_only_the_parts_of_a_date_that_bear_on_the_label_are_features(plan, table):
    hours = np.random.default_rng(0).integers(24 * 900, size=200)
    table["seen"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h")
    features = plan(table)[1].features
    assert (features.calendar, features.cyclic) == ((), ())
    features = plan(table.assign(label=hours % 24 < 12))[1].features
    assert features.calendar == () and "hour" in features.cyclic


def test_coordinates_that_decide_the_label_are_kept_and_named(table, tmp_path):
    table.assign(lon=7.0123 + ROWS % 2 / 77).to_csv(tmp_path / "t.csv", index=False)
    made = make_plan(tmp_path / "t.csv", "label", [])
    assert made.section.columns["lon"].value == "number"
    assert "'lon' all but gives the label away" in made.notes[0]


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


def test_a_second_header_row_is_named_and_left_out(table, tmp_path):
    answers = pd.DataFrame(
        {"x": np.where(table["x"] > 1, "often", "seldom"), "label": table["label"]}
    )
    answers.loc[0] = "Answer"
    answers.to_csv(tmp_path / "table.csv", index=False)
    plan = make_plan(tmp_path / "table.csv", "label", [])
    assert (plan.rows, plan.classes) == (199, 2)
    assert "'Answer', in row 1 below the header" in plan.notes[0]


def test_classes_that_only_come_late_are_pointed_out(table, tmp_path):
    table.loc[190:, "label"] = "fox"
    table.assign(seen=DAYS).to_csv(tmp_path / "table.csv", index=False)
    note = make_plan(tmp_path / "table.csv", "label", ["split=time"]).notes[-1]
    assert note.startswith("10 of the 40 test rows are of classes that no training row has")


def test_the_learned_space_is_the_default_and_other_models_start_fairly(plan, table, project_of):
    section, config = plan(table.assign(label=ROWS % 5 == 0))
    assert (config.model.name, config.model.k) == ("nca", 128)
    compose = project_of(section)[1]
    assert compose("model=knn") == plan(table.assign(label=ROWS % 5 == 0), "model=knn")[1]
    assert compose("model=boosting").model.class_weight == "balanced"
    assert plan(table.assign(label=table["x"] + table["z"]))[1].model.name == "nca"


@pytest.mark.parametrize(
    ("sizes", "width", "asked", "model"),
    [
        ([20, 20], 3, [], "nca"),
        ([15, 15], 3, [], "knn"),
        ([15, 15], 3, ["model.effort"], "nca"),
        ([10] * 2000, 3, [], "knn"),
        ([3] * 100, 3, [], "knn"),
        ([600_000] * 2, 1, [], "knn"),
        ([50, 50], 3000, [], "knn"),
        ([50, 50], 3, ["model.class_weight", "split.seed"], "nca"),
        *(([50, 50], 3, [key], "knn") for key in ("model.k", "model.metric", "scaler.name")),
    ],
)
def test_plain_knn_is_kept_where_it_is_better_or_meant(sizes, width, asked, model):
    features = pd.DataFrame(np.zeros((sum(sizes), width)))
    assert choose_model(features, np.arange(sum(sizes)), np.array(sizes), asked).value == model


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
    assert plan(table, "data.format.date_format=%d/%m/%Y")[1].data.columns["seen"] == "time"
    assert plan(table, "data.columns.seen=identifier")[1].split.name == "stratified"


def test_overrides_win_over_guesses(plan, table):
    table = table.assign(**{"Area (m=1)": ROWS % 7, "site": ROWS // 20})
    asked = ["data.columns.area (m=1)=category", "data.group=Site", "model=svm", "split.seed=3"]
    _, config = plan(table, *asked, "objective=f1_macro")
    assert config.data.columns["Area (m=1)"] == "category"
    assert config.data.columns["site"] == "category"
    assert (config.split.name, config.split.seed) == ("group", 3)
    assert (config.model.name, config.objective) == ("svm", "f1_macro")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.columns.x=words", "Choose from: category"),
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
