"""Every command through a real MLflow server on PostgreSQL, in good health and in bad."""

import base64
import html
import json
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import quote

import pytest

from knnlab.commands.track import track
from knnlab.project import Project
from knnlab.tracking import failures
from knnlab.tracking.location import Location
from knnlab.tracking.runs import Record, log_once, make_current, new_run, start_run
from knnlab.tracking.store import open_store

PASSWORD = "hushhush@:/ #?%&hushhush"
TOKEN = "hushhush.token"
BASIC = "Basic " + base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
SWEEP = ("run", "-m", "model.k=1,3,5,7")
DATA = "data/samples/dating-simulated.txt"


def with_password(uri, password=PASSWORD):
    return uri.replace("://", f"://ann:{quote(password, safe='')}@")


def statuses(server, workspace, **tags):
    return [run.info.status for run in server.runs(workspace, **tags)]


def assert_one_message(output, reason):
    assert output.count("Error:") == 1 and reason in output, output
    assert "Traceback" not in output


def go_down(gateway, at, occurrence=1):
    """Drop every connection from the request that ends in `at` on, until the event is cleared."""
    seen, down = count(1), threading.Event()

    def before(request):
        if request.path.endswith(at) and next(seen) == occurrence:
            down.set()
        return down.is_set()

    gateway.before = before
    return down


def test_every_command_works_and_writes_no_password(team_workspace, server, gateway, monkeypatch):
    workspace, gateway.accepted = team_workspace, {BASIC}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", with_password(gateway.uri))
    workspace.build(workspace.experiment)
    outputs = [workspace.knnlab("stage", "track"), workspace.knnlab(*SWEEP)]
    outputs.append(workspace.knnlab(*SWEEP))
    assert outputs[-1].count("done before") == 4
    assert statuses(server, workspace) == ["FINISHED"] * 6
    (pipeline,) = server.runs(workspace, kind="pipeline", current="true")
    assert list(server.artifacts.glob(f"*/{pipeline.info.run_id}/artifacts/plots/confusion.png"))

    # From here on, only the server has the results.
    expected = workspace.knnlab("predict", workspace.experiment, DATA, "-o", "local.csv")
    for folder in (".knnlab", "data/stages"):
        shutil.move(workspace.root / folder, workspace.root.parent)
    outputs += [expected, workspace.knnlab("compare", "--html", "report.html")]
    outputs.append(workspace.knnlab("compare", "--json"))
    for run in server.runs(workspace, kind="trial"):
        assert run.info.run_id in outputs[-1]
    outputs.append(workspace.knnlab("promote", pipeline.info.run_id))
    outputs.append(workspace.knnlab("predict", "champion", DATA, "-o", "served.csv"))
    local, served = ((workspace.root / name).read_text() for name in ("local.csv", "served.csv"))
    assert served == local and len(served.splitlines()) == 1001

    outputs.append(workspace.knnlab("run", "model.k=5000", ok=False))
    outputs.append(workspace.knnlab("predict", "models:/absent/1", DATA, ok=False))
    outputs.append(workspace.knnlab("ui"))
    assert not server.leaks(workspace, *outputs)
    assert not list(workspace.root.glob("ml*"))


@pytest.mark.parametrize(
    ("variables", "header"),
    [({"USERNAME": "ann", "PASSWORD": PASSWORD}, BASIC), ({"TOKEN": TOKEN}, f"Bearer {TOKEN}")],
    ids=["password", "token"],
)
def test_credentials_in_variables_work_and_stay_hidden_when_refused(
    team_workspace, server, gateway, monkeypatch, variables, header
):
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", value)
    gateway.accepted = {header}
    outputs = [team_workspace.knnlab("run")]
    assert statuses(server, team_workspace) == ["FINISHED"]

    gateway.before = lambda request: request.command == "PUT" and gateway.accepted.clear()
    for command in (["run"], SWEEP, ["compare"]):  # refused at an upload, then from the start
        outputs.append(team_workspace.knnlab(*command, ok=False))
        assert_one_message(outputs[-1], "refused the credentials")
    assert not server.leaks(team_workspace, *outputs)


def test_hydra_may_not_copy_a_credential_into_job_folders(team_workspace, server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)
    for run in (["run"], SWEEP):
        output = team_workspace.knnlab(*run, "hydra.job.env_copy=[MLFLOW_TRACKING_TOKEN]", ok=False)
        assert_one_message(output, "hydra.job.env_copy")
        assert not server.leaks(team_workspace, output)


def test_the_search_for_leaks_finds_one_in_each_place(team_workspace, server):
    (team_workspace.root / "note.txt").write_text(TOKEN)
    server.client.set_experiment_tag("0", "note", TOKEN)
    try:
        assert len(server.leaks(team_workspace, BASIC, "harmless")) == 3
    finally:
        server.client.delete_experiment_tag("0", "note")


