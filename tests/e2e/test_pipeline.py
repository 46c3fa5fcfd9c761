"""One project through its life under the real DVC. The tests build on each other, in order."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

import knnlab
from knnlab.tracking.location import Location
from knnlab.tracking.store import open_store

SAMPLE = "data/samples/dating-simulated.txt"


@pytest.fixture(scope="module")
def project(make_workspace):
    workspace = make_workspace(store=False)
    set_k(workspace, 3)
    assert len(repro(workspace)) == 10
    workspace.commit()
    return workspace


def set_k(workspace, k):
    workspace.set_params(
        dating={"data": {"path": SAMPLE}, "model": {"k": k}},
        heights={"data": {"path": "data/examples/heights.csv"}},
    )


def repro(workspace):
    """The stages that ran or were restored, apart from the two that always do."""
    printed = workspace.shell("dvc", "repro")
    stages = re.findall(r"Running stage '(\S+)'|Stage '(\S+)' is cached", printed)
    return [ran or kept for ran, kept in stages if not re.match("configure|track", ran)]


def metrics(workspace):
    return json.loads((workspace.root / "results/dating/metrics.json").read_text())


def current(workspace):
    (run,) = workspace.runs(experiment="dating", current="true")
    same = workspace.runs(kind="pipeline", fingerprint=run.data.tags["fingerprint"])
    assert [twin.info.status for twin in same] == ["FINISHED"]
    assert metrics(workspace).items() <= run.data.metrics.items()
    return run


def test_the_run_holds_everything(project):
    run = current(project)
    params, tags = run.data.params, run.data.tags
    assert run.info.run_name == "k=3 minmax head"
    assert [params[key] for key in ("model.k", "scaler", "split", "split.test_size")] == [
        "3",
        "minmax",
        "head",
        "0.1",
    ]
    assert {"recall/largeDoses", "precision/didntLike", "seconds/train"} <= run.data.metrics.keys()
    assert (tags["data.file"], tags["git.dirty"]) == ("dating-simulated.txt", "true")
    assert tags["data.sha256"] == project.shell("sha256sum", SAMPLE).split()[0]
    assert tags["git.commit"] == project.shell("git", "rev-parse", "HEAD~").strip()
    stored = {file.name for file in (project.root / "mlartifacts/dating-simulated").rglob("*")}
    assert {"config.yaml", "pairs.png", "confusion.png", "MLmodel", "model.json"} <= stored
    assert not [name for name in stored if name.endswith((".pkl", ".pickle"))]
    assert "dating-simulated.txt, 1,000 simulated rows" in project.knnlab("scores")


def test_knnlab_run_gives_the_same_result_and_leaves_dvc_alone(project):
    assert project.metrics() == metrics(project)
    (run,) = project.runs(kind="run")
    assert run.data.tags["fingerprint"] == current(project).data.tags["fingerprint"]
    assert run.data.tags["git.dirty"] == "false"
    assert project.shell("git", "status", "--porcelain") == ""


def test_edits_without_effect_rerun_nothing_but_a_deleted_store_is_refilled(project):
    for name, edit in [("model/knn", "# a comment\n"), ("model/svm", "memory_gb: 1\n")]:
        file = project.root / f"conf/{name}.yaml"
        file.write_text(file.read_text().replace("memory_gb: 4.0\n", "") + edit)
    project.commit()
    with open_store(Location.of(project.root)) as store:
        store.client._tracking_client.store.engine.dispose()  # or this process would read on
    (project.root / "mlflow.db").unlink()
    assert repro(project) == []
    assert project.shell("git", "status", "--porcelain") == ""
    assert current(project).data.params["model.k"] == "3"


def test_a_new_k_reruns_train_and_evaluate_alone_and_the_old_k_finds_its_run(project):
    first, before = current(project), metrics(project)
    set_k(project, 5)
    assert repro(project) == ["train@dating", "evaluate@dating"]
    assert current(project).data.params["model.k"] == "5"
    difference = json.loads(project.shell("dvc", "metrics", "diff", "--json"))
    change = difference["results/dating/metrics.json"]["val_accuracy"]
    assert (change["old"], change["new"]) == (
        before["val_accuracy"],
        metrics(project)["val_accuracy"],
    )
    set_k(project, 3)
    repro(project)
    assert current(project).info.run_id == first.info.run_id
    assert len(project.runs(experiment="dating", kind="pipeline")) == 2


def test_a_score_damaged_in_dvcs_cache_is_refused_and_computed_again(project):
    file = project.root / "results/dating/metrics.json"
    right, name = file.read_bytes(), hashlib.md5(file.read_bytes()).hexdigest()
    entry = project.root / ".dvc/cache/files/md5" / name[:2] / name[2:]
    entry.chmod(0o644)
    entry.write_bytes(right.replace(b'"accuracy": 0.9', b'"accuracy": 0.1'))
    entry.chmod(0o444)
    shutil.rmtree(project.root / "data/stages/dating/result")
    assert "damaged output of evaluate@dating" in project.shell("dvc", "repro", ok=False)
    assert repro(project) == ["evaluate@dating"]
    assert file.read_bytes() == entry.read_bytes() == right


def test_plots_show(project):
    project.shell("dvc", "plots", "show")
    page = (project.root / "dvc_plots/index.html").read_text()
    assert "pairs.png" in page
    assert "confusion.png" in page


@pytest.mark.slow
def test_a_queued_experiment_logs_to_the_real_store_without_becoming_current(project):
    project.shell(
        "dvc", "exp", "run", "--queue", "-n", "seven", "-S", "experiments.dating.model.k=7"
    )
    project.shell("dvc", "exp", "run", "--run-all")
    (run,) = project.runs(**{"dvc.experiment": "seven"})
    assert run.data.metrics["val_accuracy"] == project.metrics("model.k=7")["val_accuracy"]
    assert run.data.tags["git.commit"] == project.shell("git", "rev-parse", "HEAD").strip()
    assert list(project.root.glob(f"mlartifacts/*/{run.info.run_id}/artifacts/config.yaml"))
    assert current(project).data.params["model.k"] == "3"


@pytest.mark.slow
def test_a_changed_data_file_reruns_its_experiment_under_dvc_exp_run(project):
    lines = (project.root / SAMPLE).read_text().splitlines(keepends=True)
    (project.root / SAMPLE).write_text("".join(lines[:500]))
    printed = project.shell("dvc", "exp", "run", "-S", "experiments.dating.model.k=9")
    assert "Running stage 'prepare@heights'" not in printed
    assert metrics(project)["n_test"] == 50
    assert current(project).data.params["model.k"] == "9"


def test_conf_and_the_projects_own_copy_of_knnlab_are_watched(project):
    def resolved():
        project.shell("knnlab", "stage", "configure", "dating")
        return yaml.safe_load((project.root / "data/stages/dating/config.yaml").read_text())

    own = project.root / "src/knnlab"
    shutil.copytree(Path(knnlab.__file__).parent, own, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("report/canvas.py", "cli/ui.py", "tracking/runs.py"):
        with (own / name).open("a") as file:
            file.write("# edited\n")
    sections = yaml.safe_load((project.root / "params.yaml").read_text())["experiments"]
    project.set_params(dating=sections["dating"])
    assert repro(project) == ["featurize@dating", "evaluate@dating"]  # which draw the plots
    before = resolved()
    with (own / "stages/evaluate.py").open("a") as file:
        file.write("LEVEL = 0.9\n")
    head = project.root / "conf/split/head.yaml"
    head.write_text(head.read_text().replace("folds: 5", "folds: 4"))
    after = resolved()
    assert [stage for stage in before if before[stage] != after[stage]] == [
        "split",
        "evaluate",
        "config",
    ]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"data": {"path": SAMPLE}, "model": {"kk": 3}}, "Did you mean 'k'"),
        ({"data": {"path": "data/raw/gone.txt"}}, "data/raw/gone.txt does not exist"),
    ],
)
def test_a_mistake_stops_dvc_at_once(workspace, section, message):
    workspace.set_params(dating=section)
    printed = workspace.shell("dvc", "repro", ok=False)
    assert message in printed
    assert "Traceback" not in printed
    assert "prepare@" not in printed
