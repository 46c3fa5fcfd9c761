"""Damaged stage outputs, entries of DVC's cache, and records that DVC left cut short."""

import json
import os
import random
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from dvc.repo import Repo
from filelock import FileLock

from knnlab.project import Project
from knnlab.runner import cache
from knnlab.runner.dvc_cache import md5
from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.runner.dvc_stage import DvcStage
from knnlab.runner.outputs import DATA, OUTPUTS, SPLIT, TABLE, TRAINED, Outputs

REPOSITORY = Path(__file__).parents[2]
DATING = {"data": {"path": "data/samples/dating-simulated.txt"}}
ENTRIES = 42  # at least as many as DVC caches for one experiment
READS = {
    "prepare": [],
    "featurize": [TABLE],
    "split": [DATA],
    "train": [DATA, SPLIT, TABLE],
    "evaluate": [DATA, SPLIT, TRAINED],
}
PREDICT = ("predict", "dating", DATING["data"]["path"], "--top", 2)


def flip_a_bit(file, draw):
    content, mode = bytearray(file.read_bytes()), file.stat().st_mode
    content[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
    file.chmod(0o644)
    file.write_bytes(content)
    file.chmod(mode)


def files_in(path):
    return sorted(file for file in (path, *path.rglob("*")) if file.is_file())


def cache_entry(cache_folder, name, content):
    entry = cache_folder / "files/md5" / name[:2] / name[2:]
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.write_bytes(content)
    return entry


def copy_of(workspace, tmp_path):
    return replace(workspace, root=shutil.copytree(workspace.root, tmp_path / "copy"))


@pytest.fixture(scope="module")
def original(make_workspace):
    workspace = make_workspace()
    workspace.set_params(dating=DATING)
    workspace.build("dating")
    return workspace


@pytest.fixture
def built(original, tmp_path):
    return copy_of(original, tmp_path)


@pytest.mark.parametrize("stage", OUTPUTS)
def test_the_sealed_files_are_those_of_dvc_yaml(stage):
    def paths(entries):
        names = (next(iter(e)) if isinstance(e, dict) else e for e in entries)
        return {Path(name.replace("${key}", "x")) for name in names if "item." not in name}

    declared = yaml.safe_load((REPOSITORY / "dvc.yaml").read_text())["stages"][stage]["do"]
    outputs = Outputs(Project(Path()), "x")
    written = [entry for kind in ("outs", "metrics", "plots") for entry in declared.get(kind, [])]
    assert set(outputs.of(stage)) == paths(written)
    assert set(map(outputs.path, READS[stage])) == paths(declared["deps"])


def test_one_flipped_bit_in_any_file_is_noticed_and_a_stray_file_is_not(built):
    outputs, draw = Outputs(Project(built.root), "dating"), random.Random(0)
    (outputs.path("model") / ".DS_Store").touch()
    for name in (name for names in OUTPUTS.values() for name in names):
        assert files_in(outputs.path(name))
        for file in files_in(outputs.path(name)):
            if whole := file.read_bytes():
                flip_a_bit(file, draw)
                assert not outputs.is_intact(name)
                file.write_bytes(whole)
        assert outputs.is_intact(name)


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        *((name, (stage, "dating")) for stage, names in READS.items() for name in names),
        *((name, ("track",)) for name in ("model", "plots/data", *OUTPUTS["evaluate"])),
    ],
)
def test_no_stage_takes_a_damaged_input(built, name, reader):
    path = Outputs(Project(built.root), "dating").path(name)
    flip_a_bit(files_in(path)[0], random.Random(0))
    assert f"{name} is not as" in built.knnlab("stage", *reader, ok=False)
    assert path.exists() and not built.runs()


def test_only_the_damaged_entry_behind_an_output_is_deleted_from_a_shared_cache(built, tmp_path):
    built.knnlab("stage", "track")
    (built.root / ".dvc/config.local").write_text(f"[cache]\ndir = {tmp_path / 'shared'}\n")
    file = built.root / "data/stages/dating/model/arrays/codes.npy"
    name, size = md5(file), file.stat().st_size
    flip_a_bit(file, random.Random(0))
    cache_entry(tmp_path / "shared", name, file.read_bytes())
    names = (md5(file), "0" * 32, "1" * 32 + ".dir")
    contents = (file.read_bytes(), bytes(size), b"[")
    others = [cache_entry(tmp_path / "shared", *pair) for pair in zip(names, contents, strict=True)]
    assert "damaged output of train@dating" in built.knnlab("stage", "track", ok=False)
    assert files_in(tmp_path / "shared") == sorted(others) and not file.exists()


def test_a_damaged_config_is_refused_and_configure_deletes_what_dvc_would_read(built):
    file, folder = built.root / "data/stages/dating/config.yaml", built.root / ".dvc/cache"
    name, whole = md5(file), file.read_bytes()
    file.write_bytes(b"k: 7".join(whole.rsplit(b"k: 4", 1)))
    assert "damaged" in built.knnlab("stage", "train", "dating", ok=False)

    cache_entry(folder, name, file.read_bytes())
    cache_entry(folder, own := "1" * 32 + ".dir", b"[")
    kept = cache_entry(folder, foreign := "2" * 32 + ".dir", b"[")
    stages = {"train@dating": {"outs": [{"md5": own}]}, "mine": {"outs": [{"md5": foreign}]}}
    (built.root / "dvc.lock").write_text(yaml.safe_dump({"stages": stages}))
    built.knnlab("stage", "configure", "dating")
    assert files_in(folder) == [kept] and file.read_bytes() == whole