def test_postgres_without_a_server(team_workspace, server, postgres, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres.uri())
    outputs = [team_workspace.knnlab(*SWEEP), team_workspace.knnlab("compare", "--json")]
    assert statuses(server, team_workspace) == ["FINISHED"] * 5
    assert json.loads(outputs[-1])
    assert not server.leaks(team_workspace, *outputs)


def test_long_names_values_and_paths_fit_postgres(make_workspace, server, postgres, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres.uri())
    workspace = make_workspace("我的项目 #1; " * 3, store=False)
    values = {"a": "x" * 7000, "b": "x" * 6999 + "y", "whole": "x" * 6000}
    record = Record("long" * 30, "n" * 300, {}, values)
    with open_store(Location.of(workspace.root)) as store, new_run(store, record) as run:
        store.client.log_text(run.info.run_id, "kept", "note.txt")
    run = server.client.get_run(run.info.run_id)
    assert len(run.info.run_name) == 250 and "cut from 300" in run.info.run_name
    assert "cut from 7,000" in run.data.params["a"] != run.data.params["b"]
    assert run.data.params["whole"] == values["whole"]
    assert list(workspace.root.glob(f"mlartifacts/*/{run.info.run_id}/artifacts/note.txt"))
    deep = make_workspace("d" * 150, store=False)
    assert_one_message(deep.knnlab("run", "experiment=heights", ok=False), "shorter path")


@pytest.mark.parametrize(
    ("uri", "reason"),
    [
        ("http://ann:{quoted}@127.0.0.1:{closed}", "does not answer"),
        ("http://ann:{raw}@127.0.0.1:{closed}", "Percent-encode"),
        ("ann:{quoted}@127.0.0.1:{closed}", "scheme://"),
        ("postgresql://ann:{quoted}@127.0.0.1:{closed}/runs", "refused"),
        ("postgresql://ann:{quoted}x@127.0.0.1:{postgres}/postgres", "authentication failed"),
        ("postgresql://ann@127.0.0.1:{postgres}/absent?password={quoted}", "does not exist"),
        ("postgresql://ann:{raw}@127.0.0.1:{postgres}/postgres", "Percent-encode"),
        ("postgresql+pg8000://ann:{quoted}@127.0.0.1:{postgres}/postgres", "driver"),
        ("postgres://ann:{quoted}@127.0.0.1:{postgres}/postgres", "MLFLOW_TRACKING_URI"),
    ],
)
def test_a_store_out_of_reach_gives_one_message_without_the_password(
    team_workspace, server, postgres, free_port, monkeypatch, uri, reason
):
    parts = {"raw": PASSWORD, "quoted": quote(PASSWORD, safe=""), "postgres": postgres.port}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(closed=free_port, **parts))
    output = team_workspace.knnlab("run", ok=False)
    assert_one_message(output, reason)
    assert not server.leaks(team_workspace, output)


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_a_store_that_never_answers(workspace, monkeypatch, scheme):
    monkeypatch.setattr(failures, "_PROBE_SECONDS", 0.2)
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        assert_one_message(workspace.knnlab(*SWEEP, ok=False), "time")


@pytest.mark.parametrize(
    ("at", "occurrence"),
    [("/config.yaml", 2), ("runs/update", 2), ("/score_by_k.png", 1)],
)
def test_a_server_that_goes_down_mid_sweep(
    team_workspace, server, gateway, computed, at, occurrence
):
    down = go_down(gateway, at, occurrence)
    assert_one_message(team_workspace.knnlab(*SWEEP, ok=False), "does not answer")
    assert computed == ([1, 3, 5, 7] if "png" in at else [1, 3])
    down.clear()
    team_workspace.knnlab(*SWEEP)
    assert computed == [1, 3, 5, 7]
    assert statuses(server, team_workspace) == ["FINISHED"] * 5


@pytest.mark.slow
def test_a_server_that_hangs_mid_sweep_is_waited_for_once(
    team_workspace, server, gateway, computed, monkeypatch
):
    ignored, hanging, released = [], threading.Event(), threading.Event()

    def hang_after_the_first_upload(request):
        if hanging.is_set():
            ignored.append(request.path)
            return released.wait()
        if request.command == "PUT":
            monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
            hanging.set()

    gateway.before = hang_after_the_first_upload
    output = team_workspace.knnlab(*SWEEP, ok=False)
    released.set()
    assert_one_message(output, "timed out")
    assert len(ignored) == 2 and len(set(ignored)) == 1  # the upload and its one retry

    gateway.before = lambda request: False
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "90")
    team_workspace.knnlab(*SWEEP)
    assert computed == [1, 3, 5, 7]
    assert statuses(server, team_workspace) == ["FINISHED"] * 5


