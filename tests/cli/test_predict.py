import csv
import io
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io

from knnlab.config.compose import compose
from knnlab.data.checksums import write_checksums
from knnlab.project import Project
from knnlab.runner.trial import Trial

CHECKINS = "data/samples/checkins-simulated.csv"
DATING = "data/samples/dating-simulated.txt"
RERANKED = ("model=reranked", "model.position=[x,y]", "model.rerank.cuts=1")
LABELS = ["007", "NA", "=1+1", "-5", 'a,"b"', "猫"]


@pytest.fixture(scope="module")
def project(make_workspace):
    workspace = make_workspace()
    random = np.random.default_rng(0)
    kind = np.arange(120) % len(LABELS)
    pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(120)],
            "size": (kind * 10 + random.normal(size=120)).round(2),
            "colour": random.choice(["red", "@blue"], 120),
            "label": np.array(LABELS)[kind],
        }
    ).to_csv(workspace.root / "shop.csv", index=False)
    columns = {"id": "identifier", "size": "number", "colour": "category"}
    data = {"path": "shop.csv", "target": "label", "columns": columns, "group": None}
    workspace.set_params(
        dating={"data": {"path": DATING}},
        checkins={"data": {"path": CHECKINS}},
        shop={"data": data, "scaler": {"name": "none"}},
    )
    return workspace


@pytest.fixture
def predict(project, tmp_path):
    """Runs the command, and returns the file that it wrote, as text cells."""

    def run(*arguments):
        run.remarks = project.knnlab("predict", *arguments, "-o", tmp_path / "out.csv")
        return pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)

    return run


def build(workspace, folder, *overrides):
    place = Project(workspace.root)
    Trial(place, compose(place, overrides)).save_final_model(folder)
    return folder


def write(folder, text):
    (folder / "new.csv").write_text(text, encoding="utf-8")
    return folder / "new.csv"


def test_heights_are_explained_as_in_the_textbook(project):
    printed = project.knnlab("predict", "heights", "--row", "height=1.6", "--explain")
    assert "refitted on all labelled rows of heights.csv (15 rows)" in printed
    assert (
        "The answer is “short”: its 5 neighbours (the nearest training rows) voted 80% for “short” "
        "and 20% for “medium”."
    ) in " ".join(printed.split())
    assert sorted(line.split() for line in printed.splitlines() if line[2:3].isdigit()) == [
        ["0", "short", "20%", "1.6"],
        ["14", "medium", "20%", "1.75"],
        ["4", "short", "20%", "1.7"],
        ["6", "short", "20%", "1.6"],
        ["7", "short", "20%", "1.7"],
    ]


def test_the_iris_query_is_setosa_on_standard_output(project):
    row = "sepal_length=0.1,sepal_width=0.2,petal_length=0.3,petal_width=0.4"
    assert project.knnlab("predict", "iris", "--row", row).endswith(
        "row,top_1,unfamiliar\n0,setosa,false\n"
    )


def test_ids_and_labels_come_back_as_written_but_never_as_formulas(predict, tmp_path):
    ids = ["00042", "=cmd()", "-7", "+A1", "12345678901234567890", "x;=y"]
    lines = [f"{10 * place},green,{name},@{place}" for place, name in enumerate(ids)]
    table = predict("shop", write(tmp_path, "\n".join(["Size,COLOUR,ID,=note", *lines])))
    assert list(table) == ["id", "'=note", "top_1", "unfamiliar"]
    assert list(table["id"]) == ["00042", "'=cmd()", "-7", "'+A1", ids[4], "x;=y"]
    assert list(table["'=note"]) == [f"'@{place}" for place in range(6)]
    assert list(table["top_1"]) == ["007", "NA", "'=1+1", "-5", 'a,"b"', "猫"]
    assert "Score" not in predict.remarks
    assert "In 6 of the rows, 'colour' holds a category" in predict.remarks
    assert "such as 'green'" in predict.remarks


def test_truth_values_match_across_formats_and_folders_are_tables(project, predict, tmp_path):
    size, colour = np.arange(80) // 40, np.arange(80) % 2 == 0
    rows = pd.DataFrame({"id": range(80), "size": size, "colour": colour, "label": size == colour})
    rows.to_parquet(tmp_path / "parts", partition_cols=["colour"])
    rows.assign(size=size + 0.01).to_excel(tmp_path / "new.xlsx", index=False)
    model = build(project, tmp_path / "model", "experiment=shop", f"data.path={tmp_path}/parts")
    for new, score in (("new.xlsx", "accuracy 1.0000"), ("parts", "left out 80 labelled rows")):
        predict(model, tmp_path / new)
        assert score in predict.remarks


