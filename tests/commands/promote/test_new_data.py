"""The gate on changed data, with simulated months and without a store."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from knnlab.commands.promote.new_data import NewData, Refusal
from knnlab.inference.predictor import Predictor
from knnlab.model.validation import Validation

PRICES = ("task=regression", "scaler=standard", "split=time", "data.time=day")
CLASSES = ("scaler=standard", "split=stratified", "model.k=15")


def month(number, rows=100):
    """Prices rise by 3% a month, and houses grow. `noise` does not bear on the price."""
    random = np.random.default_rng(number)
    area, noise = random.uniform(40, 140, rows) + 2 * number, random.uniform(1, 2, rows)
    days = pd.Timestamp(2024, number, 1) + pd.to_timedelta(random.integers(0, 28, rows), "D")
    label = (2 * area + random.normal(0, 10, rows)) * 1.03**number
    table = pd.DataFrame({"area": area, "noise": noise, "label": label}).round(3)
    return table.assign(day=days)


def graded(number, rows=200):
    table = month(number, rows).drop(columns="day")
    return table.assign(label=np.where(table.label > 200, "high", "low"))


OLD, NEW = pd.concat(map(month, range(1, 5)), ignore_index=True), month(5)


@pytest.fixture
def gate(make_trial, tmp_path):
    """Fits a champion, and gives a function that judges a file's parts against it."""

    def champion(rows, *overrides, older=False):
        folder = tmp_path / f"model-{len(list(tmp_path.iterdir()))}"
        make_trial(*overrides, table=rows).save_final_model(folder)
        stored, validation = Predictor.load(folder, None), Validation.load(folder)
        if older:
            validation = replace(validation, label_range=np.empty(0))

        def judge(*parts):
            trial = make_trial(*overrides, table=pd.concat(parts))
            return NewData(trial, stored, validation, stored.card.objective).judge()

        return judge

    return champion


def test_successive_drifting_months_are_accepted(gate):
    months = [month(number) for number in range(1, 10)]
    for count in range(4, 9):
        judge = gate(pd.concat(months[:count]), *PRICES)
        assert "On 50 new rows that neither" in judge(*months[: count + 1])
        assert "On 50 new rows that neither" in judge(*months[1 : count + 1])


def test_a_step_in_prices_and_a_population_that_has_moved_are_drift(gate):
    judge = gate(OLD, *PRICES)
    assert "neither" in judge(OLD, NEW.assign(label=NEW.label * 1.25))
    larger = NEW.assign(area=NEW.area + 70, label=NEW.label + 160)
    assert "'area' has a median" in judge(OLD, larger)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": np.roll(NEW.label, 1)}, "100 new rows. .* as if shuffled"),
        ({"label": 450 - NEW.label}, "as if flipped"),
        ({"label": NEW.label / 1000}, r"labels are about \d{3} times smaller"),
        ({"label": NEW.label * 2.2}, r"labels are about 2\.\d times larger"),
        ({"area": NEW.area * 10.76}, r"'area' are about 1\d times larger"),
        ({"area": NEW.area / 2.54}, r"'area' are about 2\.\d times smaller"),
        ({"area": np.nan}, "'area' is empty in 100% of the rows"),
        ({"noise": NEW.noise * 1000}, "'noise' are about .* larger"),
        ({"label": NEW.label.mask(NEW.index == 6, 999_999)}, "data row 407 is 999,999"),
        ({"label": NEW.label.mask(NEW.index < 2, -8_765)}, "is -8,765, .* 1 more"),
    ],
)
def test_a_spoilt_month_is_refused_with_its_cause(gate, change, cause):
    with pytest.raises(Refusal, match=cause):
        gate(OLD, *PRICES)(OLD, NEW.assign(**change))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.roll(OLD.label, 1), "as if shuffled"),
        (OLD.label * 100, "times larger"),
        (OLD.label.mask(OLD.index == 0, 999_999), "data row 1 is"),
    ],
)
def test_spoilt_labels_of_the_old_rows_are_refused(gate, labels, cause):
    with pytest.raises(Refusal, match=f"400 rows that the champion was fitted on.*{cause}"):
        gate(OLD, *PRICES)(OLD.assign(label=labels))