@pytest.mark.slow
def test_a_server_that_goes_down_under_joblib(team_workspace, server, gateway):
    down = go_down(gateway, "/config.yaml", 2)
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    assert_one_message(team_workspace.shell("knnlab", *SWEEP, *launcher, ok=False), "not answer")
    assert "RUNNING" in statuses(server, team_workspace, kind="trial")
    down.clear()
    team_workspace.knnlab(*SWEEP)
    assert statuses(server, team_workspace) == ["FINISHED"] * 5


def test_a_server_that_goes_down_during_a_single_run(team_workspace, server, gateway, computed):
    down = go_down(gateway, "/config.yaml")
    output = team_workspace.shell("knnlab", "run", ok=False)
    assert_one_message(output, "does not answer")
    assert "test accuracy" in output
    assert statuses(server, team_workspace) == ["RUNNING"]
    down.clear()
    team_workspace.knnlab("run")
    assert computed == []
    assert statuses(server, team_workspace) == ["FINISHED"]


def test_a_server_that_goes_down_during_a_comparison(team_workspace, gateway):
    team_workspace.knnlab("run", "-m", "model.k=1,3")
    go_down(gateway, "/validation.npz")
    assert_one_message(team_workspace.knnlab("compare", ok=False), "does not answer")


def test_a_dead_run_that_may_not_be_changed_stops_nobody(team_workspace, server, gateway):
    with open_store(Location.of(team_workspace.root)) as store:
        dead = start_run(store, Record(team_workspace.experiment, "dead", {}))
    owner = dead.data.tags["knnlab.process"]
    server.client.set_tag(dead.info.run_id, "knnlab.process", f"{owner}1")  # another start time
    refused = []

    def refuse_the_dead_run(request):
        is_about_it = dead.info.run_id.encode() in request.body
        refused.append(is_about_it)
        gateway.accepted = set() if is_about_it else None

    gateway.before = refuse_the_dead_run
    team_workspace.knnlab("run")
    assert any(refused) and statuses(server, team_workspace) == ["FINISHED"]


def test_two_clones_track_one_result_at_once(team_workspace, server, gateway, tmp_path):
    team_workspace.build(team_workspace.experiment)
    clones = [team_workspace.root, shutil.copytree(team_workspace.root, tmp_path / "clone")]
    together, created = threading.Barrier(2, timeout=120), count(1)

    def hold_the_first_run_until_the_second_comes(request):
        if request.path.endswith("runs/create") and next(created) <= 2:
            together.wait()

    gateway.before = hold_the_first_run_until_the_second_comes
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(track, map(Project, clones)))
    assert next(created) > 2
    (run,) = server.runs(team_workspace)
    assert (run.info.status, run.data.tags["current"]) == ("FINISHED", "true")
    assert len(server.client.get_run(run.info.run_id).outputs.model_outputs) == 1


def test_many_machines_leave_one_run_per_result_and_one_current(team_workspace, server):
    experiment, among = f"{team_workspace.experiment}-simulated", {"of": team_workspace.experiment}

    def track_result(fingerprint):
        same = {"fingerprint": fingerprint}

        def log():
            with new_run(store, Record(experiment, fingerprint, same | among)) as run:
                return run

        make_current(store, log_once(store, experiment, same, log), among)

    with open_store(Location.of(team_workspace.root)) as store, ThreadPoolExecutor(6) as pool:
        list(pool.map(track_result, "aaabbb"))
    runs = server.runs(team_workspace)
    assert sorted(run.info.run_name for run in runs) == ["a", "b"]
    assert statuses(server, team_workspace) == ["FINISHED"] * 2
    assert len(server.runs(team_workspace, current="true")) == 1


@pytest.mark.slow
def test_the_report_is_whole_when_only_the_server_has_the_runs(team_workspace):
    workspace, page = team_workspace, team_workspace.root / "report.html"
    workspace.knnlab(*SWEEP)
    workspace.knnlab("run", "data.columns={flyer_miles:identifier}")
    workspace.knnlab("tune", "model.k=1,3,5", "scaler=minmax", "model.weights=uniform")
    shutil.rmtree(workspace.root / ".knnlab")
    printed = workspace.knnlab("compare", "--html", page, "--rows", "--json")
    present, apart = json.JSONDecoder().raw_decode(printed[printed.index("{") :])[0]["leaderboards"]
    text = html.unescape(page.read_text(encoding="utf-8"))
    assert f"run {present['runs'][0]['run_ids'][0][:8]}</p>" in text
    assert apart["set_apart"] == ["It lacks 'flyer_miles', which the project now uses."]
    for part in (*apart["set_apart"], "Tuning also tried", "most suspect rows", "(predicted)"):
        assert part in text
    assert text.count("The star marks the choice.</figcaption>") == 2
    assert "Not shown" not in text and "unknown" not in text.partition("<img")[0]