def test_parquet_keeps_text_unchanged_and_shares_as_numbers(project, tmp_path):
    rows, out = write(tmp_path, "size,colour\n20,red\n,red\n"), tmp_path / "out.parquet"
    project.knnlab("predict", "shop", rows, "--top", 2, "-o", out)
    table = pd.read_parquet(out)
    assert list(table) == ["row", "top_1", "share_1", "top_2", "share_2", "unfamiliar"]
    assert table.iloc[0].fillna("none").tolist() == [0, "=1+1", 1.0, "none", 0.0, False]
    assert len(table) == 2


def test_answers_and_score_equal_those_of_scikit_learn(project, predict, tmp_path):
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    project.knnlab("simulate", "dating", "--rows", 300, "--seed", 9, "-o", tmp_path / "new.txt")
    old, new = (
        pd.read_csv(path, sep="\t", header=None)
        for path in (project.root / DATING, tmp_path / "new.txt")
    )
    oracle = make_pipeline(MinMaxScaler(), KNeighborsClassifier(4, weights="distance"))
    oracle.fit(old[[0, 1, 2]], old[3])
    table = predict("dating", tmp_path / "new.txt", "--top", 1, "model.weights=distance")
    assert list(table["top_1"]) == list(oracle.predict(new[[0, 1, 2]]))
    shares = oracle.predict_proba(new[[0, 1, 2]]).max(axis=1)
    np.testing.assert_allclose(table["share_1"].astype(float), shares)
    assert f"accuracy {oracle.score(new[[0, 1, 2]], new[3]):.4f}" in predict.remarks
    assert "trained on" not in predict.remarks

    new[[0, 1, 2]].to_csv(tmp_path / "bare.txt", sep="\t", header=False, index=False)
    bare = predict("dating", tmp_path / "bare.txt", "--top", 1, "model.weights=distance")
    assert bare.equals(table)


def test_the_score_counts_unknown_labels_as_wrong_and_skips_gaps(predict, tmp_path):
    predict("shop", write(tmp_path, "size,colour,label\n0,red,007\n0,red,7\n0,red,\n"))
    assert "Score on 2 labelled rows: accuracy 0.5000" in predict.remarks
    assert "category" not in predict.remarks
    assert "1 of them have a label that the model does not know" in predict.remarks


def test_chunks_change_nothing_and_the_window_drops_no_row(project, predict, monkeypatch):
    x = pd.read_csv(project.root / CHECKINS)["x"]
    arguments = ("checkins", CHECKINS, "--top", 3, f"data.window={{x:[0,{x.median()}]}}")
    whole, remarks = predict(*arguments), predict.remarks
    assert list(whole["row_id"].astype(int)) == list(pd.read_csv(project.root / CHECKINS)["row_id"])
    inside = ((x > 0) & (x < x.median())).sum()
    assert f"Score on {len(x) - inside:,} labelled rows" in remarks
    assert f"Left out of the score: {inside:,} labelled rows" in remarks
    monkeypatch.setattr("knnlab.data.read.delimited.BLOCK_CHARACTERS", 50_000)
    assert predict(*arguments).equals(whole)
    assert predict.remarks == remarks


def test_a_kaggle_submission_has_three_different_ids_a_row(project, predict, tmp_path):
    test = pd.read_csv(project.root / CHECKINS).drop(columns="place_id")[:500]
    test.assign(x=test["x"] + 0.001).to_csv(tmp_path / "test.csv", index=False)
    top = predict("checkins", tmp_path / "test.csv", "--top", 3, "model.k=3")
    assert (top["top_3"] == "").any()
    predict("checkins", tmp_path / "test.csv", "--kaggle", "model.k=3")
    header, *lines = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "row_id,place_id"
    for line, row in zip(lines, top.itertuples(), strict=True):
        assert line.startswith(f"{row.row_id},{row.top_1} {row.top_2} {row.top_3}".strip())
        assert len(set(line.split(",")[1].split(" "))) == 3


