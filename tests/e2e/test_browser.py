"""MLflow's UI and the HTML report, in a real headless Chromium."""

import os
import re
import shutil
import socket
import subprocess
from itertools import takewhile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

LABEL = "<script>document.title='ran'</script>"
FILE = "<img src=x>&amp;.csv"
NOTE = "<b>a</b> *b* _c_ [d](e) &amp; f_g"
OBJECTIVE = "f1_macro"
VALIDATION = f"val_{OBJECTIVE}"
GOAL = f"objective={OBJECTIVE}"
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
    with browser.new_page(viewport={"width": 1600, "height": 1000}) as opened:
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
        printed = workspace.knnlab("run", "-m", "model.k=3,7", "scaler=minmax,none", GOAL)
    workspace.sweep_link = printed.split()[-1]
    workspace.trials = workspace.runs(kind="trial", experiment="dating")
    workspace.job("model.k=3", "model.metric=manhattan", GOAL, f"note='{NOTE}'")
    workspace.champion = workspace.runs()[0]
    workspace.knnlab("promote", workspace.champion.info.run_id)
    return workspace


@pytest.fixture(scope="module")
def ui_links(project, port):
    """Starts `knnlab ui`, and yields the links that it prints."""
    with subprocess.Popen(
        ["knnlab", "ui", "--port", port],
        cwd=project.root,
        stdout=subprocess.PIPE,
        text=True,
    ) as ui:
        try:
            printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, ui.stdout))
            yield dict(re.findall(r"^(\S+): (http\S+)$", printed, re.MULTILINE))
        finally:
            ui.terminate()


@pytest.mark.slow
def test_a_sweeps_link_ranks_by_validation_and_leads_to_the_plot(project, ui_links, page):
    trials = sorted((run.data for run in project.trials), key=lambda t: -t.metrics[VALIDATION])
    rows = [
        rf"^{t.metrics[VALIDATION]:.4f}[a-z]+{t.params['model.k']}{t.params['scaler']}\w{{8}}$"
        for t in trials
    ]

    def shows_the_ranking():
        header = f"{VALIDATION}vs bestmodel.kscalerrun"
        expect(page.get_by_role("row")).to_have_text([header, *map(re.compile, rows)])

    page.goto(project.sweep_link)
    shows_the_ranking()
    with page.context.expect_page() as plot:
        page.get_by_role("link", name="Plot of the validation score").click()
    plot.value.wait_for_function("[...document.images].some(image => image.naturalWidth > 600)")
    page.get_by_role("link", name="All trials").click()
    expect(column(page, "model.k")).to_have_text([t.params["model.k"] for t in trials])
    page.go_back()
    shows_the_ranking()


def column(page, name):
    return page.locator(f"[role=gridcell][col-id$='`{name}`']")


@pytest.mark.slow
def test_the_table_tells_runs_apart_after_reload_and_back(project, ui_links, page):
    runs = [run.data for run in (project.champion, *project.trials)]

    def shows_the_view():
        for name in ("model.k", "scaler", "split", "model.metric"):
            expect(column(page, name)).to_have_text([run.params[name] for run in runs])
        for name in (VALIDATION, OBJECTIVE):
            shown = list(map(float, column(page, name).all_inner_texts()))
            assert shown == pytest.approx([run.metrics[name] for run in runs], abs=1e-3)

    assert list(ui_links) == ["dating-simulated", "iris"]
    page.goto(ui_links["dating-simulated"])
    shows_the_view()
    page.reload()
    shows_the_view()
    page.get_by_role("link", name="k=3 minmax head metric=manhattan").click()
    expect(page.get_by_text(NOTE, exact=True)).to_be_visible()
    page.go_back()
    shows_the_view()


@pytest.mark.slow
def test_the_registry_leads_to_the_run_its_scores_its_data_and_its_model(project, ui_links, page):
    run, file = project.champion, "dating-simulated.txt"
    score = run.data.metrics[VALIDATION]
    page.goto(ui_links["dating-simulated"])
    page.get_by_role("link", name="Model registry").click()
    page.get_by_role("link", name="Version 1").first.click()
    expect(page.get_by_text(f"validation {OBJECTIVE} {score:.4f}")).to_contain_text(file)
    page.get_by_role("link", name=run.info.run_name).first.click()
    expect(page.get_by_role("row").filter(has_text=f"{VALIDATION}{score}")).to_have_count(1)
    page.get_by_text(f"{file} ({run.data.tags['data.sha256'][:8]})").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"data/samples/{file}")
    page.keyboard.press("Escape")
    with page.context.expect_page() as model:
        page.get_by_role("link", name="model", exact=True).first.click()
    page = model.value
    expect(page.get_by_text("About this logged model")).to_be_visible()
    for text in (VALIDATION, file, "v1", f"Parameters ({len(run.data.params)})"):
        expect(page.get_by_text(text).first).to_be_visible()
    expect(page.get_by_text("Not registered")).to_have_count(0)


