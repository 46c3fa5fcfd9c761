"""What the Markdown of a sweep, a tuning and a champion says. test_browser.py opens it."""

import re
import socket

import numpy as np
import pandas as pd
import pytest

from knnlab.evaluation.result import shown
from knnlab.tracking.location import Location
from knnlab.tracking.runs import NOTE_TAG, Record, as_text, log_page, new_run
from knnlab.tracking.store import open_store
from knnlab.tracking.ui import runs_views

LEAK = "<b>paid</b> *back*|x"
WARNING = f"{LEAK!r} all but gives the label away"
WITHOUT = "val_accuracy_without_giveaways"


@pytest.fixture(scope="module")
def project(make_workspace):
    """A sweep over a table with a leak and subjects, in which half the trials fail."""
    workspace, rng = make_workspace(), np.random.default_rng(0)
    label = rng.choice(["a", "b"], 240)
    leak = (label == "a") + rng.normal(0, 0.1, 240)
    table = {"x": rng.normal(size=240), "site": np.arange(240) // 8, LEAK: leak, "label": label}
    pd.DataFrame(table).to_csv(workspace.root / "leak.csv", index=False)
    data = {"path": "leak.csv", "target": "label", "group": "site"}
    workspace.set_params(main={"data": data, "split": {"folds": 2}})
    workspace.knnlab("run", "-m", "model=knn,majority", "data.min_class_rows=1,500", ok=False)
    (workspace.sweep,) = workspace.runs(kind="sweep")
    (workspace.best,) = (
        run for run in workspace.runs(kind="trial") if run.data.metrics.get("val_accuracy", 0) > 0.9
    )
    return workspace


def files(project, run):
    return next(project.root.glob(f"mlartifacts/*/{run.info.run_id}/artifacts"))


def test_a_sweeps_page_has_its_caveats_its_failures_and_every_model(project):
    markdown = (files(project, project.sweep) / "sweep.md").read_text()
    page, scores = as_text(markdown), project.best.data.metrics
    assert "<b>" not in markdown and "*back*" not in markdown
    row = f"| {shown(scores['val_accuracy'])} | {shown(scores[WITHOUT])} | best | knn |"
    for caveat in (
        WARNING,
        "values of 'site' that the model has never seen",
        f"Under a random split, test accuracy is {shown(scores['accuracy_random'])}",
        "2 trials failed",
    ):
        assert page.index(caveat) < page.index(row)
        assert caveat in as_text(project.sweep.data.tags[NOTE_TAG])
    assert "set apart" not in page and "Note on #" not in page
    assert "random: " not in page  # which explains a column of test scores
    for run in project.runs(kind="trial"):
        assert run.info.run_id in page and run.data.tags.get("error", "") in page
    plots = files(project, project.sweep) / "plots"
    assert [file.name for file in plots.iterdir()] == ["score_by_setting.png"]


def test_a_runs_description_has_the_honest_score_or_the_reason_of_its_failure(project):
    best = project.best.data
    for text in (WARNING, f"validation accuracy is {shown(best.metrics[WITHOUT])} instead of"):
        assert text in as_text(best.tags[NOTE_TAG])
    failed = next(run.data for run in project.runs(kind="trial") if run.info.status == "FAILED")
    assert failed.tags["error"] in as_text(failed.tags[NOTE_TAG])


def test_a_sweep_under_other_settings_than_the_projects_says_so(project):
    project.knnlab("run", "-m", "objective=f1_macro")
    page = as_text((files(project, project.runs(kind="sweep")[0]) / "sweep.md").read_text())
    assert "(set apart)" in page and "the project's is accuracy" in page


def test_a_sweep_without_a_result_still_links_to_its_reasons(project):
    printed = project.knnlab("run", "-m", "data.min_class_rows=500,600", ok=False)
    parent = project.runs(kind="sweep")[0]
    assert f"{parent.info.run_id}/artifacts/sweep.md" in printed
    assert "2 trials failed" in (files(project, parent) / "sweep.md").read_text()


def test_a_tuning_states_its_choice_and_how_many_settings_it_tried(project):
    grid = ["model.k=3,9", "model.weights=gaussian,distance", "model.metric=euclidean"]
    printed = project.knnlab("tune", *grid, "scaler=minmax")
    (run,) = project.runs(kind="tune")
    assert f"{run.info.run_id}/artifacts/tune.md" in printed
    for markdown in ((files(project, run) / "tune.md").read_text(), run.data.tags[NOTE_TAG]):
        assert "<b>" not in markdown
        for text in (
            re.search("Chosen: .*", printed)[0],
            WARNING,
            "has never seen",
            "grouped folds",
        ):
            assert text in as_text(markdown)
    assert f"weights={run.data.params['model.weights']}" in run.info.run_name
    assert run.data.metrics["n_settings"] == 4 and run.data.metrics[WITHOUT] < 0.7


def test_a_champions_version_has_the_caveats_even_if_its_run_lost_them(project):
    run = project.best
    with open_store(Location.of(project.root)) as store:
        store.client.set_tag(run.info.run_id, NOTE_TAG, "Ann's favourite")
        printed = project.knnlab("promote", run.info.run_id)
        version = store.client.get_model_version_by_alias("main", "champion")
    assert "<b>" not in version.description
    for text in (printed, as_text(version.description)):
        assert text.count(WARNING) == 1
        assert f"validation accuracy is {shown(run.data.metrics[WITHOUT])} instead of" in text
        assert "Under a random split" in text


def test_the_table_has_second_scores_and_keeps_the_k_of_older_runs(project):
    with open_store(Location.of(project.root)) as store:

        def columns():
            return runs_views(store)[project.best.info.experiment_id]["selectedColumns"]

        wanted = {f"metrics.`{name}`" for name in (WITHOUT, "accuracy_random", "model.k")}
        assert wanted <= set(columns()) and "params.`model.k`" not in columns()
        with new_run(store, Record("main", "older", {"kind": "run"}, project.best.data.params)):
            assert "params.`model.k`" in columns()


def test_a_long_page_is_described_by_whole_paragraphs(project):
    with open_store(Location.of(project.root)) as store:
        with new_run(store, Record("other", "long", {})) as run:
            log_page(store, run, "page.md", ["first", "x" * 5000, "last"])
        description = store.client.get_run(run.info.run_id).data.tags[NOTE_TAG]
    assert description.endswith("/artifacts/page.md)\n\nfirst")


def test_links_have_the_port_that_the_ui_last_had(tmp_path, monkeypatch):
    location = Location.of(tmp_path)
    assert location.ui() == "http://127.0.0.1:5000/"
    with socket.create_server(("127.0.0.1", 0)) as ui:
        port = ui.getsockname()[1]
        location.remember_port(port)
        monkeypatch.setenv("MLFLOW_PORT", "6001")
        assert f":{port}/" in location.ui()
    assert "`knnlab ui`):\nhttp://127.0.0.1:6001/" in location.announce("It", "1", "a", "b.md")
    monkeypatch.delenv("MLFLOW_PORT")
    printed = location.announce("It", "1", "a", "b.md")
    assert f"`knnlab ui --port {port}`):\nhttp://127.0.0.1:{port}/" in printed