@pytest.mark.parametrize(
    "overrides",
    [
        ("model.weights=gaussian", "model.class_weight=balanced", "model.reduce=edit"),
        ("model=sklearn_knn", "model.weights=distance", "model.power=2"),
        ("data.window={gaming_percent:[3,12]}",),
    ],
)
def test_explanations_show_the_files_rows_and_add_up_to_the_share(
    project, predict, overrides, monkeypatch
):
    monkeypatch.setattr("knnlab.model.examples._GROUP_ROWS", 64)
    rows = [f"flyer_miles={n * 7000},gaming_percent={n},ice_cream_litres=1" for n in range(10)]
    table = predict("dating", *(f"--row={row}" for row in rows), "--explain", *overrides)
    original = pd.read_csv(project.root / DATING, sep="\t", header=None)
    shown = original.loc[table["training_row"].astype(int)]
    inputs = ["flyer_miles", "gaming_percent", "ice_cream_litres"]
    np.testing.assert_allclose(table[inputs].astype(float), shown[[0, 1, 2]])
    assert list(table["liking"]) == list(shown[3])
    assert list(table["neighbor"]) == list("1234") * 10
    for _, near in table.astype({"vote": float, "distance": float}).groupby("row"):
        assert near["distance"].is_monotonic_increasing
        share = near["vote"][near["liking"] == near["top_1"]].sum() / near["vote"].sum()
        assert share == pytest.approx(float(near["share_1"].iloc[0]))


