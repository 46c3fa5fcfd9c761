"""Two clones that share a DVC remote and an MLflow server."""

import re
from dataclasses import replace

import pytest

DATA = "data/raw/dating-simulated.txt"


def stages_run(output):
    return {name.partition("@")[0] for name in re.findall(r"Running stage '(.+?)'", output)}


@pytest.mark.slow
def test_one_clone_pushes_and_another_pulls(team_workspace, server, gateway, monkeypatch):
    first, name = team_workspace, team_workspace.experiment
    gateway.accepted = {"Basic YW5uOmh1c2hodXNo"}  # ann:hushhush
    monkeypatch.setenv("MLFLOW_TRACKING_URI", gateway.uri.replace("://", "://ann:hushhush@"))
    (first.root / "data/samples/dating-simulated.txt").rename(first.root / DATA)
    first.set_params(**{name: {"data": {"name": "dating", "path": DATA}, "model": {"k": 4}}})
    first.shell("dvc", "add", DATA)
    first.shell("dvc", "remote", "add", "--default", "team", first.root.parent / "remote")

    # The server goes down while the model is uploaded.
    paths = []

    def go_down_at_the_model(request):
        paths.append(request.path)
        return any("/models/" in path for path in paths)

    gateway.before = go_down_at_the_model
    failed = first.shell("dvc", "repro", ok=False)
    assert "evaluate" in stages_run(failed)
    assert failed.count("does not answer") == 1 and "Traceback" not in failed
    gateway.before = lambda request: False
    mended = first.shell("dvc", "repro")
    assert stages_run(mended) == {"configure", "track"}
    experiment = server.client.get_experiment_by_name(name).experiment_id
    (run,) = server.client.search_runs([experiment])
    assert (run.info.status, run.data.tags["current"]) == ("FINISHED", "true")

    first.commit()
    first.shell("dvc", "push")
    second = replace(first, root=first.root.parent / "second clone")
    first.shell("git", "clone", "--quiet", first.root, second.root)
    assert not (second.root / DATA).exists()
    second.shell("dvc", "pull")
    pulled = second.shell("dvc", "repro")
    assert stages_run(pulled) == {"configure", "track"}
    assert second.shell("git", "status", "--porcelain") == ""
    assert [r.info.run_id for r in server.client.search_runs([experiment])] == [run.info.run_id]
    assert not server.leaks(first, failed, mended, pulled)

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    second.knnlab("stage", "track")
    (own,) = second.runs(kind="pipeline", current="true")
    # Timings stay on the machine that ran the stages.
    scores = {k: v for k, v in run.data.metrics.items() if not k.startswith("seconds/")}
    assert {k: v for k, v in own.data.metrics.items() if not k.startswith("seconds/")} == scores
    assert own.data.params == run.data.params
    assert own.data.tags["fingerprint"] == run.data.tags["fingerprint"]
    predictions = [clone.knnlab("predict", name, DATA) for clone in (first, second)]
    assert predictions[0] == predictions[1] and len(predictions[0].splitlines()) > 1000


@pytest.mark.slow
def test_repro_with_pull_fetches_the_data_and_the_test_file_into_a_fresh_clone(workspace):
    header, *rows = (workspace.root / "data/examples/iris.csv").read_text().splitlines()
    files = {"data/raw/train.csv": rows[::2], "data/raw/test.csv": rows[1::2]}
    for name, part in files.items():
        (workspace.root / name).write_text("\n".join([header, *part]))
    train, test = files
    workspace.set_params(iris={"data": {"path": train}, "split": {"name": "file", "path": test}})
    workspace.shell("dvc", "add", *files)
    workspace.shell("dvc", "remote", "add", "--default", "team", workspace.root.parent / "remote")
    workspace.shell("dvc", "repro")
    workspace.commit()
    workspace.shell("dvc", "push")
    clone = replace(workspace, root=workspace.root.parent / "clone")
    workspace.shell("git", "clone", "--quiet", workspace.root, clone.root)
    assert "Fetch it with `dvc pull`" in clone.shell("dvc", "repro", ok=False)
    assert stages_run(clone.shell("dvc", "repro", "--pull")) == {"configure", "track"}
    assert clone.knnlab("scores") == workspace.knnlab("scores")