@pytest.mark.parametrize("older", [False, True])
def test_a_far_label_that_the_champion_had_does_not_block_later_months(gate, older):
    old = OLD.assign(label=OLD.label.mask(OLD.index == 0, 9_999))
    judge = gate(old, *PRICES, older=older)
    assert "neither" in judge(old, NEW)
    with pytest.raises(Refusal, match="data row 401"):
        judge(old, NEW.assign(label=NEW.label.mask(NEW.index == 0, 999_999)))


def test_a_short_file_is_refused_and_a_cleaned_one_is_not(gate):
    judge = gate(OLD, *PRICES)
    for rows in (OLD[:45], OLD[:200], NEW[:45]):
        with pytest.raises(Refusal, match=f"cut short: it has {len(rows)} labelled rows"):
            judge(rows)
    assert "No row of the file is new" in judge(OLD.sample(frac=0.9, random_state=0))


def test_copies_of_old_rows_are_never_scored(gate):
    assert "No row of the file is new" in gate(OLD, *PRICES)(OLD, OLD[-100:])


def test_new_rows_that_make_the_model_worse_are_refused(gate):
    old, new = (month(number, 400).drop(columns="day") for number in (1, 2))
    # One stray column value squeezes the column under min-max scaling, and the noise takes over.
    stray = old[:1].assign(area=1e6)
    judge = gate(old, "task=regression", "scaler=minmax")
    with pytest.raises(Refusal, match=r"makes the model worse.*row 1, 'area' is 1,000,000"):
        judge(stray, old, new[:100])


def test_classes_may_change_their_mix_but_not_their_meaning(gate):
    old, new = graded(1, 400), graded(2)
    judge = gate(old, *CLASSES)
    assert "neither" in judge(old, graded(2, 600).query("area > 85"))
    assert "neither" in judge(old, new, graded(3, 50).assign(area=lambda t: t.area + 9, label="x"))
    faults = {
        "as if flipped": new.label.map({"high": "low", "low": "high"}),
        "as if shuffled": np.roll(new.label, 1),
        "'HIGH' looks like 'high'": new.label.str.upper(),
    }
    for cause, labels in faults.items():
        with pytest.raises(Refusal, match=cause):
            judge(old, new.assign(label=labels))


def test_swapped_classes_are_refused_though_the_columns_tell_nothing(gate):
    labels = np.random.default_rng(0).permutation(["little"] * 180 + ["some", "much"] * 10)
    old, new = (graded(number).assign(label=labels) for number in (1, 2))
    judge = gate(old, *CLASSES)
    assert "neither" in judge(old, new)
    with pytest.raises(Refusal, match=r"as if flipped: accuracy is 0\.05"):
        judge(old, new.assign(label=new.label.replace({"little": "some", "some": "little"})))


def test_a_file_that_has_lost_a_class_is_cut_short(gate):
    old = month(1, 300).drop(columns="day").sort_values("label")
    old["label"] = np.repeat(["low", "middle", "high"], 100)
    with pytest.raises(Refusal, match="no row has the label 'high'"):
        gate(old, *CLASSES)(old[:200])


def test_true_and_false_may_be_respelt(gate):
    old, new = (graded(n).assign(label=lambda t: t.label == "high") for n in (1, 2))
    judge = gate(old.assign(label=old.label.map({True: "TRUE", False: "FALSE"})), *CLASSES)
    assert "accuracy is 0.9" in judge(old, new)


def rents(seed, rows):
    random = np.random.default_rng(seed)
    area, distance = random.uniform(20, 150, rows), random.gamma(3, 2, rows)
    label = (300 + 8 * area - 15 * distance) * random.lognormal(0, 0.06, rows)
    return pd.DataFrame({"area": area, "distance": distance, "label": label}).round(2)


def grades(seed, rows):
    table = rents(seed, rows)
    grade = np.digitize(table.label, [500, 700, 900, 1100, 1300])
    return table.assign(label=np.array(list("ABCDEF"))[grade])


RENTS = ("task=regression", "scaler=standard", "split=random")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (np.sort, "as if sorted alone"),
        (lambda label: label.mask(label.index % 10 == 0, -500), "-500.0, in 15 new rows"),
        (lambda label: label.mask(label.index < 40, 0), "0.0, in 40 new rows"),
        (lambda label: label.mask(label.index >= 110, label / 1000), "wrong|worse"),
    ],
)
def test_labels_that_are_sorted_or_partly_spoilt_are_refused(gate, spoil, cause):
    old, new = rents(0, 500), rents(1, 150)
    with pytest.raises(Refusal, match=cause):
        gate(old, *RENTS)(old, new.assign(label=spoil(new.label)))


