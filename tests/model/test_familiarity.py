import numpy as np
import pandas as pd
import pytest

from knnlab.data.table import parse_frame
from knnlab.inference.predictor import Predictor
from knnlab.inference.python_values import answer

NUMBER = "task=regression"


def houses(seed, rows=400):
    """Simulated. The price follows the area, the rooms and the town, and `noise` is idle."""
    random = np.random.default_rng(seed)
    area, town = random.lognormal(7.5, 0.4, rows), random.choice(["Ulm", "Bonn"], rows)
    rooms = (area / 200 * random.lognormal(0, 0.05, rows)).round(1)
    label = area + 200 * rooms + 1500 * (town == "Ulm") + random.normal(0, 100, rows)
    columns = {"area": area.round(), "rooms": rooms, "town": town, "noise": random.random(rows)}
    return pd.DataFrame(columns | {"label": label})


def series(slope, rows=500):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=rows)})
    frame["x"] = random.normal(size=rows)
    return frame.assign(label=frame.x + np.linspace(0, slope, rows) + random.normal(0, 0.1, rows))


@pytest.fixture
def build(make_trial, tmp_path):
    def build(table, *overrides):
        trial = make_trial("scaler=standard", "split.folds=3", *overrides, table=table)
        trial.save_final_model(tmp_path / "model")
        return Predictor.load(tmp_path / "model", None)

    return build


def flags(predictor, rows):
    return answer(predictor, rows)["unfamiliar"]


def why(predictor, rows):
    layout = predictor.layout
    causes = predictor.why_unfamiliar(parse_frame(rows, layout.inputs, layout.format))
    return [causes[row].sentence if row in causes else None for row in range(len(rows))]


@pytest.mark.parametrize("model", ["nca", "knn", "linear"])
def test_fresh_rows_pass_and_strange_ones_are_flagged(build, model):
    predictor, fresh = build(houses(0), NUMBER, f"model={model}"), houses(1)
    answers = answer(predictor, fresh)
    assert list(answers) == ["prediction", "low", "high", "unfamiliar"]
    assert answers.unfamiliar.dtype == bool and answers.unfamiliar.mean() <= 0.02
    for change in ({"area": -2400.0}, {"area": 1e75}, {"area": np.nan}, {"town": "Miami"}):
        assert flags(predictor, fresh.assign(**change)).all(), change
    # Each value is usual, but large houses have few rooms.
    ordered = fresh.sort_values("area")
    assert flags(predictor, ordered.assign(rooms=ordered.rooms.array[::-1])).mean() > 0.5
    assert flags(predictor, fresh[:0]).empty


def test_an_idle_column_counts_only_where_it_would_swamp_the_answer(build):
    predictor, fresh = build(houses(0), NUMBER, "model=linear"), houses(1)
    assert flags(predictor, fresh.assign(noise=4)).equals(flags(predictor, fresh))
    steep = build(houses(0).eval("label = label + 200 * noise"), NUMBER, "model=linear")
    assert not flags(steep, fresh.assign(noise=2)).all()
    assert flags(steep, fresh.assign(noise=1000)).all()


def test_trees_ignore_an_idle_column_however_far_out(build):
    predictor = build(houses(0), NUMBER, "model=boosting")
    assert flags(predictor, houses(1).assign(noise=1e9)).mean() <= 0.02


def test_one_wild_training_value_does_not_widen_the_range(build):
    table = houses(0, 200)
    table.loc[5, "area"] = 999_999
    predictor = build(table, NUMBER, "scaler=robust")
    for change in ({"area": 50_000}, {"rooms": 200}):
        assert flags(predictor, houses(1).assign(**change)).all()


def test_a_flag_does_not_depend_on_the_other_rows(build):
    predictor, rows = build(houses(0), NUMBER), houses(1, 5000)
    rows["rooms"] *= np.random.default_rng(0).lognormal(0, 0.5, len(rows))
    together = flags(predictor, rows)
    assert 0.1 < together.mean() < 0.9
    assert flags(predictor, rows[::-1]).sort_index().equals(together)
    assert [flags(predictor, rows[i : i + 1]).item() for i in range(20)] == together[:20].tolist()