def test_a_damaged_model_is_fitted_again_and_a_damaged_score_is_not_shown(built):
    expected = built.knnlab(*PREDICT)
    for file in ("model/arrays/codes.npy", "result/metrics.json"):
        flip_a_bit(built.root / "data/stages/dating" / file, random.Random(0))
    assert built.knnlab(*PREDICT) == f"Fitting dating on all labelled rows ...\n{expected}"
    assert "Run `dvc repro`" in built.knnlab("scores", ok=False)
    by_folder = ("predict", "data/stages/dating/model", *PREDICT[2:])
    assert "is damaged" in built.knnlab(*by_folder, ok=False)


def test_a_stage_waits_for_one_that_outlived_its_dvc_and_replaces_its_files(built):
    pipeline = DvcExperiment.open(Project(built.root), "dating")
    stage = threading.Thread(target=DvcStage(pipeline, "train").run)
    with FileLock(built.root / ".knnlab/stage-dating.lock"):
        stage.start()
        stage.join(1)
        assert stage.is_alive()
        (leftover := pipeline.folder / "model/arrays/leftover.npy").touch()
    stage.join()
    assert pipeline.outputs.is_intact("model") and not leftover.exists()


@pytest.mark.parametrize("added", ["data/raw/set", "data/raw/set/iris.csv"])
def test_data_from_a_damaged_cache_entry_is_refused_and_edited_data_is_not(workspace, added):
    (folder := workspace.root / "data/raw/set").mkdir()
    data = Path(shutil.copy(workspace.root / "data/examples/iris.csv", folder))
    workspace.set_params(iris={"data": {"path": "data/raw/set/iris.csv"}})
    workspace.shell("dvc", "add", added)
    unignored = workspace.shell("git", "ls-files", "--others", "--exclude-standard", "data")
    assert unignored == f"{added}.dvc\n"
    (entry,) = workspace.root.glob(f".dvc/cache/files/md5/*/{md5(data)[2:]}")
    workspace.shell("dvc", "remote", "add", "--default", "team", workspace.root.parent / "remote")
    workspace.shell("dvc", "push")
    original = data.read_bytes()
    edited = original.replace(b"5.1", b"5.2", 1)
    data.write_bytes(edited)
    workspace.knnlab("stage", "configure", "iris")
    workspace.knnlab("stage", "prepare", "iris")

    entry.chmod(0o644)
    entry.write_bytes(edited)
    cache._recent.clear()
    for command in (["stage", "prepare", "iris"], ["run"]):
        assert f"damaged entry of DVC's cache, {entry}" in workspace.knnlab(*command, ok=False)
    assert data.read_bytes() == entry.read_bytes() == edited

    assert "Delete both the file and that entry" in workspace.knnlab("run", ok=False)
    data.unlink()
    entry.unlink()
    workspace.shell("dvc", "pull", added)
    assert data.read_bytes() == original


def test_dvc_gets_past_its_records_cut_short_anywhere(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    with Repo() as repository:
        repository.reproduce("configure@dating")
    whole = (lock := Path("dvc.lock")).read_bytes()
    draft = Path(".dvc/cache/runs/ab/abc/.draft.tmp")
    draft.parent.mkdir(parents=True)
    draft.touch()
    os.utime(draft, (0, 0))
    moved = 0
    lengths = [0, whole.index(b"path:") + 5, *random.Random(0).sample(range(len(whole)), 6)]
    lengths += [place + 1 for place, byte in enumerate(whole) if byte == ord("\n")]
    for length in lengths:
        lock.write_bytes(whole[:length])
        Path(".dvc/tmp/rwlock").write_text('{"write": {')
        moved += "Moved dvc.lock" in workspace.knnlab("mend")
        with Repo() as repository:
            assert repository.status(["configure@dating"])
    assert 2 < moved < len(lengths) and not draft.exists()

    for kept in (whole, whole + b"<<<<<<< HEAD\n=======\n>>>>>>> theirs\n"):
        lock.write_bytes(kept)
        assert workspace.knnlab("mend") == "" and lock.read_bytes() == kept


@pytest.fixture(scope="module")
def reproduced(make_workspace):
    workspace = make_workspace(store=False)
    workspace.set_params(dating=DATING)
    workspace.shell("dvc", "repro")
    return workspace


@pytest.mark.long
@pytest.mark.parametrize("seed", range(ENTRIES))
def test_a_damaged_entry_of_dvcs_cache_never_gives_a_wrong_number(
    reproduced, tmp_path, count, seed
):
    """DVC restores every output from its cache, and the result is logged to a new store."""
    project, published = copy_of(reproduced, tmp_path), "results/dating/metrics.json"
    entries = files_in(project.root / ".dvc/cache/files")
    assert len(entries) <= ENTRIES
    flip_a_bit(entries[seed % len(entries)], random.Random(seed))
    for folder in ("data/stages", "results", "mlartifacts"):
        shutil.rmtree(project.root / folder)
    (project.root / "mlflow.db").unlink()

    if "ERROR" in (printed := project.shell("dvc", "repro", ok=None)):
        assert "Run `dvc repro`" in printed and "Traceback" not in printed
        project.shell("dvc", "repro")
    count(f"damaged DVC cache entry, {'message' if 'ERROR' in printed else 'no message'}")
    expected = json.loads((reproduced.root / published).read_text())
    assert json.loads((project.root / published).read_text()) == expected
    (run,) = project.runs()
    assert expected.items() <= run.data.metrics.items()
    assert project.knnlab(*PREDICT) == reproduced.knnlab(*PREDICT)
    assert run.data.params == reproduced.runs()[0].data.params
