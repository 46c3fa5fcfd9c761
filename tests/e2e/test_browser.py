"""MLflow's UI and the HTML report, in a real headless Chromium."""

import os
import re
import shutil
import socket
import subprocess
from itertools import takewhile

import pytest
from playwright.sync_api import expect, sync_playwright

LABEL = "<script>document.title='ran'</script>"
FILE = "<img src=x>&amp;.csv"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 2000, "height": 1000}) as opened:
        opened.set_default_timeout(90_000)
        yield opened


@pytest.fixture(scope="module")
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@pytest.fixture(scope="module")
def project(browser, make_workspace, port):
    workspace = make_workspace()
    iris = (workspace.root / "data/examples/iris.csv").read_text()
    (workspace.root / FILE).write_text(iris.replace("setosa", LABEL))
    workspace.knnlab("run", "-m", "experiment=iris", f"data.path={FILE}", "model.k=1,5")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_PORT", port)
        printed = workspace.knnlab("run", "-m", "model.k=3,7", "scaler=minmax,none")
    workspace.sweep_link = printed.split()[-1]
    workspace.trials = workspace.runs(kind="trial", experiment="dating")
    return workspace


@pytest.fixture(scope="module")
def ui_links(project, port):
    """Starts `knnlab ui`, and yields the links that it prints."""
    with subprocess.Popen(
        ["knnlab", "ui"],
        cwd=project.root,
        env=os.environ | {"MLFLOW_PORT": port},
        stdout=subprocess.PIPE,
        text=True,
    ) as ui:
        try:
            printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, ui.stdout))
            yield dict(re.findall(r"^(\S+): (http\S+)$", printed, re.MULTILINE))
        finally:
            ui.terminate()


def test_the_sweeps_link_shows_k_scaler_split_and_accuracy(project, ui_links, page):
    page.goto(project.sweep_link)
    trials = [run.data for run in reversed(project.trials)]
    for name in ("model.k", "scaler", "split"):
        row = page.locator("tr", has=page.locator("th").get_by_text(name, exact=True))
        expect(row.locator("td")).to_have_text([trial.params[name] for trial in trials])
    # The metrics are two grids side by side: their names, and their values row by row.
    grids = page.locator(".ReactVirtualized__Grid__innerScrollContainer")
    names, values = (grids.nth(place).locator("> *") for place in (0, 1))
    expect(names.first).to_have_text("accuracy")
    expect(values.first).to_be_visible()
    shown = [float(text) for text in values.all_inner_texts()[: len(trials)]]
    assert shown == pytest.approx([trial.metrics["accuracy"] for trial in trials], abs=1e-3)


def test_the_first_link_lists_the_latest_runs_with_their_settings(project, ui_links, page):
    assert list(ui_links) == ["dating-simulated", "iris"]
    page.goto(ui_links["dating-simulated"])
    for name in ("model.k", "scaler", "split"):
        expect(page.locator(f"[role=gridcell][col-id*='{name}']")).to_have_text(
            [run.data.params[name] for run in project.trials]
        )
    for name in ("accuracy", "val_accuracy"):
        shown = page.locator(f"[role=gridcell][col-id*='`{name}`']").all_inner_texts()
        scores = [run.data.metrics[name] for run in project.trials]
        assert list(map(float, shown)) == pytest.approx(scores, abs=1e-3)


def test_the_report_needs_no_network_and_keeps_labels_as_text(project, page, tmp_path):
    report, requests = tmp_path / "report.html", []
    project.knnlab("compare", "iris", "--data", FILE, "--html", report)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert LABEL in page.locator(".classes td").all_inner_texts()
    assert page.locator("h2").inner_text() == f"{FILE}, 150 rows"
    assert page.locator("script").count() == 0
    assert page.locator(".leaderboard tbody tr").count() == 2
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * 3  # the k curves, the confusion matrix and the features