@pytest.mark.slow
def test_an_experiment_opened_from_inside_has_scores_and_sorts_k_as_a_number(
    project, ui_links, port, page
):
    project.knnlab("run", "-m", "experiment=checkins", "model.k=3,100,11")
    page.goto(f"http://127.0.0.1:{port}/#/experiments")
    page.get_by_role("link", name="checkins-simulated").click()
    expect(column(page, "val_map_at_3")).to_have_text([re.compile(r"0\.\d+")] * 3)
    page.get_by_text("model.k", exact=True).click()
    expect(page.get_by_text("Sort: model.k")).to_be_visible()
    page.reload()  # Until then the grid only moves its rows, whose elements keep their order.
    expect(column(page, "model.k")).to_have_text(["100", "11", "3"])


def follow_the_printed_links(workspace, page, name):
    """Sweep, tune and promote on a table with a leak, and look for its caveat on every page."""
    rng = np.random.default_rng(0)
    label = rng.choice(["a", "b"], 300)
    leak = (label == "a") + rng.normal(0, 0.1, 300)
    table = pd.DataFrame({"x": rng.normal(size=300), NOTE: leak, "label": label})
    table.to_csv(workspace.root / "leak.csv", index=False)
    workspace.set_params(**{name: {"data": {"path": "leak.csv", "target": "label"}}})
    warning = page.get_by_text(f"{NOTE!r} all but gives the label away").first

    def link(printed):
        return re.search(r"^http\S+$", printed, re.MULTILINE)[0]

    def opens_a_plot(label):
        with page.context.expect_page() as plot:
            page.get_by_role("link", name=label).click()
        plot.value.wait_for_function("[...document.images].some(i => i.naturalWidth > 600)")
        plot.value.close()

    swept = workspace.knnlab("run", "-m", "model=knn,linear", "data.min_class_rows=1,500", ok=False)
    page.goto(link(swept))
    expect(warning).to_be_visible()
    expect(page.get_by_role("columnheader", name="without")).to_be_visible()
    expect(page.get_by_text("2 trials failed")).to_be_visible()
    opens_a_plot("Plot of the settings")
    page.get_by_role("link", name="All trials").click()
    expect(page.get_by_text("4 matching runs")).to_be_visible()

    tuned = workspace.knnlab("tune", "model.k=3,9", "scaler=minmax")
    page.goto(link(tuned))
    expect(page.get_by_text(re.search("Chosen: .*", tuned)[0])).to_be_visible()
    expect(warning).to_be_visible()
    opens_a_plot("Plot by weighting")

    workspace.knnlab("promote", re.search(r"best +([0-9a-f]{8})", swept)[1])
    page.goto(f"{re.split('[?#]', link(tuned))[0]}#/models/{name}/versions/1")
    expect(warning).to_be_visible()
    expect(page.get_by_text("Without what gives the label away, validation")).to_be_visible()


@pytest.mark.slow
def test_links_lead_to_the_port_of_the_running_ui(project, ui_links, page):
    params = (project.root / "params.yaml").read_bytes()
    try:
        follow_the_printed_links(project, page, "leak")
    finally:
        (project.root / "params.yaml").write_bytes(params)


@pytest.mark.slow
def test_links_lead_to_an_mlflow_server(team_workspace, server, page):
    name = team_workspace.experiment
    follow_the_printed_links(team_workspace, page, name)
    page.goto(re.search(rf"^{name}: (\S+)$", team_workspace.knnlab("ui"), re.MULTILINE)[1])
    assert page.url.startswith(server.uri)
    expect(page.get_by_role("link", name="tuned k=")).to_be_visible()


def test_the_report_needs_no_network_and_keeps_labels_as_text(project, page, tmp_path):
    report, requests = tmp_path / "report.html", []
    project.knnlab("compare", "iris", "--data", FILE, "--rows", "--html", report)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert LABEL in page.locator(".classes td").all_inner_texts()
    assert f"{FILE}, 150 rows" in page.locator(".data").inner_text()
    assert page.locator("script").count() == 0
    assert page.locator(".leaderboard tbody tr").count() == 2
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * 5  # the k curves, the confusion matrix and three pairs of features


def test_a_colleague_reads_the_report_on_a_phone_and_runs_its_command(project, page, tmp_path):
    report = tmp_path / "report.html"
    project.knnlab("compare", "iris", "--data", FILE, "--html", report)
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(report.as_uri())
    trials = [run.data for run in project.runs(kind="trial", experiment="iris")]
    best = max(trials, key=lambda run: (run.metrics["val_accuracy"], -int(run.params["model.k"])))
    expect(page.locator(".answer")).to_be_in_viewport(ratio=1)
    for text in (f"k={best.params['model.k']} ", f"scores {best.metrics['accuracy']:.4f}"):
        expect(page.locator(".answer")).to_contain_text(text)
    for summary in page.locator("summary").all():
        summary.click()
    past_the_edge = """[...document.querySelectorAll('html, body *')].filter(e =>
        e.getBoundingClientRect().right > 390 || (e.clientWidth && e.scrollWidth > e.clientWidth)
    ).map(e => e.tagName)"""
    assert page.evaluate(past_the_edge) == []

    page.locator("code").first.click()
    project.shell("sh", "-c", page.evaluate("getSelection().toString()"))
    (again,) = project.runs(kind="run", experiment="iris")
    assert again.data.tags["fingerprint"] == best.tags["fingerprint"]