def test_placeholders_among_the_old_rows_are_refused(gate):
    old = rents(0, 500)
    with pytest.raises(Refusal, match=r"was fitted on.*far worse"):
        gate(old, *RENTS)(old.assign(label=old.label.mask(old.index < 30, 0)))


@pytest.mark.parametrize(("label", "cause"), [("unknown", "none of the labels"), ("A", "mcc is 0")])
def test_new_rows_that_all_have_one_label_are_refused(gate, label, cause):
    old = grades(0, 500)
    with pytest.raises(Refusal, match=cause):
        gate(old, *CLASSES)(old, grades(1, 300).assign(label=label))


def test_a_new_class_is_refused_only_if_it_harms_the_old_rows(gate):
    old, new = grades(0, 500), grades(1, 600)
    judge = gate(old, *CLASSES)
    assert "neither" in judge(old, new[:60].assign(distance=new.distance + 30, label="far"))
    with pytest.raises(Refusal, match=r"old rows left out .* label unknown, in 500 new rows"):
        judge(old, new.assign(label=new.label.mask(new.index >= 100, "unknown")))


def test_a_month_of_one_unknown_label_is_refused(gate):
    old = OLD.assign(label=np.where(OLD.label > 200, "high", "low"))
    with pytest.raises(Refusal, match="none of the labels, such as 'unknown'"):
        gate(old, *PRICES[1:])(old, NEW.assign(label="unknown"))


def test_drift_is_accepted_though_it_harms_the_old_rows(gate):
    old, new = rents(0, 500), rents(1, 400)
    judge = gate(old, *RENTS)
    assert "neither" in judge(old, new.assign(label=new.label * 1.3))
    assert "neither" in judge(old, new.assign(label=new.label + 60 * (new.distance - 6)))


@pytest.mark.parametrize("column", ["label", "area"])
def test_a_sorted_file_that_is_cut_is_refused_and_a_sample_is_not(gate, column):
    old = rents(0, 500).sort_values(column)
    judge = gate(old, *RENTS)
    with pytest.raises(Refusal, match=r"cut short: 190 of the champion's rows are gone"):
        judge(old[:310])
    assert "No row of the file is new" in judge(old.sample(350, random_state=0))


def test_a_few_new_rows_do_not_make_up_for_lost_classes(gate):
    old = grades(0, 500).sort_values("label")
    with pytest.raises(Refusal, match=r"no row has the label '[EF]'"):
        gate(old, *CLASSES)(grades(1, 99).query("label == 'A'")[:5], old[:325])


def test_a_series_may_wander_but_its_labels_may_not_be_shuffled(gate):
    steps = np.random.default_rng(1).normal(size=(600, 2))
    rows = pd.DataFrame(steps.cumsum(axis=0), columns=["x", "label"]).round(3)
    rows = rows.assign(label=rows.label + rows.x + 100, day=pd.date_range("2020", periods=600))
    judge, new = gate(rows[:500], *PRICES), rows[500:]
    assert "neither" in judge(rows)
    with pytest.raises(Refusal, match="came in runs"):
        judge(rows[:500], new.assign(label=np.random.default_rng(0).permutation(new.label)))


def test_eight_rows_show_a_thousandfold_unit(gate):
    old, new = rents(0, 500), rents(1, 8)
    judge = gate(old, *RENTS)
    assert "neither" in judge(old, new)
    with pytest.raises(Refusal, match="times smaller"):
        judge(old, new.assign(label=new.label / 1000))


def test_a_label_that_doubles_the_error_is_refused_though_the_tail_is_heavy(gate):
    old, new = (rents(seed, 500).assign(label=lambda t: np.exp(t.label / 150)) for seed in (0, 1))
    judge = gate(old, *RENTS)
    assert "neither" in judge(old, new[:100])
    with pytest.raises(Refusal, match="data row 501"):
        judge(old, new[:100].assign(label=new.label.mask(new.index == 0, 7 * old.label.max())))


def test_a_month_in_fahrenheit_is_refused_though_the_label_does_not_show_it(gate):
    old, new = (
        graded(n, rows).assign(noise=lambda t: t.noise * 15) for n, rows in ((1, 400), (2, 35))
    )
    with pytest.raises(Refusal, match=r"'noise' are about 3.* larger"):
        gate(old, *CLASSES)(old, new.assign(noise=new.noise * 1.8 + 32))