def test_the_cause_names_the_column_its_value_and_the_training_rows(build):
    table = houses(0)
    predictor = build(table, NUMBER, "features.log10=[rooms]")
    usual = {"area": 1800, "rooms": 9, "town": "Ulm", "noise": 0.5}
    changes = [{}, {"area": -2400}, {"rooms": 1e6}, {"town": "Miami"}, {"area": None}]
    rows = pd.DataFrame(usual | change for change in [*changes, {"area": 3600, "rooms": 4.5}])
    *plain, mixed = why(predictor, rows)
    ranges = {
        name: "between {1:g} and {398:g}".format(*sorted(table[name])) for name in ("area", "rooms")
    }
    assert plain == [
        None,
        f"'area' is -2400, but in nearly all training rows it is {ranges['area']}.",
        f"'rooms' is 1,000,000, but in nearly all training rows it is {ranges['rooms']}.",
        "'town' is 'Miami', but no training row has that value.",
        "'area' is empty, but nearly all training rows have a value there.",
    ]
    assert mixed.startswith(("'area' is 3600, but", "'rooms' is 4.5, but"))
    assert "training rows that are otherwise most like this one" in mixed


def test_a_category_that_does_not_fit_the_other_columns_is_named(build):
    table = houses(0).assign(town=lambda t: np.where(t.area > 1800, "Ulm", "Bonn"))
    table["label"] = table.area + 3000 * (table.town == "Ulm")
    row = pd.DataFrame({"area": [4000], "rooms": 20, "town": "Bonn", "noise": 0.5})
    assert why(build(table, NUMBER, "model=linear"), row) == [
        "'town' is 'Bonn', but in the training rows that are otherwise most like this one it is "
        "'Ulm'."
    ]


@pytest.mark.parametrize("slope", [0, 10])
def test_later_days_pass_and_a_far_one_is_flagged_if_the_date_matters(build, slope):
    table = series(slope)
    predictor = build(table[:400], NUMBER, "model=boosting", "split=time", "data.time=day")
    assert flags(predictor, table[400:]).mean() <= 0.02
    far = table[400:].assign(day=pd.Timestamp("2022-06-01"))
    assert flags(predictor, far).mean() == pytest.approx(1 if slope else 0, abs=0.02)
    if slope:
        assert why(predictor, far[:1].reset_index()) == [
            "'day' is 2022-06-01, but in nearly all training rows it is between 2020-01-02 and "
            "2021-02-02."
        ]


@pytest.mark.parametrize("features", ["cyclic", "calendar"])
def test_a_calendar_feature_is_named_as_the_file_has_it(build, features):
    table = series(0, 200).assign(label=np.arange(200) % 8)
    table["day"] += pd.to_timedelta(9 + table.label, "h")
    predictor = build(table, NUMBER, "model=linear", f"features.{features}=[hour]")
    rows = pd.DataFrame({"day": pd.to_datetime(["2020-03-01 05:00", None]), "x": 0})
    assert why(predictor, rows) == [
        "Hardly any training row has the time of day of this 'day'.",
        "'day' is empty, but nearly all training rows have a value there.",
    ]


def test_new_subjects_pass_under_a_split_by_groups(build):
    random, subjects = np.random.default_rng(0), np.arange(2000) // 10
    cells = random.normal(size=(200, 5))[subjects] + random.normal(0, 0.02, (2000, 5))
    table = pd.DataFrame(cells, columns=list("abcde")).assign(subject=subjects)
    table["label"] = np.where(cells.sum(axis=1) > 0, "up", "down")
    predictor = build(table[:1000], "split=group", "data.group=subject")
    assert flags(predictor, table[1000:]).mean() <= 0.02
    assert flags(predictor, table[1000:].assign(a=12)).all()


def test_a_column_whose_levels_are_often_new_may_have_new_ones(build):
    def with_streets(seed):
        streets = np.random.default_rng(seed).zipf(1.5, 400)
        return houses(seed).assign(town=[f"street {number}" for number in streets])

    table = with_streets(0).assign(label=lambda t: t.area + 2000 * (t.town == "street 1"))
    predictor = build(table, NUMBER, "model=linear", "data.columns.town=category")
    assert flags(predictor, with_streets(1)).mean() <= 0.02


