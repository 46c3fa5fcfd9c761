"""A project from `knnlab new`, run with the installed knnlab. .ci/check-install covers `make`."""

import json
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from knnlab.tracking.ownership import project_id

FILE, TARGET = "访问 [1] ${x}.csv", "${label}"


def visits():
    random = np.random.default_rng(0)
    patient = np.arange(240) // 4
    ill = patient % 4 == 0
    first, second = ill * 3 + random.normal(size=(2, 60))[:, patient]  # each patient's own
    return pd.DataFrame(
        {
            "Patient ID": [f"P{number:03}" for number in patient],
            "Visit date": pd.date_range("2022-01-01", periods=240).strftime("%d.%m.%Y"),
            "城市": random.choice(["北京", "NA", ""], 240),
            "no": random.choice(["yes", "no"], 240),
            "007": first + random.normal(0, 0.02, 240),
            "${bp} [mm Hg]": np.where(patient % 9 == 1, np.nan, second),
            "code": ill * 1,
            TARGET: np.where(ill, "ill", "well"),
        }
    )


@pytest.fixture(scope="module")
def outer(make_workspace):
    """Another git and DVC repository, for the new project to lie in."""
    outer = make_workspace(store=False)
    (outer.root / ".gitignore").write_text("data/\n*.lock\nresults/\n*.csv\n")
    return outer


@pytest.fixture(scope="module")
def made(outer):
    root = outer.root / "my study"
    root.mkdir()
    visits().to_csv(root / FILE, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    printed = outer.knnlab("new", root, "--data", root / FILE, "--target", TARGET, "model=knn")
    yield replace(outer, root=root), printed
    sys.modules.pop("custom_features", None)


@pytest.fixture
def project(made):
    return made[0]


def test_it_says_what_it_chose_and_why(made):
    lines = [" ".join(line.split()) for line in made[1].splitlines()]
    for start in (
        "Patient ID identifier left out: an id that repeats",
        "Visit date time",
        "城市 category 2 different values",
        "007 number",
        "code identifier left out: it only renames the label",
        "split group each subject's rows stay on one side",
        "data.group Patient ID 60 different values",
        "objective balanced_accuracy the classes are uneven",
    ):
        assert any(line.startswith(start) for line in lines), made[1]


def test_it_names_next_steps_that_need_no_second_install(made):
    project, printed = made
    assert f"\n  cd '{project.root}'\n  dvc repro\n" in printed


def test_git_holds_the_project_and_dvc_the_data(project):
    tracked = project.shell("git", "-c", "core.quotePath=off", "ls-files").splitlines()
    (pointer,) = (name for name in tracked if "访问" in name)
    assert pointer.startswith("data/raw/") and pointer.endswith(".dvc")
    copy = project.root / pointer.removesuffix(".dvc")
    assert copy.read_bytes() == (project.root / FILE).read_bytes()
    assert not [name for name in tracked if "dating" in name or "checkins" in name]
    workflow = yaml.safe_load((project.root / ".github/workflows/ci.yml").read_text())
    assert {"run": "make test"} in workflow["jobs"]["check"]["steps"]
    (needs,) = tomllib.loads((project.root / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    assert needs.startswith("knnlab @ ")


def test_it_is_a_subdirectory_project_of_the_repository_around_it(project, outer):
    project.shell("make", ".git")
    assert not (project.root / ".git").exists()
    assert "my study/dvc.yaml" in outer.shell("git", "ls-tree", "-r", "HEAD")
    assert outer.shell("git", "status", "--short", "--untracked-files=no") == " M .gitignore\n"
    assert project_id(project.root).startswith("my-study-")


def test_it_is_lint_clean(project):
    project.shell("ruff", "check")
    project.shell("ruff", "format", "--check")


def test_pipeline_runs_and_takes_an_experiment_and_a_step(project):
    project.shell("dvc", "repro")
    first = json.loads((project.root / "results/main/metrics.json").read_text())
    assert first["val_balanced_accuracy"] > 0.9
    assert project.metrics("features.custom=[]") == first

    params = project.root / "params.yaml"
    section = params.read_text().partition("  main:\n")[2]
    params.write_text(f"{params.read_text()}  second:\n{section.replace(' k: 5', ' k: 1')}")
    project.job("experiment=second")
    (run,) = project.runs(experiment="second")
    assert (run.data.params["model.k"], run.data.params["split"]) == ("1", "group")

    step = project.root / "src/custom_features.py"
    step.write_text(step.read_text().replace("= []", '= [("007", "${bp} [mm Hg]")]'))
    del sys.modules["custom_features"]
    project.knnlab("stage", "configure", "main")
    out_of_date = json.loads(project.shell("dvc", "status", "--json"))
    assert {"featurize@main", "evaluate@second"} <= out_of_date.keys()
    assert "prepare@main" not in out_of_date
    project.knnlab("stage", "featurize", "main")
    features = pd.read_parquet(project.root / "data/stages/main/features.parquet")
    assert "007_per_${bp} [mm Hg]" in features


def test_a_bad_last_row_is_refused_and_leaves_nothing(outer, tmp_path):
    rows = "".join(f"{row}.5,{'ab'[row % 2]}\n" for row in range(100_100))
    (tmp_path / "t.csv").write_text(f"x,y\n{rows}oops,a\n")
    arguments = [tmp_path / "new/project", "--data", tmp_path / "t.csv", "--target", "y"]
    assert "line 100102" in outer.knnlab("new", *arguments, ok=False)
    assert not (tmp_path / "new").exists()
