"""A second file as the test set, and identifiers for custom steps."""

import json

import numpy as np
import pandas as pd
import pytest

from knnlab.config.overrides import quote
from knnlab.errors import UserError


def rows(count, seed):
    random = np.random.default_rng(seed)
    x, town = random.normal(size=count), random.choice(list("abc"), count)
    return pd.DataFrame({"x": x, "z": random.normal(size=count), "town": town, "label": x > 0})


@pytest.fixture
def against(run_trial, tmp_path):
    def run(test):
        test.to_csv(tmp_path / "test.csv", index=False)
        path = quote(str(tmp_path / "test.csv"))
        result = run_trial("split=file", f"split.path={path}", table=rows(200, 0))
        return result, pd.read_parquet(result.folder / "predictions.parquet")

    return run


def test_one_file_trains_and_the_other_is_scored_under_its_own_row_numbers(against):
    test = rows(50, 1).assign(town="new")[["label", "town", "z", "x"]]
    result, predictions = against(test)
    assert (result.metrics["n_train"], result.metrics["n_test"]) == (200, 50)
    assert predictions["row"].tolist() == list(range(50))
    assert predictions["label"].tolist() == test["label"].astype(str).tolist()
    flipped, same = against(test.assign(label=~test["label"]))
    assert same["top_1"].equals(predictions["top_1"])
    assert flipped.metrics["accuracy"] == pytest.approx(1 - result.metrics["accuracy"])
    assert flipped.info.split_hash != result.info.split_hash


def test_records_in_both_files_are_counted_and_the_others_scored(against):
    both = against(pd.concat([rows(50, 1), rows(200, 0).head(7)]))[0].metrics
    assert (both["n_train"], both["n_test_in_both"]) == (200, 7)
    assert both["accuracy_new_rows"] == against(rows(50, 1))[0].metrics["accuracy"]


def test_a_test_file_with_other_labels_or_none_is_refused(against):
    with pytest.raises(UserError, match="spelt the same"):
        against(rows(50, 1).astype({"label": str}).replace({"label": {"True": "y", "False": "n"}}))
    with pytest.raises(UserError, match="'label'"):
        against(rows(50, 1).drop(columns="label"))


def test_a_step_reads_a_name_and_new_rows_need_no_other_identifier(workspace):
    (workspace.root / "src").mkdir()
    (workspace.root / "src/titles.py").write_text(
        "def title(rows):\n    return rows['name'].str.extract(r'(?P<title>\\w+)\\.')\n"
    )
    table = rows(120, 0)[["z", "label"]].assign(ticket=[f"T-{row}" for row in range(120)])
    titles = np.where(table["label"], np.where(table.index % 2, "Ms", "Mrs"), "Mr")
    table["name"] = [f"{title}. Doe {row}" for row, title in enumerate(titles)]
    table.to_csv(workspace.root / "t.csv", index=False)
    data = {"path": "t.csv", "target": "label"}
    workspace.set_params(own={"data": data, "features": {"custom": ["titles.title"]}})
    workspace.build("own")
    assert json.loads((workspace.root / "results/own/metrics.json").read_text())["accuracy"] > 0.9
    assert "True" in workspace.knnlab("predict", "own", "--row", "z=0,name=Mrs. Poe")
    assert "'name'" in workspace.knnlab("predict", "own", "--row", "z=0", ok=False)
