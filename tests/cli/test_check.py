import re

import numpy as np
import pandas as pd
import pytest

from knnlab.model.card import load_card
from knnlab.model.examples import read_profile


def orders(month, rows=300):
    random = np.random.default_rng(month)
    amount = random.lognormal(3, 1, rows).round(2)
    return pd.DataFrame(
        {
            "order": [f"A{month}{number:04}" for number in range(rows)],
            "day": [f"2024-{month:02}-{day:02}" for day in random.integers(1, 29, rows)],
            "amount": amount,
            "age": random.integers(18, 80, rows),
            "town": random.choice(["Ulm", "Bonn"], rows),
            "label": np.where(amount > 30, "large", "small"),
        }
    )


@pytest.fixture
def command(shared_workspace, make_trial, tmp_path):
    """Runs a command on a model of January's orders and on some rows."""

    def run(name, rows, *options, ok=True):
        rows.to_csv(tmp_path / "new.csv", index=False)
        return shared_workspace.knnlab(
            name, tmp_path / "model", tmp_path / "new.csv", *options, ok=ok
        )

    make_trial(table=orders(1)).save_final_model(tmp_path / "model")
    return run


def test_next_month_passes_and_broken_columns_fail_by_name(command):
    rows = orders(2)
    printed = command("check", rows)
    assert "passes" in printed and "Score on 300 labelled rows" in printed
    assert "Warning" not in command("predict", rows)
    cents = rows.assign(amount=rows.amount * 100).drop(columns="label")
    for printed in (command("check", cents, ok=False), command("predict", cents)):
        assert "'amount' has a median of" in printed and "'age'" not in printed
    swapped = rows.rename(columns={"age": "amount", "amount": "age"})
    assert "swapped with 'age'" in command("check", swapped, ok=False)
    emptied = command("check", rows.assign(day=None, town=None), ok=False)
    assert "'day' is empty in 100%" in emptied and "'town' is empty in 100%" in emptied


def test_label_only_writes_the_id_and_the_label_under_its_name(command):
    rows = orders(2, 1).assign(note="x", amount=90.0).drop(columns="label")
    assert command("predict", rows, "--label-only").endswith("\norder,label\nA20000,large\n")
    unnamed = rows.drop(columns=["order", "note"])
    assert command("predict", unnamed, "--label-only").endswith("\nrow,label\n0,large\n")
    assert "Leave out --top" in command("predict", rows, "--label-only", "--top", 2, ok=False)


def houses(seed, rows):
    random = np.random.default_rng(seed)
    age, wage = random.uniform(20, 60, rows).round(2), random.lognormal(3, 0.3, rows).round(2)
    label = (10_000 * wage + random.normal(0, 10_000, rows)).round()
    return pd.DataFrame({"age": age, "wage": wage, "label": label})


@pytest.fixture
def check_houses(shared_workspace, make_trial, tmp_path):
    def run(rows, ok=True):
        rows.to_csv(tmp_path / "new.csv", index=False)
        return shared_workspace.knnlab("check", tmp_path / "model", tmp_path / "new.csv", ok=ok)

    trial = make_trial("task=regression", "features.columns=[wage]", table=houses(0, 400))
    run.validation_rmse = trial.trained.validation.labelled(trial.data).score("rmse")
    trial.save_final_model(tmp_path / "model")
    return run


def test_a_labelled_file_is_judged_against_the_validation_score(check_houses):
    rows = houses(1, 300)
    printed = check_houses(rows)
    assert f"Score in validation: rmse {check_houses.validation_rmse:,.0f}," in printed
    assert 85 <= int(re.search(r"intervals hold (\d+)% of the labels", printed)[1]) <= 96
    thousands = check_houses(rows.assign(label=rows.label / 1000), ok=False)
    assert "times smaller" in thousands and "hold 0% of the labels" in thousands
    noisy = rows.label + np.random.default_rng(0).normal(0, 25_000, 300)
    assert "far worse than in validation" in check_houses(rows.assign(label=noisy), ok=False)
    absurd = pd.concat([houses(0, 400), rows.assign(label=rows.label.mask(rows.index == 6, 1e9))])
    assert "data row 407 is 1,000,000,000" in check_houses(absurd, ok=False)


def test_wrong_labels_fail_though_they_lie_in_one_block(check_houses):
    rows = houses(1, 150)
    spoilt = rows.assign(label=rows.label.mask(rows.index >= 125, rows.label + 150_000))
    assert "do not fit the model" in check_houses(spoilt, ok=False)


def test_a_file_with_no_known_label_fails(shared_workspace, make_trial, tmp_path):
    rows = houses(0, 100).assign(label=["cheap", "dear"] * 50)
    make_trial(table=rows).save_final_model(tmp_path / "model")
    houses(1, 50).assign(label="unknown").to_csv(new := tmp_path / "new.csv", index=False)
    printed = shared_workspace.knnlab("check", tmp_path / "model", new, ok=False)
    assert "In the file, the model knows none of the labels" in printed


def test_a_few_rows_show_only_gross_faults(check_houses):
    rows = houses(1, 8)
    printed = check_houses(rows)
    assert "too few labelled rows to judge" in printed and "passes" not in printed
    assert "times smaller" in check_houses(rows.assign(label=rows.label / 1000), ok=False)


def test_a_column_that_is_no_feature_may_change(check_houses):
    rows = houses(1, 300).drop(columns="label")
    assert "passes" in check_houses(rows.assign(age=rows.age * 100))
    assert "'wage' has a median" in check_houses(rows.assign(wage=rows.wage * 100), ok=False)


@pytest.mark.parametrize(
    ("overrides", "checked"),
    [
        (["features.columns=[log10_wage]", "features.log10=[wage]"], {"wage"}),
        (["features.columns=[day_elapsed,age]"], {"day", "age"}),
        (["features.columns=[day_rate,log10_age]"], {"day_rate", "log10_age"}),
    ],
)
def test_the_columns_behind_the_chosen_features_are_checked(
    make_trial, tmp_path, overrides, checked
):
    table = houses(0, 60)
    table = table.assign(day=orders(1, 60).day, day_rate=table.age**2, log10_age=table.age**0.5)
    make_trial("task=regression", *overrides, table=table).save_final_model(tmp_path / "model")
    assert set(read_profile(tmp_path / "model", load_card(tmp_path / "model")).columns) == checked
