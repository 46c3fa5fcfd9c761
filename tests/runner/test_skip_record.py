"""`configure` and `track` skip their work only while nothing has changed."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.tracking.location import Location
from knnlab.tracking.runs import Record, start_run
from knnlab.tracking.store import open_store

SAMPLE = "data/samples/dating-simulated.txt"
HEAVY = "{'numpy', 'pydantic', 'hydra', 'mlflow', 'dvc', 'sklearn', 'matplotlib'}"
LOADED = f"""
import atexit, sys
from knnlab.cli.main import main
atexit.register(lambda: print("loaded:", *sorted({HEAVY} & sys.modules.keys())))
main()
"""


@pytest.fixture(scope="module")
def built(make_workspace):
    workspace = make_workspace()
    workspace.set_params(dating={"data": {"path": SAMPLE}, "model": {"k": 4}})
    workspace.build("dating")
    return workspace


@pytest.fixture
def works(built, monkeypatch):
    """Runs a stage, and says whether it composed the config. Both records start out valid."""
    composed, current = [], DvcExperiment.current
    monkeypatch.setattr(
        DvcExperiment, "current", lambda *given: composed.append(1) or current(*given)
    )

    def run(*stage, ok=True):
        composed.clear()
        built.knnlab("stage", *stage, ok=ok)
        return bool(composed)

    for stage in (["configure", "dating"], ["track"]):
        run(*stage)
        assert not run(*stage)
    return run


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("params.yaml", b"k: 4", b"k: 5"),
        ("conf/split/head.yaml", b"folds: 5", b"folds: 4"),
        (SAMPLE, b"largeDoses", b"smallDoses"),
    ],
)
def test_an_edit_that_keeps_size_and_time_is_noticed(built, works, name, old, new):
    file, config = built.root / name, built.root / "data/stages/dating/config.yaml"
    status, content, before = file.stat(), file.read_bytes(), config.read_bytes()
    file.write_bytes(content.replace(old, new, 1))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert works("configure", "dating") and config.read_bytes() != before
    assert works("track", ok=False)
    file.write_bytes(content)


def test_another_section_counts_only_where_one_borrows_a_file(built, works):
    before, other = (built.root / "params.yaml").read_bytes(), {"data": {"path": SAMPLE}}
    for own, counts in [(other, False), ({"file_from": "iris"}, True)]:
        built.set_params(dating=own, iris=other)
        works("configure", "dating")
        built.set_params(dating=own, iris=other | {"note": "edited"})
        assert works("configure", "dating") == counts
    (built.root / "params.yaml").write_bytes(before)


@pytest.mark.parametrize("name", ["src/steps.py", "site/other-1.0.dist-info/METADATA"])
def test_new_code_or_a_new_library_is_noticed(built, works, monkeypatch, name):
    monkeypatch.syspath_prepend(built.root / "site")
    (built.root / name).parent.mkdir(parents=True)
    (built.root / name).touch()
    assert works("configure", "dating") and works("track", ok=None)
    shutil.rmtree(built.root / name.partition("/")[0])


def test_an_interpolation_is_resolved_every_time(workspace, monkeypatch):
    workspace.set_params(dating={"data": {"path": SAMPLE}, "note": "${oc.env:NOTE}"})
    for note in ("first", "second"):
        monkeypatch.setenv("NOTE", note)
        workspace.knnlab("stage", "configure", "dating")
        assert f"note: {note}" in (workspace.root / "data/stages/dating/config.yaml").read_text()


def test_a_damaged_record_is_void_and_a_damaged_output_is_still_refused(built, works):
    record = built.root / ".knnlab/skip_records/configure-dating.json"
    record.write_text(record.read_text().replace("k: 4", "k: 5"))
    assert works("configure", "dating")
    whole = (file := built.root / "data/stages/dating/model/model.json").read_bytes()
    file.write_bytes(whole.swapcase())
    assert "model is not as" in built.knnlab("stage", "track", ok=False)
    file.write_bytes(whole)


@pytest.mark.parametrize(
    "change",
    ["UPDATE runs SET lifecycle_stage = 'deleted'", "DELETE FROM tags WHERE key='current'"],
)
def test_a_changed_store_gets_its_current_run_back(built, works, change):
    with closing(sqlite3.connect(built.root / "mlflow.db")) as connection, connection:
        connection.execute(change)
    assert works("track") and len(built.runs(current="true")) == 1


def test_the_store_is_asked_for_as_long_as_a_run_may_be_abandoned(built, works):
    with open_store(Location.of(built.root)) as store:
        run = start_run(store, Record("other", "going on", {}))
        assert works("track") and works("track")
        store.client.delete_run(run.info.run_id)


def test_commands_load_only_the_libraries_that_they_use(built):
    def loaded(*command):
        return built.shell(sys.executable, "-c", LOADED, *command).split("loaded:")[1].split()

    for stage in (["configure", "dating"], ["track"]):
        loaded("stage", *stage)
        assert loaded("stage", *stage) == []
    assert not {"sklearn", "mlflow", "matplotlib"} & {*loaded("predict", "dating", SAMPLE)}
