"""Projects that earlier versions wrote still open, in another folder. See write_project.py."""

import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from knnlab import open_project
from knnlab.config.compose import compose
from knnlab.config.validate import validate
from knnlab.evaluation.metrics import LabelledPredictions
from knnlab.model.arrays import read_parquet_points
from knnlab.project import Project
from knnlab.tracking.location import Location
from knnlab.tracking.store import fetch, open_store

MODELS = {
    "heights": "knn",
    "iris": "svm",
    "checkins_reranked": "reranked",
    "diabetes": "knn",
    "virginica": "boosting",
    "renewals": "nca",
    "towns": "knn",
    "spending": "nca",
    "tickets": "nca",
    "messages": "linear",
}
FORMATS = ["format-1.zip", "format-2.zip", "format-3.zip", "format-4.zip", "format-5.zip"]


@pytest.fixture(scope="module", params=[*FORMATS, "format-3-nca.zip"])
def archive(request):
    with zipfile.ZipFile(Path(__file__).with_name(request.param)) as packed:
        yield packed


@pytest.fixture(scope="module")
def stored(archive, make_workspace, tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    archive.extractall(root)
    return replace(make_workspace(store=False), root=root)


@pytest.fixture
def models(stored):
    """Each stored experiment's kind of model. The first has the champion."""
    experiments = yaml.safe_load((stored.root / "params.yaml").read_bytes())["experiments"]
    return {name: MODELS[name] for name in experiments}


def assert_predicts_as_before(stored, model, experiment, output):
    rows = compose(Project(stored.root), [f"experiment={experiment}"]).data.path
    expected = pd.read_csv(stored.root / "expected" / f"{experiment}.csv")
    stored.knnlab("predict", model, rows, *["--top", 2] * ("top_2" in expected), "-o", output)
    pd.testing.assert_frame_equal(pd.read_csv(output), expected, atol=1e-3)


def test_the_config_composes(stored, models):
    for experiment in models:
        config = compose(Project(stored.root), [f"experiment={experiment}"])
        assert config.model.name == models[experiment]


def test_runs_and_their_artifacts_open(stored, models, tmp_path):
    runs = stored.runs()
    assert sorted(run.data.tags["kind"] for run in runs) == ["pipeline"] * len(models) + ["run"]
    with open_store(Location.of(stored.root)) as store:
        for run in runs:
            folder = fetch(store, run.info.artifact_uri, tmp_path)
            config = validate(yaml.safe_load((folder / "config.yaml").read_bytes()))
            assert config.model.name == run.data.params["model"]
            info = json.loads((folder / "result.json").read_bytes())
            assert info["fingerprint"] == run.data.tags["fingerprint"]
            LabelledPredictions.from_bytes((folder / "validation.npz").read_bytes())


def test_compare_lists_the_runs(stored, models):
    for experiment in models:
        (board,) = json.loads(stored.knnlab("compare", experiment, "--json"))["leaderboards"]
        listed = {line["run_ids"][0] for line in board["runs"] if line["verdict"] != "unknown"}
        assert listed == {run.info.run_id for run in stored.runs(experiment=experiment)}


def test_models_predict_as_before(stored, models, tmp_path):
    for experiment in models:
        (run,) = stored.runs(kind="pipeline", experiment=experiment)
        cards = sorted(stored.root.glob(f"**/{experiment}*/**/model.json"))
        assert cards
        names = (f"runs:/{run.info.run_id}/model", *(card.parent for card in cards))
        for number, model in enumerate(names):
            assert_predicts_as_before(stored, model, experiment, tmp_path / f"{number}.csv")


@pytest.mark.parametrize("archive", FORMATS, indirect=True)
def test_rerankers_answer_a_batch_as_before(archive, stored, tmp_path):
    """batch-answers.zip holds what each format's re-ranker answered in its own release."""
    (card,) = stored.root.glob("**/checkins_reranked*/**/model.json")
    rows, output = "data/samples/checkins-simulated.csv", tmp_path / "answers.csv"
    stored.knnlab("predict", card.parent, rows, "--top", 2, "model.batch_rounds=2", "-o", output)
    with zipfile.ZipFile(Path(__file__).with_name("batch-answers.zip")) as packed:
        expected = pd.read_csv(packed.open(f"{Path(archive.filename).stem}.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(output), expected, atol=1e-4)


def test_the_champion_predicts_as_before(stored, models, tmp_path):
    assert_predicts_as_before(stored, "champion", next(iter(models)), tmp_path / "answers.csv")


@pytest.mark.parametrize("model", ["format-1", "format-2"])
def test_categories_stored_one_hot_or_coded_predict_as_before(workspace, model, tmp_path):
    """The archive holds each format's model of one simulated table, and what it predicted."""
    with zipfile.ZipFile(Path(__file__).with_name("categories.zip")) as packed:
        packed.extractall(tmp_path)
    output = tmp_path / "answers.csv"
    workspace.knnlab("predict", tmp_path / model, tmp_path / "rows.csv", "--top", 2, "-o", output)
    for expected in (pd.read_csv(tmp_path / f"{name}.csv") for name in ("format-1", model)):
        pd.testing.assert_frame_equal(pd.read_csv(output)[expected.columns], expected, rtol=1e-12)


@pytest.mark.parametrize("archive", FORMATS, indirect=True)
def test_stored_models_check_files(stored, tmp_path):
    (run,) = stored.runs(kind="pipeline", experiment="iris")
    model, irises = f"runs:/{run.info.run_id}/model", stored.root / "data/examples/iris.csv"
    assert "passes" in stored.knnlab("check", model, irises)
    rows = pd.read_csv(irises)
    rows[name := rows.columns[0]] *= 10
    rows.to_csv(tmp_path / "millimetres.csv", index=False)
    assert repr(name) in stored.knnlab("check", model, tmp_path / "millimetres.csv", ok=False)


@pytest.mark.parametrize("archive", FORMATS[:3], indirect=True)  # which hold no validation rows
def test_a_stored_champion_judges_new_rows(archive, stored, tmp_path):
    archive.extractall(tmp_path / "project")
    project = replace(stored, root=tmp_path / "project")
    (run,) = project.runs(kind="pipeline", experiment="iris")
    project.knnlab("promote", run.info.run_id)
    old = pd.read_csv(file := project.root / "data/examples/iris.csv")
    new = old[::2].copy()
    new.iloc[:, :4] += np.random.default_rng(0).normal(0, 0.05, (75, 4))
    shuffled = new.assign(species=np.random.default_rng(0).permutation(new.species))
    shuffled.to_csv(rows := tmp_path / "new.csv", index=False)
    printed = project.knnlab("check", "champion", rows, "experiment=iris", ok=False)
    assert "as if shuffled" in printed and "Score in validation" in printed
    (card,) = project.root.glob("**/iris*/**/model.json")
    assert "holds no validation score" in project.knnlab("check", card.parent, rows)
    for added, word in ((shuffled, "as if shuffled"), (new, "Promoted")):
        pd.concat([old, added]).to_csv(file, index=False)
        project.job("experiment=iris")
        assert word in project.knnlab("promote", project.runs()[0].info.run_id, ok=added is new)


def test_the_archive_names_no_real_folder(archive):
    content = b"".join(map(archive.read, archive.namelist()))
    assert set(re.findall(rb"file://(/.{7})", content)) == {b"/project"}


def test_the_points_of_a_long_index_load():
    """Format 3 packs them, which no small project shows."""
    points = read_parquet_points(Path(__file__).with_name("format-3-points.parquet"))
    np.testing.assert_array_equal(points, np.arange(192).reshape(2, 3, 32) % 7 / 10)


def test_models_that_hold_no_ids_explain_their_answers(stored, models):
    for experiment in (name for name, kind in models.items() if kind in ("knn", "nca", "reranked")):
        folder = min(stored.root.glob(f"**/{experiment}*/**/model.json")).parent
        rows = pd.read_csv(
            stored.root / compose(Project(stored.root), [f"experiment={experiment}"]).data.path,
            nrows=3,
        )
        model = open_project(stored.root).load_model(folder)
        voters = model.explain(rows).groupby(level=0)
        assert voters["why"].count().tolist() == [1, 1, 1]
        assert model.describe(rows).str.contains(r"(?m)^  this row .*\(predicted\)").all()
        if models[experiment] != "reranked" and "top_1" in voters.obj:
            assert voters["top_1"].first().tolist() == model.predict(rows).tolist()
