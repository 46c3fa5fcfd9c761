import numpy as np
import pandas as pd
import pytest

from knnlab.commands.new.plan import make_plan
from knnlab.commands.new.task import choose_task
from knnlab.data.format import FileFormat
from knnlab.data.infer.profile import profile_table
from knnlab.errors import UserError

RANDOM = np.random.default_rng(0)
X = RANDOM.random(1500)
BAND = (X * 30).astype(int)
CLASSES = {
    "rating": (X * 10).round(),
    "half stars": (X * 10).round() / 2,
    "numbered classes": RANDOM.permutation(30)[BAND],
    "numbered classes without signal": RANDOM.integers(0, 30, 1500),
    "postcodes in order": np.sort(RANDOM.integers(10_000, 99_999, 30))[BAND],
    "long ids": RANDOM.integers(10**9, 10**10, 900)[(X * 900).astype(int)],
    "padded": [f"{band:03}" for band in BAND],
}
NUMBERS = {
    "measurement": RANDOM.normal(size=1500).round(1),
    "age": 18 + BAND,
    "count": RANDOM.poisson(5 + 8 * X),
    "count without signal": RANDOM.poisson(12, 1500),
    "round prices": (200 + BAND * 7 + RANDOM.integers(0, 30, 1500)) * 1000,
    "seconds since 1970": 1_700_000_000 + (X * 9000).astype(int),
    "money": [f"${value:,.2f}" for value in X * 5000],
}
NUMBERS |= {
    "rare events": RANDOM.poisson(0.8, 1500),
    "small count": RANDOM.poisson(np.exp(1.5 * X)),
    "small count with extra zeros": RANDOM.poisson(3, 1500) * (RANDOM.random(1500) < 0.6),
}
HOURS = [0, 1, 2, 3, 4, 5, 6, 8, 16, 24, 32, 40, 48, 64, 80, 120]
OFTEN = np.array([9, 20, 30, 20, 15, 2, 1, 40, 4, 3, 2, 2, 1, 1, 1, 1])
NUMBERS |= {
    "heaped hours": RANDOM.choice(HOURS, 1500, p=OFTEN / OFTEN.sum()),
    "age without signal": RANDOM.integers(18, 80, 1500),
    "mostly zero, without signal": RANDOM.integers(70, 300, 1500) * (RANDOM.random(1500) < 0.3),
    "durations": [f"{n // 60}h {n % 60}m" for n in (X * 900).astype(int)],
    "with a unit": [f"{value:.1f} kg" for value in X * 90],
}
CLASSES |= {
    "scattered codes": RANDOM.permutation(HOURS)[(X * 16).astype(int)],
    "digits": RANDOM.integers(0, 10, 1500),
    "stars": RANDOM.choice(5, 1500, p=[0.4, 0.3, 0.2, 0.09, 0.01]) + 1,
    "wine quality": RANDOM.choice(7, 1500, p=[0.01, 0.03, 0.3, 0.44, 0.18, 0.035, 0.005]) + 3,
    "codes by frequency": np.searchsorted([0.4, 0.65, 0.8, 0.9, 0.96, 0.99], X),
}


def written(labels, folder):
    table = pd.DataFrame({"x": X, "y": np.random.default_rng(1).random(1500), "label": labels})
    table.to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@pytest.mark.parametrize("kind", [*CLASSES, *NUMBERS])
def test_the_task_follows_from_the_values(kind, tmp_path):
    path = written((CLASSES | NUMBERS)[kind], tmp_path)
    task = choose_task(path, profile_table(path, "label", FileFormat()))
    assert task.value == ("regression" if kind in NUMBERS else "classification"), task.reason


@pytest.mark.parametrize(
    ("kind", "overrides", "objective"),
    [
        ("count", [], "rmse"),
        ("age", ["task=classification"], "accuracy"),
        ("rating", ["task=regression"], "rmse"),
        ("rating", ["objective=mae"], "mae"),
    ],
)
def test_the_plan_follows_the_task(kind, overrides, objective, tmp_path):
    plan = make_plan(written((CLASSES | NUMBERS)[kind], tmp_path), "label", overrides)
    assert plan.section.settings["objective"].value.endswith(objective)


def test_a_word_among_measurements_is_named(tmp_path):
    with pytest.raises(UserError, match="line 3, column 'label': 'oops'"):
        make_plan(written([X[0], "oops", *X[2:]], tmp_path), "label", [])
