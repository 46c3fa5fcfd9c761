"""The DVC runner reports no result but the workspace's."""

import os

import pandas as pd
import pytest
import yaml

from knnlab.runner import cache
from knnlab.stages import pipeline, prepare

SAMPLE = "data/samples/dating-simulated.txt"


def edit_unseen(file):
    """Swap two labels, keeping the file's size and time."""
    status, content = file.stat(), file.read_bytes()
    file.write_bytes(content.replace(b"largeDoses", b"smallDoses", 50))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture(scope="module")
def built(make_workspace):
    workspace = make_workspace()
    workspace.set_params(dating={"data": {"path": SAMPLE}})
    workspace.build("dating")
    return workspace


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("params.yaml", f"experiments: {{dating: {{data: {{path: {SAMPLE}}}, model: {{k: 9}}}}}}"),
        ("results/dating/metrics.json", "{}"),  # as git leaves it, when only data.dvc differs
        ("src/steps.py", "FACTOR = 2"),
        (SAMPLE, "1\t2\t3\tdidntLike\n"),
    ],
)
def test_a_result_is_refused_while_the_workspace_differs(built, name, content):
    file, printed = built.root / name, built.knnlab("scores")
    before = file.read_bytes() if file.exists() else None
    file.parent.mkdir(exist_ok=True)
    file.write_text(content)
    for command in (["scores"], ["promote", "dating"], ["stage", "track"]):
        assert "Run `dvc repro`" in built.knnlab(*command, ok=False)
    file.write_bytes(before) if before else file.unlink()
    assert built.knnlab("scores") == printed


def test_the_split_file_names_each_row_of_the_data_file(workspace):
    table = pd.read_csv(workspace.root / "data/examples/iris.csv")
    table.iloc[::7, -1] = None
    table.to_csv(workspace.root / "iris.csv", index=False)
    workspace.set_params(iris={"data": {"path": "iris.csv"}})
    for stage in ("configure", "prepare", "featurize", "split"):
        workspace.knnlab("stage", stage, "iris")
    split = pd.read_parquet(workspace.root / "data/stages/iris/split.parquet")
    assert split["row"].tolist() == table.dropna().index[split["position"]].tolist()


def test_an_edit_that_keeps_size_and_time_changes_what_dvc_watches(workspace):
    def watched():
        workspace.knnlab("stage", "configure", "dating")
        return yaml.safe_load((workspace.root / "data/stages/dating/config.yaml").read_text())

    before = watched()
    edit_unseen(workspace.root / SAMPLE)
    assert "changed after this run began" in workspace.knnlab(
        "stage", "prepare", "dating", ok=False
    )
    assert watched()["prepare"] != before["prepare"]


@pytest.mark.parametrize("command", [["stage", "prepare", "dating"], ["run"]])
def test_an_edit_during_prepare_is_refused_and_nothing_is_kept(workspace, monkeypatch, command):
    read = prepare.prepare
    monkeypatch.setattr(pipeline, "prepare", lambda *given: edit_unseen(given[0]) or read(*given))
    cache._recent.clear()
    workspace.knnlab("stage", "configure", "dating")
    assert f"{SAMPLE} changed after this run began" in workspace.knnlab(*command, ok=False)
    assert not [*workspace.root.rglob("*.parquet"), *workspace.root.rglob("*.zip")]


def test_a_second_build_writes_the_same_bytes_so_that_dvc_lock_stays(make_workspace):
    builds = []
    for workspace in (make_workspace(), make_workspace("elsewhere")):
        workspace.build("dating")
        files = (
            f for part in ("data/stages", "results") for f in (workspace.root / part).rglob("*")
        )
        builds.append({f.relative_to(workspace.root): f.read_bytes() for f in files if f.is_file()})
    assert [name for name, content in builds[0].items() if builds[1][name] != content] == []
    assert len(builds[0]) > 20
