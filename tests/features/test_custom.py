import sys

import numpy as np
import pandas as pd
import pytest

from knnlab.errors import UserError
from knnlab.features.custom import check_row_by_row
from knnlab.project import Project

LEAKS = [
    "r.x.fillna(r.x.mean())",
    "r.x.fillna(r.x.median())",
    "r.x.ffill()",
    "r.x.interpolate()",
    "r.x.fillna(r.groupby('town').x.transform('median'))",
    "r.town.fillna(r.town.mode()[0])",
    "r.x.clip(upper=r.x.quantile(0.999))",
    "r.x.mask(r.x < r.x.mean() - 4 * r.x.std())",
    "r.town.astype('str').where(r.groupby('town').x.transform('size') > 3, 'other')",
    "r.town.cat.codes",
    "r.n.replace(0, r.n.median())",
    "(1 / (r.n - 3).replace(0, np.nan)).fillna(r.n.mean())",
    "r.x.duplicated()",
]
ROW_BY_ROW = [
    "r.x.fillna(0).clip(-2, 2) * r.n",
    "r.town.str.upper()",
    "r.town.isna() | (r.town == 'Ulm')",
    "pd.cut(r.x, [-9, 0, 1])",
    "r.day.dt.month",
    "r[['x', 'n']].mean(axis=1)",
    "r[['x', 'n']] @ np.array([1e6 / 3, 0.1])",
]


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    random, size = np.random.default_rng(1), 2000
    rows = pd.DataFrame(
        {
            "x": random.normal(size=size),
            "n": random.integers(-2, 9, size).astype(float),
            "town": random.choice(["Ulm", "Bonn"], size),
            "day": pd.date_range("2020-01-01", periods=size),
        }
    )
    rows.loc[[77, 301, 1234], "x"] = [np.nan, -8, rows.x[5]]
    rows.loc[[411, 902], "town"] = [None, "Hof"]

    def run(formula):
        (tmp_path / "src").mkdir()
        code = f"import numpy as np, pandas as pd\ndef step(r): return ({formula}).to_frame('new')"
        (tmp_path / "src/probed.py").write_text(code)
        check_row_by_row("probed.step", rows.astype({"town": "category"}), Project(tmp_path))

    yield run
    sys.modules.pop("probed", None)


@pytest.mark.parametrize("formula", LEAKS)
def test_a_step_that_uses_other_rows_is_refused_however_few_rows_it_changes(check, formula):
    with pytest.raises(UserError, match=r"\balone"):
        check(formula)


@pytest.mark.parametrize("formula", ROW_BY_ROW)
def test_a_step_that_works_row_by_row_is_not_refused(check, formula):
    check(formula)
