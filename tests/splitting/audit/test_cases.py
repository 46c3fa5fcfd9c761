"""Simulated tables of the shapes that real files have, through `knnlab new` and a run."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from knnlab.commands.new.files import conf_files
from knnlab.commands.new.plan import make_plan
from knnlab.config.compose import compose
from knnlab.config.overrides import from_shell
from knnlab.evaluation.result import Result
from knnlab.project import Project
from knnlab.report.describe import notes
from knnlab.stages.pipeline import Pipeline


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def project(tmp_path):
    """Makes a project around a table; returns a function that runs it with overrides."""

    def make(table, *asked):
        file = tmp_path / "table.csv"
        table.to_csv(file, index=False)
        section = make_plan(file, "label", [*asked, "model.k=3", "model.weights=distance"]).section
        for name, content in (conf_files() | section.files()).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)

        def run(*overrides):
            root = Project(tmp_path)
            config = compose(root, ["features.custom=[]", *from_shell(overrides, root)])
            return config, Pipeline(root, config, file).run_evaluate()

        return run

    return make


def columns(values, prefix="v"):
    return pd.DataFrame(values.round(3)).add_prefix(prefix)


def subjects(random, who, width=6):
    """Rows that are alike within a subject, whose label is a coin flip."""
    count = who.max() + 1
    features = random.normal(size=(count, width))[who] + random.normal(0, 0.2, (len(who), width))
    return columns(features).assign(label=random.choice(["hi", "lo"], count)[who])


def drifting(random, rows, width):
    """Columns that change slowly, and a label that lasts for random spells."""
    walks = pd.DataFrame(random.normal(size=(rows, width))).ewm(alpha=0.02).mean().to_numpy()
    spells = np.cumsum(random.random(rows) < 1 / 15)
    return columns(walks * 10).assign(label=random.choice(["hi", "lo"], rows)[spells])


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def letters(codes):
    return [chr(97 + code % 26) + chr(97 + code // 26) + "x" for code in codes]


def sorted_by_a_measurement(random):
    kind = random.integers(4, size=900)
    mass = np.exp(10 + kind * 0.3 + random.normal(0, 0.06, 900)).round()
    girth = (mass ** (1 / 3) * random.normal(1, 0.005, 900)).round(2)
    table = pd.DataFrame({"mass": mass, "girth": girth, "label": letters(kind)})
    return table.sort_values("mass")


def ranked_by_the_label(random):
    quality = random.normal(size=800)
    table = pd.DataFrame({"votes": np.exp(11 + quality + random.normal(0, 0.3, 800)).round()})
    table["year"] = (1990 + random.normal(0, 12, 800)).round()
    return table.assign(label=(7 + quality).round(2)).sort_values("label", ascending=False)


def ordinary_category(random):
    level = random.integers(5, size=900)
    traits = {f"t{n}": letters((level + (random.random(900) < 0.1) * n) % 4) for n in range(6)}
    return pd.DataFrame(traits).assign(antenna=letters(level), label=level % 2 == 0)


def measurement_that_repeats(random):
    pay = random.integers(10, 200, 1500)
    spend = (pay / 50 * random.uniform(0.3, 1.5, 1500)).round(1)
    age = random.integers(23, 67, 1500)
    return pd.DataFrame({"age": age, "pay": pay, "spend": spend, "label": spend + age / 30 > 4})


@pytest.mark.parametrize(
    "simulate",
    [sorted_by_a_measurement, ranked_by_the_label, ordinary_category, measurement_that_repeats],
)
def test_measurements_sort_orders_and_categories_leave_the_split_random(project, random, simulate):
    table = simulate(random)
    config, result = project(table)()
    assert (config.split.name, result.info.source.findings) == ("stratified", ())
    assert set(result.info.source.layout.columns) == set(table) - {"label"}
    assert not [name for name in result.metrics if name.endswith(("_strict", "_random"))]


@pytest.mark.parametrize("asked", [[], ["data.columns.arm=identifier"]])
def test_a_finer_label_is_a_giveaway_and_no_group(project, random, asked):
    who = np.arange(720) // 12
    table = subjects(random, who).assign(arm=letters(who % 8), label=who % 2 == 0)
    table["reading"] = [f"{200 + plant}_{row % 12 + 1}" for row, plant in enumerate(who)]
    config, result = project(table, *asked)()
    assert (config.data.group, config.data.group_pattern) == ("reading", "^([^_]*)_")
    assert result.info.giveaways == (() if asked else ("arm",))


def test_numbered_subjects_are_the_group_and_no_time(project, random):
    who, week = np.divmod(np.arange(480), 10)
    height = 20 + week * 4 + random.normal(0, 4, 48)[who] + random.normal(size=480)
    table = pd.DataFrame({"week": week, "sapling": who + 1, "soil": who // 12, "label": height})
    config, result = project(table)()
    assert (config.split.name, config.data.group, config.data.time) == ("group", "sapling", None)
    assert list(result.data.features.frame) == ["week", "soil"]


def test_no_model_gets_the_group_or_a_category_nested_in_it(project, random):
    who = np.arange(900) // 15
    table = subjects(random, who).assign(region=letters(who), coast=letters(who % 3))
    table["town"] = letters(who * 2 + np.arange(900) % 2)
    table["label"] = 50 + 10 * table["v0"] + random.normal(0, 2, 60)[who]
    run = project(table, "data.group=region")
    _, result = run("model=boosting", "model.params.max_iter=30")
    assert set(result.data.features.frame) == set(table) - {"label", "region", "town"}
    assert result.metrics["rmse"] < 0.5 * result.metrics["baseline_rmse"]
    weights = ",".join(f"{name}:1" for name in table.columns.drop("label"))
    assert run("scaler=weighted", f"scaler.weights={{{weights}}}")[1].metrics["r2"] > 0.3
    assert list(run("features.columns=[v0,region]")[1].data.features.frame) == ["v0"]


def two_columns(random):
    who = np.arange(1200) // 8
    return shuffled(subjects(random, who).assign(ward=letters(who // 15), bed=who % 15))


def prefixed_ids(random):
    who = np.arange(1000) // 2
    ids = [f"{'LR'[row % 2]}{subject:04}" for row, subject in enumerate(who)]
    return shuffled(subjects(random, who).assign(img=ids))


def shuffled_date_parts(random):
    days = pd.date_range("2016-01-01", periods=1200)
    return shuffled(drifting(random, 1200, 6).assign(yr=days.year, mo=days.month, dy=days.day))


def slow_sensors(random):
    return drifting(random, 1500, 3).join(columns(random.normal(size=(1500, 2)), "noise"))


def crossed_groups(random):
    speaker, phrase = random.integers(60, size=(2, 2000))
    effects, marks = random.normal(size=(2, 60)), random.normal(size=(2, 60, 4))
    features = np.hstack([marks[0][speaker], marks[1][phrase]]) + random.normal(0, 0.3, (2000, 8))
    table = columns(features).assign(label=effects[0][speaker] + effects[1][phrase] > 0)
    return table.assign(speaker=[f"s{n}" for n in speaker], phrase=[f"p{n}" for n in phrase])


@pytest.mark.parametrize(
    ("simulate", "split", "named"),
    [
        (two_columns, "group", {"ward", "bed"}),
        (prefixed_ids, "group", {"img"}),
        (shuffled_date_parts, "time", {"yr", "mo", "dy"}),
        (slow_sensors, "tail", set()),
        (crossed_groups, "group", {"speaker", "phrase"}),
    ],
)
def test_hidden_structures_score_at_chance_beside_the_random_score(
    project, random, simulate, split, named
):
    run = project(simulate(random))
    config, result = run()
    layout, score = result.info.source.layout, config.objective
    assert (config.split.name, {*layout.subject_columns, *(layout.time or ())}) == (split, named)
    assert result.metrics[f"{score}_low"] < 0.53
    assert result.metrics[f"{score}_random"] > result.metrics[score] + 0.1
    assert_the_note_gives_the_second_score(run, "_random")


def assert_the_note_gives_the_second_score(run, ending):
    config, result = run()
    second = result.metrics[config.objective + ending]
    note = notes(config, Result(Path(), result.metrics, result.info), result.metrics)[-1]
    assert f"{second:.4f}" in note and "ccuracy is" in note
    assert run(*shlex.split(note.split("`")[1]))[1].metrics[config.objective] == second


def test_subjects_are_found_among_columns_of_noise(project, random):
    who = random.permutation(np.arange(1200) // 10)
    table = columns(random.normal(size=(1200, 30))).assign(who=[f"u{n}" for n in who])
    table["height"], table["age"] = (random.normal(170, 9, (2, 120)).round(1))[:, who]
    table["label"] = random.normal(size=120)[who] + random.normal(0, 0.5, 1200)
    assert project(table)()[0].data.group == "who"


def test_a_date_in_three_columns_orders_the_split(project, random):
    days = pd.date_range("2011-01-01", periods=1500)
    table = pd.DataFrame({"year": days.year, "month": days.month_name(), "day": days.day})
    table["label"] = np.cumsum(random.normal(size=1500)) + random.normal(size=1500)
    config, result = project(shuffled(table))()
    assert (config.split.name, config.data.time) == ("time", ("year", "month", "day"))
    tested = shuffled(table).index[result.trained.test.positions]
    assert sorted(tested) == list(range(1200, 1500))


def subjects_without_an_id(random):
    who = random.permutation(np.arange(1200) // 8)
    table = pd.DataFrame({f"q{n}": random.choice(list("abcd"), 150)[who] for n in range(8)})
    table["amount"] = random.exponential(3, 1200).round(2)
    table["hour"] = random.integers(24, size=1200)
    return table.assign(label=random.choice(["hi", "lo"], 150)[who])


def shops(random):
    shop = random.integers(40, size=1200)
    table = columns(random.normal(size=(1200, 1))).assign(**{"Shop (name)": letters(shop)})
    return table.assign(label=random.normal(size=40)[shop] + random.normal(0, 0.5, 1200) > 0)


@pytest.mark.parametrize("simulate", [subjects_without_an_id, shops])
def test_an_open_question_drops_nothing_and_reports_the_strict_score(project, random, simulate):
    table = simulate(random)
    run = project(table)
    config, result = run()
    assert config.split.name == "stratified"
    assert set(result.data.features.frame) == set(table) - {"label"}
    assert result.metrics[f"{config.objective}_strict"] < 0.65 < result.metrics[config.objective]
    assert_the_note_gives_the_second_score(run, "_strict")
    assert f"{config.objective}_strict" not in run("data.second_score=false")[1].metrics


def test_a_total_that_holds_the_label_is_named(project, random):
    food, tip, drinks = random.gamma(4, [[5], [1], [1.5]], (3, 600)).round(2)
    table = pd.DataFrame({"tip": tip, "drinks": drinks, "bill": food + tip + drinks, "label": food})
    metrics = (result := project(table)()[1]).metrics
    assert result.info.giveaways == ("bill",)
    assert metrics["rmse_without_giveaways"] > 3 * metrics["rmse"]


def test_new_never_ends_in_an_error_of_its_own_choice(project, random):
    table = drifting(random, 600, 4).assign(seen=pd.date_range("2020-01-01", periods=600))
    table.loc[random.random(600) < 0.3, "seen"] = None
    assert project(table)()[0].split.name == "tail"
    # Equal records chain all subjects into one group.
    who = np.arange(600) // 10
    table = subjects(random, who).assign(patient=who)
    links = table.iloc[::10].assign(patient=who[::10] + 1)
    assert project(pd.concat([table, links]))()[0].split.name == "stratified"


def test_a_dozen_patients_with_a_numeric_label_are_the_groups(project, random):
    who = np.arange(360) // 30
    table = subjects(random, who).assign(patient=[f"P{n:03}" for n in who])
    table["label"] = random.normal(size=12)[who] + random.normal(0, 0.05, 360)
    assert project(table)()[0].data.group == "patient"


def test_an_id_with_a_dotted_repeat_is_no_quantity(project, random):
    who, take = np.divmod(np.arange(400), 8)
    table = subjects(random, who).assign(
        file=[f"S{w:03}.{t}" for w, t in zip(who, take, strict=True)]
    )
    assert project(shuffled(table))()[0].data.group == "file"


def test_a_measurement_with_a_curved_twin_is_not_offered_as_the_time(project, random):
    angle = random.uniform(0, 90, 600).round(3)
    reach = (np.sin(np.radians(2 * angle)) * 100).round(2)
    table = pd.DataFrame({"angle": angle, "reach": reach, "label": angle + random.normal(size=600)})
    assert project(table)()[1].info.source.findings == ()


def test_gaps_in_the_day_leave_the_year_and_month_as_the_clock(project, random):
    table = shuffled_date_parts(random)
    table["dy"] = table["dy"].mask(random.random(len(table)) < 0.15)
    run = project(table)
    assert run()[0].data.time == ("yr", "mo")
    assert (
        "accuracy_strict"
        in run("split=stratified", "data.group=null", "objective=accuracy")[1].metrics
    )


def test_subjects_that_the_test_file_knows_are_not_kept_apart(project, random, tmp_path):
    who = np.arange(600) % 50
    table = subjects(random, who).assign(patient=[f"P{n:03}" for n in who])
    table[450:].to_csv(tmp_path / "later.csv", index=False)
    run = project(table[:450], "split=file", f"split.path={tmp_path / 'later.csv'}")
    config, result = run(f"split.path={tmp_path / 'later.csv'}")
    assert result.metrics[f"val_{config.objective}"] > 0.9
    _, result = run(f"split.path={tmp_path / 'later.csv'}", "data.near_copies=0.01")
    assert result.info.source.layout.near_copies == 0.01