def test_a_text_in_another_language_is_flagged(build):
    random = np.random.default_rng(0)
    common = ["the", "parcel", "was", "and", "shop", "very", "my", "order", "delivery", "price"]
    moods = {"glad": ["good", "quick", "lovely"], "cross": ["broken", "late", "awful"]}
    labels = random.choice(list(moods), 400)
    texts = [" ".join([*random.choice(common, 8), *random.choice(moods[m], 2)]) for m in labels]
    table = pd.DataFrame({"review": texts, "label": labels})
    predictor = build(table[:300], "data.columns.review=text")
    assert flags(predictor, table[300:]).mean() <= 0.02
    rows = pd.DataFrame({"review": ["Die Lieferung kam zu früh", "包裹很好", None, texts[-1]]})
    assert why(predictor, rows) == [
        *(
            f"'review' is {text!r}, which shares unusually few words with the training texts."
            for text in rows.review[:2]
        ),
        "'review' is empty, but nearly all training rows have a value there.",
        None,
    ]


def test_an_unlike_vector_is_flagged(build):
    random = np.random.default_rng(0)
    topics = random.integers(0, 4, 500)
    vectors = random.normal(size=(4, 48))[topics] + random.normal(0, 0.5, (500, 48))

    def table(vectors):
        return pd.DataFrame({"embedding": [str(row) for row in vectors.round(3).tolist()]})

    predictor = build(table(vectors[:300]).assign(label=topics[:300]))
    assert flags(predictor, table(vectors[300:])).mean() <= 0.02
    for unlike in (random.normal(size=(50, 48)), 100 * vectors, 0 * vectors):
        assert flags(predictor, table(unlike)).all()
    assert why(predictor, pd.DataFrame({"embedding": [str([0.5] * 48), None]})) == [
        "The vector in 'embedding' is unlike the training rows' vectors.",
        "'embedding' is empty, but nearly all training rows have a value there.",
    ]


def test_columns_that_repeat_each_other_all_count(build):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 300)
    table = pd.DataFrame(8 * labels[:, None] + random.normal(size=(300, 5)), columns=list("abcde"))
    table["a"] *= 1.7  # so that it alone could turn a vote
    predictor = build(table.assign(label=labels), "scaler=none")
    for name in table:
        assert flags(predictor, table.assign(**{name: 60})).all(), name


def test_a_deciding_column_is_found_among_many(build):
    cells = np.random.default_rng(0).normal(size=(500, 120))
    table = pd.DataFrame(cells).add_prefix("x").assign(label=cells[:, 77].round(1))
    predictor = build(table[:400], NUMBER, "model=linear")
    assert flags(predictor, table[400:]).mean() <= 0.02
    assert flags(predictor, table[400:].assign(x77=8)).all()


@pytest.mark.parametrize(
    "model",
    [["model=majority"], ["model=sklearn", "model._target_=sklearn.naive_bayes.CategoricalNB"]],
    ids=["heeds no column", "refuses made-up rows"],
)
def test_all_columns_count_if_the_model_does_not_show_which_matter(build, model):
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (200, 2)), columns=["a", "b"])
    predictor = build(table.assign(label=table.a > 0), "scaler=none", *model)
    assert [column.name for column in predictor.model.familiarity.columns] == ["a", "b"]
    assert not flags(predictor, table).any()


def test_predict_and_check_give_the_flags_and_their_share(build, shared_workspace, tmp_path):
    predictor, rows = build(houses(0), NUMBER), houses(0)[:8].drop(columns="label")
    rows.loc[2, "area"] = -2400
    rows.rename_axis("id").to_csv(tmp_path / "new.csv")
    arguments = (predictor.folder, tmp_path / "new.csv")
    printed = shared_workspace.knnlab("predict", *arguments, "-o", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.iloc[:, -1].tolist() == [row == 2 for row in range(8)]
    for text in (printed, shared_workspace.knnlab("check", *arguments, ok=None)):
        assert "Unfamiliar: 1 of 8 rows (12.5%)" in text
        assert "The first is row 2, counted from 0. 'area' is -2400" in text
    assert "\nid,label\n" in shared_workspace.knnlab("predict", *arguments, "--kaggle")
