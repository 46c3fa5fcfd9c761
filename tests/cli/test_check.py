import numpy as np
import pandas as pd
import pytest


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


@pytest.mark.parametrize("has_profile", [True, False])
def test_next_month_passes_and_broken_columns_fail_by_name(command, tmp_path, has_profile):
    if not has_profile:
        (tmp_path / "model/profile.json").unlink()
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
