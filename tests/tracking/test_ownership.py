"""Projects that share a store, and experiments that users change in MLflow."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from mlflow import MlflowClient, set_tracking_uri
from mlflow.cli import gc

from knnlab.tracking import ownership
from knnlab.tracking import store as stores


@pytest.fixture
def make_project(make_workspace):
    """A project whose every label starts with its name, in a file that all projects call t.csv."""

    def make(name, store=False):
        project = make_workspace(name, store)
        rows = "".join(f"{row}.5,{name}{row // 15}\n" for row in range(30))
        (project.root / "t.csv").write_text(f"x,label\n{rows}")
        project.set_params(main={"data": {"path": "t.csv", "target": "label"}, "split": "random"})
        project.shell("git", "add", "--all")
        project.shell("git", "commit", "--quiet", "--amend", "--message", name)
        return project

    return make


@pytest.fixture
def shared(make_workspace, monkeypatch):
    database = make_workspace().root / "mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    return database


def client(database):
    return MlflowClient(f"sqlite:///{database}", f"sqlite:///{database}")


def promote(project, *overrides):
    project.job(*overrides)
    run = project.runs()[0]
    return run.info, project.knnlab("promote", run.info.run_id, "--force")


def label(project, model="champion"):
    return project.knnlab("predict", model, "--row", "x=1", "--label-only").split(",")[-1].strip()


def compared(project):
    boards = json.loads(project.knnlab("compare", "--all", "--json"))["leaderboards"]
    return {id_ for board in boards for line in board["runs"] for id_ in line["run_ids"]}


def new_process():
    stores._connect.cache_clear()
    ownership._has_commit.cache_clear()


def remove_project_tags(database):
    """Leave the store as releases without project ids wrote it."""
    with closing(sqlite3.connect(database)) as connection, connection:
        for table in ("tags", "experiment_tags", "registered_model_tags", "model_version_tags"):
            connection.execute(
                f"DELETE FROM {table} WHERE key IN ('knnlab.project', 'knnlab.name', 'knnlab.home')"
            )
    new_process()


def test_projects_keep_apart_and_clones_keep_together(make_project, shared, tmp_path):
    cats, dogs = make_project("cat"), make_project("dog")
    (dogs.root / "pyproject.toml").write_text('[tool.knnlab]\nproject = "dogs-1"\n')
    (cat, first), (dog, second) = promote(cats), promote(dogs)
    assert "models:/main@champion" in first and "models:/main.dogs-1@champion" in second
    names = [client(shared).get_experiment(run.experiment_id).name for run in (cat, dog)]
    assert names == ["main", "main.dogs-1"]
    assert (label(cats), label(dogs)) == ("cat0", "dog0")
    assert (compared(cats), compared(dogs)) == ({cat.run_id}, {dog.run_id})
    assert "another project" in cats.knnlab("promote", dog.run_id, ok=False)
    assert "another project" in dogs.knnlab("predict", "models:/main@champion", "--row", "x=1")

    cats.commit()
    for name, options in {"full": [], "shallow": ["--depth=1"]}.items():
        cats.shell("git", "clone", "--quiet", *options, cats.root.as_uri(), tmp_path / name)
        clone = replace(cats, root=tmp_path / name)
        assert label(clone) == "cat0"
        run, printed = promote(clone, "model.k=3")
        assert run.experiment_id == cat.experiment_id and "models:/main@champion" in printed
        assert run.run_id in compared(cats)
    assert label(replace(dogs, root=dogs.root.rename(tmp_path / "moved"))) == "dog0"


def test_projects_that_shared_one_experiment_keep_their_own(make_project, shared, monkeypatch):
    cats, dogs = make_project("cat"), make_project("dog")
    with monkeypatch.context() as patch:
        patch.setattr(stores, "project_id", lambda root: "one")
        (cat, _), (dog, _) = promote(cats), promote(dogs)
    assert cat.experiment_id == dog.experiment_id
    remove_project_tags(shared)
    assert (label(cats), label(dogs)) == ("cat0", "dog0")
    (cat2, first), (dog2, second) = promote(cats, "model.k=3"), promote(dogs, "model.k=3")
    assert "models:/main." in first and "models:/main@champion" in second
    assert cat2.experiment_id != dog2.experiment_id
    assert (label(cats), label(dogs), label(dogs, "models:/main@champion")) == (
        "cat0",
        *["dog0"] * 2,
    )
    assert compared(cats) == {cat.run_id, cat2.run_id}
    assert compared(dogs) == {dog.run_id, dog2.run_id}


@pytest.mark.parametrize("tagged", [True, False])
def test_runs_and_champion_outlive_a_renamed_experiment_and_a_lost_history(make_project, tagged):
    cats = make_project("cat", store=True)
    old, _ = promote(cats)
    client(cats.root / "mlflow.db").rename_experiment(old.experiment_id, "Cats, 2024")
    shutil.rmtree(cats.root / ".git")
    new_process() if tagged else remove_project_tags(cats.root / "mlflow.db")
    assert compared(cats) == {old.run_id} and label(cats) == "cat0"
    new, printed = promote(cats, "model.k=3")
    assert new.experiment_id == old.experiment_id and "main@champion, version 2" in printed


def test_what_is_deleted_stays_deleted_and_is_named(make_project):
    cats = make_project("cat", store=True)
    mlflow, uri = client(cats.root / "mlflow.db"), f"sqlite:///{cats.root}/mlflow.db"

    old, _ = promote(cats)
    mlflow.delete_run(old.run_id)
    gc.main(["--backend-store-uri", uri, "--tracking-uri", uri], standalone_mode=False)
    set_tracking_uri(None)  # gc sets it for the whole process
    assert label(cats) == "cat0"
    cats.job("model.k=3")
    assert "deleted for good" in cats.knnlab("promote", cats.runs()[0].info.run_id, ok=False)

    mlflow.delete_experiment(old.experiment_id)
    assert "main was deleted" in cats.knnlab("run")
    assert mlflow.get_experiment(old.experiment_id).lifecycle_stage == "deleted"
    (new,) = cats.runs()
    shutil.rmtree(cats.root / "mlartifacts/main")
    assert "are gone" in cats.knnlab("predict", "champion", "--row", "x=1", ok=False)
    assert "models:/main@champion" in cats.knnlab("promote", new.info.run_id, "--force")
    assert label(cats) == "cat0"
