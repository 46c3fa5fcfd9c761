import sqlite3
from contextlib import closing

import pytest

from knnlab.errors import UserError
from knnlab.tracking.location import Location
from knnlab.tracking.runs import Record, start_run
from knnlab.tracking.store import open_store


@pytest.mark.parametrize(
    ("revision", "advice"),
    [("0584bdc529eb", "mlflow db upgrade sqlite:///"), ("from_the_future", "newer MLflow")],
)
def test_a_store_of_another_release_is_left_as_it_is(workspace, revision, advice):
    database = workspace.root / "mlflow.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [revision])
        connection.execute("DROP TABLE logged_model_tags")  # a missing table starts a migration
    before = database.read_bytes()
    assert advice in workspace.knnlab("compare", ok=False)
    assert database.read_bytes() == before


def test_options_of_a_sqlite_address_are_no_part_of_the_files_name(workspace, monkeypatch):
    (workspace.root / "mlflow.db").rename(workspace.root / "x?.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///x%3F.db?timeout=30")
    with open_store(Location.of(workspace.root)) as store:
        assert store.experiments() and store.client.tracking_uri.endswith(".db?timeout=30")
    assert {file.name for file in workspace.root.glob("x*")} <= {"x?.db", "x?.db.lock"}
    (workspace.root / "x?.db?timeout=30").touch()
    with pytest.raises(UserError, match="Rename that file"):
        Location.of(workspace.root)


def test_an_experiment_named_like_mlflows_own_keeps_its_files_in_the_project(workspace):
    with open_store(Location.of(workspace.root)) as store:
        run = start_run(store, Record("Default", "run", {}))
    assert run.info.artifact_uri.startswith((workspace.root / "mlartifacts").as_uri())