@pytest.mark.slow
def test_batch_mode_is_off_unless_asked_for_and_ignores_chunks(
    project, predict, tmp_path, monkeypatch
):
    overrides = ("experiment=checkins", *RERANKED, "model.batch_rounds=2")
    model = build(project, tmp_path / "model", *overrides)
    rows = pd.read_csv(project.root / CHECKINS).drop(columns="place_id")[:2000]
    rows = rows.assign(time=rows["time"] // 5 + 790_000)
    rows.to_csv(tmp_path / "all.csv", index=False)
    rows[:50].to_csv(tmp_path / "few.csv", index=False)
    alone = predict(model, tmp_path / "all.csv", "--top", 2)
    few = predict(model, tmp_path / "few.csv", "--top", 2)
    assert list(few["top_1"]) == list(alone["top_1"][:50])
    batch = predict(model, tmp_path / "all.csv", "--top", 2, "model.batch_rounds=2")
    assert (batch["top_1"] != alone["top_1"]).any()
    monkeypatch.setattr("knnlab.data.read.delimited.BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr("knnlab.commands.predict.command.MAX_CELLS", 1_000)
    assert predict(model, tmp_path / "all.csv", "--top", 2, "model.batch_rounds=2").equals(batch)
    explained = predict(model, tmp_path / "few.csv", "--explain")
    assert list(explained["top_1"][::44]) == list(few["top_1"])


def test_the_pipelines_model_is_used_only_while_it_is_current(workspace):
    workspace.set_params(heights={"data": {"path": "data/examples/heights.csv"}})
    for stage in ("configure", "prepare", "featurize", "split", "train"):
        workspace.knnlab("stage", stage, "heights")
    command = ("predict", "heights", "--row", "height=1.6", "--top", 1)
    printed = workspace.knnlab(*command)
    assert "Fitting" not in printed and printed.endswith("short,0.8,false\n")
    assert workspace.knnlab(*command, "model.k=2").endswith("short,1,false\n")
    with (workspace.root / "data/examples/heights.csv").open("a") as file:
        file.write("1.6,tall\n1.61,tall\n1.59,tall\n")
    assert workspace.knnlab(*command).endswith("tall,0.6,false\n")


def test_format_overrides_describe_the_new_file(project, predict, tmp_path):
    rows = write(tmp_path, "height;who\n1,900;a\n")
    assert "data.format.decimal" in project.knnlab("predict", "heights", rows, ok=False)
    assert list(predict("heights", rows, "data.format.decimal=,")["top_1"]) == ["medium"]


def test_a_bad_cell_late_in_the_file_leaves_no_output(project, tmp_path, monkeypatch):
    monkeypatch.setattr("knnlab.data.read.delimited.BLOCK_CHARACTERS", 10_000)
    rows = write(tmp_path, "size,colour\n" + "1,red\n" * 5000 + "huge,red\n")
    (out := tmp_path / "out.csv").write_text("earlier")
    assert "line 5002" in project.knnlab("predict", "shop", rows, "-o", out, ok=False)
    assert out.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [rows, out]
    assert "top_1" not in project.knnlab("predict", "shop", rows, ok=False)


def test_neither_the_input_nor_the_training_file_is_written_over(project, tmp_path):
    rows, before = write(tmp_path, "size,colour\n1,red\n"), (project.root / "shop.csv").read_bytes()
    (tmp_path / "link.csv").symlink_to(rows)
    for out, cause in ((tmp_path / "link.csv", "being read"), ("shop.csv", "training data")):
        assert cause in project.knnlab("predict", "shop", rows, "-o", out, ok=False)
    assert rows.read_text() == "size,colour\n1,red\n"
    assert (project.root / "shop.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("shop", "--row", "size=1"), "no column 'colour'"),
        (("shop", "data/examples/heights.csv"), "no column 'size'"),
        (("shop", "--row", "size=1,size=2"), "each column once"),
        (("shop",), "Give one FILE"),
        (("shop", "nowhere.csv"), "nowhere.csv is not a file"),
        (("shops", "shop.csv"), "Did you mean 'shop'"),
        (("conf", "shop.csv"), "no whole knnlab model"),
        (("conf", "shop.csv", "model.k=3"), "already built"),
        (("shop", "shop.csv", "--top", 0), "--top must lie"),
        (("shop", "shop.csv", "-o", "out.xlsx"), "does not write .xlsx"),
        (("shop", "shop.csv", "--explain", "model=majority"), "model=majority has none"),
        (("shop", "shop.csv", "model.batch_rounds=2"), "needs model=reranked"),
        (("shop", "shop.csv", "model.batch_rounds=-1"), "cannot be -1"),
        (("checkins", "--row", "x=1,y=1,accuracy=9,time=5", "--kaggle"), "column 'row_id'"),
        (("champion", "shop.csv"), "no champion yet"),
        (("models:/shop@champion", "shop.csv"), "has no model"),
        (("models:/a/b/c/d", "shop.csv"), "has no model"),
        (("runs:/123/model", "shop.csv"), "has no model"),
    ],
)
def test_a_mistake_is_named(project, arguments, cause):
    assert cause in project.knnlab("predict", *arguments, ok=False)


def test_a_skops_file_loads_only_types_that_the_project_trusts(workspace, tmp_path):
    model = build(workspace, tmp_path / "model", "experiment=heights", "model=majority")
    classifier = skops.io.load(model / "classifier.skops")
    classifier.extra_ = shutil.which
    skops.io.dump(classifier, model / "classifier.skops")
    write_checksums(model)
    command = ("predict", model, "--row", "height=2")
    assert "does not trust: shutil.which" in workspace.knnlab(*command, ok=False)
    config = workspace.root / "conf/config.yaml"
    config.write_text(config.read_text().replace("_types: []", "_types: [shutil.which]"))
    assert workspace.knnlab(*command).endswith("0,medium,false\n")


def test_code_that_a_model_names_or_brings_is_not_run(project, tmp_path):
    outer, marker = tmp_path / "download", tmp_path / "ran"
    model = build(project, outer / "data/model", "experiment=heights")
    for folder in ("code", "src", "conf"):
        (outer / folder).mkdir()
        (outer / folder / "brought.py").write_text(f"open({str(marker)!r}, 'w')")
    (outer / "params.yaml").touch()
    flavor = {"loader_module": "brought", "code": "code", "data": "data/model"}
    (outer / "MLmodel").write_text(json.dumps({"flavors": {"python_function": flavor}}))
    command = ("predict", outer, "--row", "height=1.6")
    assert project.knnlab(*command).endswith("0,short,false\n")
    card = json.loads((model / "model.json").read_text())
    for step in ("os.system", "brought.step"):
        card["features"]["custom"] = [step]
        (model / "model.json").write_text(json.dumps(card))
        write_checksums(model)
        assert "not a function of this project's src/" in project.knnlab(*command, ok=False)
    assert not marker.exists()


def test_a_custom_step_that_now_gives_other_values_is_refused(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_step(formula):
        (workspace.root / "src").mkdir(exist_ok=True)
        code = f"def add(rows):\n    return ({formula}).to_frame('more')\n"
        (workspace.root / "src/own_step.py").write_text(code)
        sys.modules.pop("own_step", None)

    write_step("rows.height * 2")
    overrides = ("experiment=heights", "features.custom=[own_step.add]")
    command = ("predict", build(workspace, tmp_path / "model", *overrides), "--row", "height=1.6")
    write_step("rows.height + rows.height")
    assert workspace.knnlab(*command).endswith("0,short,false\n")
    write_step("rows.height * 3")
    assert "now gives other values" in workspace.knnlab(*command, ok=False)


OWN_ESTIMATORS = """
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from own_helper import moved

class Scaler(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self
    def transform(self, X):
        return moved(X)

class Classifier(KNeighborsClassifier):
    def predict_proba(self, X):
        return super().predict_proba(moved(X))

class Regressor(KNeighborsRegressor):
    def predict(self, X):
        return super().predict(moved(X))
"""


@pytest.mark.parametrize(
    ("experiment", "group", "name"),
    [
        ("iris", "scaler", "Scaler"),
        ("iris", "model", "Classifier"),
        ("diabetes", "model", "Regressor"),
    ],
)
def test_an_own_estimator_whose_helper_was_edited_is_refused(
    workspace, tmp_path, experiment, group, name
):
    def with_helper(formula):
        (place.src / "own_helper.py").write_text(f"def moved(X):\n    return {formula}\n")
        return place.fresh_modules()

    place, folder = Project(workspace.root), tmp_path / "model"
    place.src.mkdir()
    (place.src / "own.py").write_text(OWN_ESTIMATORS)
    own = (f"{group}=sklearn", f"{group}._target_=own.{name}")
    command = ("predict", folder, f"data/examples/{experiment}.csv")
    with with_helper("X"):
        build(workspace, folder, f"experiment={experiment}", *own)
    with with_helper("X + 0"):
        workspace.knnlab(*command)
    with with_helper("-X"):
        refusal = workspace.knnlab(*command, ok=False)
    assert name in refusal and "now gives other values" in refusal


def test_explanations_written_as_csv_hold_no_formula(project, tmp_path):
    project.knnlab("predict", "shop", "shop.csv", "--explain", "-o", tmp_path / "out.csv")
    cells = {c for row in csv.reader(io.StringIO((tmp_path / "out.csv").read_text())) for c in row}
    assert {"'=1+1", "'@blue", "-5"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@pytest.mark.parametrize("out", ["params.yaml", "conf/config.yaml", "shop.csv"])
def test_no_file_of_the_project_is_written_over_by_any_model(project, out):
    before = (project.root / out).read_bytes()
    printed = project.knnlab("predict", "heights", "--row", "height=1.6", "-o", out, ok=False)
    assert "Give -o another name" in printed
    assert (project.root / out).read_bytes() == before


def test_a_labelled_file_is_scored_by_the_projects_objective_of_today(project, tmp_path):
    model = build(project, tmp_path / "model", "experiment=shop", "objective=f1_macro")
    printed = project.knnlab("predict", model, write(tmp_path, "size,colour,label\n0,red,007\n"))
    assert "labelled rows: accuracy" in printed and "f1_macro" not in printed


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["short.", "tall."], "'short.' looks like 'short'"),
        (["short", "'Tall'"], "looks like 'tall'"),
        (["0", "1"], "knows none of the labels"),
    ],
)
def test_labels_spelt_another_way_get_predictions_but_no_score(predict, tmp_path, labels, cause):
    rows = write(tmp_path, "height,class\n1.6,{}\n2.2,{}\n".format(*labels))
    assert len(predict("heights", rows)) == 2
    assert cause in predict.remarks
    assert "accuracy" not in predict.remarks


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [((), "-1"), (("objective=map_at_3",), "-1 1"), (("--top", 3), "-1 1")],
)
def test_a_submission_has_the_labels_that_the_objective_scores_as_written(
    project, predict, tmp_path, arguments, labels
):
    lines = [f"{x}.5,{-1 if x < 20 else 1}" for x in range(40)]
    (signs := project.root / "signs.csv").write_text("\n".join(["height,class", *lines]))
    rows = write(tmp_path, "id,height\n-a7,3\n=f(),3\n")
    table = predict("heights", rows, "--kaggle", f"data.path={signs}", *arguments)
    assert table.to_numpy().tolist() == [["-a7", labels], ["'=f()", labels]]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
@pytest.mark.parametrize("cache", [".dvc/cache", "../shared-cache"])
def test_a_link_into_a_cache_is_replaced_and_the_entry_kept(project, link, cache):
    entry, out = project.root / cache / "entry", project.root / "linked.csv"
    entry.parent.mkdir(exist_ok=True)
    entry.write_text("cached")
    out.unlink(missing_ok=True)
    getattr(out, link)(entry)
    project.knnlab("predict", "heights", "--row", "height=1.6", "-o", out)
    assert (entry.read_text(), out.read_text()) == (
        "cached",
        "row,top_1,unfamiliar\n0,short,false\n",
    )


def test_an_open_stream_is_written_to_even_if_it_leads_to_a_file(project, tmp_path):
    with (tmp_path / "out.csv").open("w") as file:
        out = f"/dev/fd/{file.fileno()}"
        project.knnlab("predict", "heights", "--row", "height=1.6", "-o", out)
    assert (tmp_path / "out.csv").read_text() == "row,top_1,unfamiliar\n0,short,false\n"
