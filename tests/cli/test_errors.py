import json

import numpy as np
import pandas as pd
import pytest

from knnlab import open_project

ROWS = 600


@pytest.fixture(scope="module")
def shop(make_workspace):
    """`kind` follows x, except in the north, where it is random. So does the size of `price`."""
    rng, workspace = np.random.default_rng(0), make_workspace()
    x, region = rng.normal(size=ROWS), rng.choice(["north", "south", "east", "west"], ROWS)
    is_north = region == "north"
    table = pd.DataFrame(
        {
            "id": [f"=id\x1b[2J{number}" for number in range(ROWS)],
            "x": x,
            "region": region,
            "label": rng.choice(["u", "v"], ROWS),
            "kind": np.where(np.where(is_north, rng.normal(size=ROWS), x) > 0, "high", "low"),
            "price": 100 + 5 * x + rng.normal(size=ROWS) * np.where(is_north, 8, 1),
        }
    )
    table.loc[::50, ["kind", "price"]] = None  # so that a row's number is not its position
    table.to_csv(workspace.root / "shop.csv", index=False)
    columns = {"id": "identifier", "x": "number", "region": "category", "label": "category"}
    data = {"path": "shop.csv", "columns": columns, "other_columns": "ignore", "group": None}
    workspace.set_params(
        kinds={"data": data | {"target": "kind"}},
        prices={"task": "regression", "data": data | {"target": "price"}},
    )
    return workspace, table


def test_it_names_the_segment_and_the_mistakes(shop):
    workspace, _ = shop
    printed = workspace.knnlab("errors")
    assert "region is north" in printed
    assert "rows labelled “high” got the answer “low”" in printed
    assert "set to avoid" not in printed
    assert "Running it" not in workspace.knnlab("errors", "kinds")
    printed = workspace.knnlab("errors", "prices")
    assert "region is north" in printed
    assert "The largest errors" in printed
    assert "=id\\x1b[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("experiment", "target", "figure"),
    [("kinds", "kind", "confidence"), ("prices", "price", "residual")],
)
def test_the_api_gives_each_validated_row_and_no_test_row(shop, experiment, target, figure):
    workspace, table = shop
    project = open_project(workspace.root)
    lines, data = project.errors(experiment), project.data(experiment)
    assert lines["row"].tolist() == data.index[data["validates"]].tolist()
    own = table.loc[lines["row"]]
    assert [*lines][-6:] == ["label", "predicted", figure, "x", "region", "label_"]
    for name, in_file in {"id": "id", "label": target, "label_": "label", "x": "x"}.items():
        assert lines[name].tolist() == pytest.approx(own[in_file].tolist())
    if figure == "residual":
        assert lines["residual"].tolist() == (lines["label"] - lines["predicted"]).tolist()


def test_files_hold_the_suspects_or_a_columns_table(shop):
    workspace, table = shop
    printed = workspace.knnlab("errors", "--suspects", 7, "-o", "check.csv")
    found = pd.read_csv(workspace.root / "check.csv")
    assert [*found] == ["row", "id", "price", "label", "predicted", "confidence"]
    assert found["id"].tolist() == ("'" + table["id"][found["row"]]).tolist()
    assert len(found) == 7
    assert (found["label"] != found["predicted"]).all()
    assert f"{found['row'][0]}  " in printed
    assert "30 of its" in workspace.knnlab("errors", "prices", "--by", "id", "-o", "by.parquet")
    by_id = pd.read_parquet(workspace.root / "by.parquet").set_index("value")
    lines = open_project(workspace.root).errors("prices").set_index("id")
    assert by_id["bias"].to_dict() == (-lines["residual"]).to_dict()


def test_the_subjects_of_a_split_by_groups_can_be_compared(shop):
    workspace, _ = shop
    grouped = "split=group", "data.group=region", "model.class_weight=balanced"
    printed = workspace.knnlab("errors", "kinds", *grouped, "--by", "region")
    assert "Errors by “region”" in printed
    assert "set to avoid some mistakes" in printed


@pytest.mark.slow
def test_texts_are_shortened_on_screen_and_whole_in_files_as_vectors_are(shop):
    workspace, table = shop
    vectors = [f"[{number % 4}, 0.5]" for number in range(ROWS)]
    table = table.assign(note=table["region"] + " \x1b[2J and so on " + "w" * 300, place=vectors)
    table[["x", "note", "place", "kind"]].to_parquet(workspace.root / "notes.parquet")
    data = {"path": "notes.parquet", "target": "kind", "group": None}
    columns = {"x": "number", "note": "text", "place": "vector"}
    notes = json.dumps({"data": data | {"columns": columns}})
    (workspace.root / "conf/experiment/notes.yaml").write_text(notes)
    printed = workspace.knnlab("errors", "notes", "--suspects", 3)
    assert printed.count("north \\x1b[2J and so on") == printed.count("…") == 3
    assert "note is" not in workspace.knnlab("errors", "notes", "-o", "all.csv")
    lines = pd.read_csv(workspace.root / "all.csv")
    assert lines["note"].tolist() == table["note"][lines["row"]].tolist()
    assert [*map(json.loads, lines["place"])] == [[row % 4, 0.5] for row in lines["row"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--by", "regio"], "Did you mean 'region'"),
        (["--suspects", "0"], "1 or more"),
        (["kind"], "Did you mean 'kinds'"),
        (["kinds", "region"], "after --by"),
        (["-o", "shop.csv"], "training data"),
        (["-o", "params.yaml"], "project's own files"),
    ],
)
def test_a_wrong_request_names_its_fix(shop, words, message):
    assert message in shop[0].knnlab("errors", *words, ok=False)


@pytest.mark.slow
def test_it_reads_the_result_of_either_runner_without_fitting_again(workspace):
    workspace.build("dating")
    of_pipeline = workspace.knnlab("errors", "--suspects", 5)
    assert not list(workspace.root.glob(".knnlab/cache/*.zip"))
    score = workspace.metrics("model.k=9")["val_error_rate"]
    of_run = workspace.knnlab("errors", "model.k=9")
    assert f"{score:.1%}" in of_run
    assert "Running it" not in of_run + of_pipeline
    assert workspace.knnlab("errors", "model.k=4", "--suspects", 5).endswith(of_pipeline)
