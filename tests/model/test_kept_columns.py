"""A model keeps only those columns of the training rows that it uses."""

import numpy as np
import pandas as pd
import pytest

from knnlab import open_project
from knnlab.model.examples import example_columns, read_probe
from knnlab.project import Project

STEP = "def add(rows):\n    return (rows['member'] == 'TRUE').to_frame('is_member')\n"


@pytest.mark.parametrize(
    ("overrides", "kept"),
    [
        (["features.columns=[log10_wage]", "features.log10=[wage]"], ["wage"]),
        (
            ["features.columns=[wage,is_member]", "features.custom=[membership.add]"],
            ["wage", "member"],
        ),
    ],
)
def test_a_column_that_makes_no_feature_is_not_kept(
    make_trial, shared_workspace, tmp_path, overrides, kept
):
    random, root = np.random.default_rng(0), shared_workspace.root
    (root / "src").mkdir(exist_ok=True)
    (root / "src/membership.py").write_text(STEP)
    rows = pd.DataFrame(
        {
            "age": random.uniform(20, 60, 90),
            "wage": random.uniform(20, 60, 90),
            "member": random.choice(["TRUE", "FALSE"], 90),
            "illness": random.choice(["gout", "mumps"], 90),
        }
    )
    rows["label"] = np.where((rows["member"] == "TRUE") & (rows["wage"] > 30), "in", "out")
    with Project(root).fresh_modules():
        make_trial(*overrides, table=rows).save_final_model(folder := tmp_path / "model")
        rows[:2].to_csv(tmp_path / "new.csv", index=False)
        printed = shared_workspace.knnlab("predict", folder, tmp_path / "new.csv", "--explain")
    assert example_columns(folder) == kept == list(read_probe(folder)[0].dropna(axis=1))
    assert not [file for file in folder.glob("*.*") if b"mumps" in file.read_bytes()]
    assert "wage" in printed and "illness" not in printed
    model = open_project(root).load_model(folder)
    assert model.predict_top(rows.assign(member=rows["member"] == "TRUE")).equals(
        model.predict_top(rows)
    )
