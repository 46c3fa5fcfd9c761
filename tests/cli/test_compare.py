import html
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from knnlab.commands.errors import validated
from knnlab.project import Project
from knnlab.report.error_sections import weak_segments
from knnlab.tracking.location import Location
from knnlab.tracking.runs import Record, new_run, start_run
from knnlab.tracking.store import finished_runs, open_store

OTHER = "data/raw/it's (2) données.txt"


@pytest.fixture(scope="module")
def swept(make_workspace):
    """A project with a sweep on the sample, a sweep on another file, and runs to be skipped."""
    workspace = make_workspace()
    workspace.knnlab("simulate", "dating", "--rows", 400, "--seed", 5, "-o", OTHER)
    workspace.printed = workspace.knnlab(
        "run", "-m", "model.k=3,9,5000", "scaler=minmax,none", ok=False
    )
    workspace.knnlab("run", "model.k=9")
    workspace.printed_seeds = workspace.knnlab(
        "run", "-m", f"data.path={OTHER}", "split=random,stratified", "split.seed=0,1", "note=a_b"
    )
    with open_store(Location.of(workspace.root)) as store:
        good = store.runs({"kind": "run"})[0].data
        tags = {name: text for name, text in good.tags.items() if "mlflow" not in name}
        unfinished = tags | {"fingerprint": "unfinished"}
        start_run(store, Record("dating-simulated", "", unfinished, good.params, good.metrics))
        with new_run(store, Record("dating-simulated", "foreign", {}, {}, {"val_accuracy": 1})):
            pass
    return workspace


def boards(workspace, *arguments):
    return json.loads(workspace.knnlab("compare", "--json", *arguments))["leaderboards"]


def test_each_finished_result_on_the_current_data_is_ranked_once(swept):
    (board,) = boards(swept)
    assert board["data"]["simulated"]
    assert [run["params"]["scaler"] for run in board["runs"]] == ["minmax"] * 2 + ["none"] * 2
    assert [run["verdict"] for run in board["runs"]] == ["best", "noise", "worse", "worse"]
    logged = {run.info.run_id: run.data.metrics for run in swept.runs()}
    for run in board["runs"]:
        metrics = logged[run["run_ids"][0]]
        assert list(run["params"]) == ["model.k", "scaler"]
        assert (run["validation"], run["test"]) == (metrics["val_accuracy"], metrics["accuracy"])
        assert run["test_interval"] == [metrics["accuracy_low"], metrics["accuracy_high"]]


def test_the_tables_name_their_data_and_the_other_data(swept):
    text = swept.knnlab("compare", "dating-simulated")
    assert "dating-simulated.txt, 1,000 simulated rows: split head 10%" in text
    assert "données.txt (sha256" in text
    assert max(map(len, text.splitlines())) <= 80


def test_other_data_is_shown_when_asked_for(swept):
    other = boards(swept, "--data", OTHER)
    assert [(b["split"]["name"], b["split"]["seeds"]) for b in other] == [
        ("random", [0, 1]),
        ("stratified", [0, 1]),
    ]
    assert other[0]["runs"][0]["note"] == "a_b"
    assert not other[0]["data"]["simulated"]
    assert boards(swept, "--all") == boards(swept) + other


def test_a_sweep_ends_with_its_own_tables_and_then_its_link(swept):
    assert swept.printed.rindex("worse") < swept.printed.index("/artifacts/sweep.md")
    titles = re.findall(r"^(.*), \d+ rows: (.*)$", swept.printed_seeds, re.MULTILINE)
    assert [what for _, what in titles] == [
        "split random 10% (set apart)",
        "split stratified 10% (set apart)",
        "across splits",
    ]
    assert "simulated" not in swept.printed_seeds


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["datng"], "Did you mean 'dating'"),
        (["iris"], "no finished runs"),
        (["--data", "nowhere.csv"], "no file nowhere.csv"),
        (["--data", "params.yaml"], "dating-simulated.txt (simulated, sha256"),
        (["--html", "params.yaml"], "would write over params.yaml"),
        (["--no-rows"], "Add --html"),
        (["--top", "0"], "--top must be"),
    ],
)
def test_a_mistake_gets_one_message(swept, arguments, message):
    assert message in swept.knnlab("compare", *arguments, ok=False)


def report(workspace, folder, *arguments):
    workspace.knnlab("compare", "--html", folder / "report.html", *arguments)
    return html.unescape((folder / "report.html").read_text(encoding="utf-8"))


def test_another_objective_gets_its_own_interval_and_baseline(swept, tmp_path):
    page = report(swept, tmp_path, "--objective", "mcc")
    # The runs logged an interval for their own objective only.
    score, low, high = re.search(r"scores (\S+) in mcc.* between (\S+) and (\S+)", page).groups()
    assert float(low) < float(score) < float(high)
    assert "the same answer, scores 0.0000." in page
    assert "The star marks the choice" in page


def test_a_trial_is_explained_by_true_rows_of_its_file(swept, tmp_path):
    page = report(swept, tmp_path, "--data", OTHER, "--objective", "mcc", "--rows")
    assert 'alt="The features, pair by pair"' in page  # though no pipeline run logged it
    assert "This report holds rows of the data" in page
    assert "No model can be recommended" in page  # Its split is not the project's.
    page = page.partition("A few predictions, explained")[2]
    lines = [line.split("\t") for line in (swept.root / OTHER).read_text().splitlines()]
    rows = [re.findall(">([^<]*)</td>", row) for row in re.findall('<td data-name="row".*', page)]
    assert len(rows) == 3 * (1 + 4)
    openings = re.findall(
        r"This is row (\d+), whose true class is “(.*?)”. The answer is “(.*?)”", page
    )
    assert [lines[int(number)][-1] for number, _, _ in openings] == [o[1] for o in openings]
    assert openings[-1][1] != openings[-1][2]  # its surest mistake
    for number, label, _, *values in rows:
        if number == "this row":
            number, _, answer = openings.pop(0)
            assert label == f"{answer} (predicted)"
        else:
            assert label == lines[int(number)][-1]
        shown = sorted(float(value.replace(",", "")) for value in values)
        assert shown == pytest.approx(sorted(map(float, lines[int(number)][:-1])), rel=1e-4)
    again = "--html", tmp_path / "again.html", "--data", OTHER, "--objective", "mcc", "--rows"
    assert "Repeating" not in swept.knnlab("compare", *again)
    assert again[1].read_bytes() == (tmp_path / "report.html").read_bytes()


def test_a_report_without_rows_has_no_value_and_no_plot_of_single_rows(make_workspace, tmp_path):
    workspace = make_workspace()
    rows = [
        (f"{n * 7 % 60}.0625", f"town{n % 3}", f"{n * 7 % 60 * 3 + n % 5}.125") for n in range(60)
    ]
    (workspace.root / "t.csv").write_text("\n".join(map(",".join, [("x", "town", "vote"), *rows])))
    params = workspace.root / "params.yaml"
    params.write_text(
        "experiments:\n  t: {task: regression, data: {name: table, path: t.csv, target: vote}}"
    )
    workspace.knnlab("run", "-m", "model.k=2,30")
    workspace.knnlab("promote", workspace.runs(kind="trial")[0].info.run_id)
    workspace.knnlab("tune", "model.k=1,2,3", "scaler=none", "model.metric=euclidean")
    full, bare = report(workspace, tmp_path, "--rows"), report(workspace, tmp_path)
    for text in (".0625<", ".125<", "town1", "pair by pair", "Predictions against the true"):
        assert text in full
        assert text not in bare
    assert re.search(r'class="bars">\s*<tr><td>x</td>', bare)  # the label is about 3x
    for text in ("k=2 ", "lower is better", "tuned choice: ", "now in use: ", "The errors: "):
        assert text in bare
    assert re.search(r"Of the 2 settings that were run.* Tuning also tried \d+ settings", bare)


def copied_store(workspace, folder):
    shutil.copyfile(workspace.root / "mlflow.db", folder / "mlflow.db")
    return f"sqlite:///{folder}/mlflow.db"


def test_lost_files_cost_only_the_verdicts_and_plots(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", copied_store(swept, tmp_path))
    swept.knnlab("compare", "--html", tmp_path / "report.html")
    assert "missing from the store" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [run["verdict"] for run in boards(swept)[0]["runs"]] == ["best"] + ["unknown"] * 3


def test_runs_past_mlflows_first_page_are_read(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", copied_store(swept, tmp_path))
    model = swept.runs(kind="run")[0]
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database, database:
        database.executemany(
            "INSERT INTO runs (run_uuid, name, status, start_time, lifecycle_stage, artifact_uri, "
            "experiment_id, user_id) VALUES (?, 'copy', 'FINISHED', ?, ?, '/', ?, '')",
            [
                (f"{n:032x}", n, "active" if n else "deleted", model.info.experiment_id)
                for n in range(1101)
            ],
        )
    with open_store(Location.of(swept.root)) as store:
        paged = finished_runs(store, [model.info.experiment_id])
    assert sum(run.name == "copy" for run in paged) == 1100


@pytest.mark.slow
def test_segments_are_always_shown_but_suspects_and_subjects_only_with_rows(workspace, tmp_path):
    lines = ["ref,ward,x,y"]
    for n in range(400):
        x = n * 37 % 400
        is_flipped = n % 8 == 3 and n % 3 == 0  # a third of one ward's labels
        lines.append(f"R-{n:04}-q,ward{n % 8},{x},{'ab'[(x > 200) != is_flipped]}")
    (workspace.root / "t.csv").write_text("\n".join(lines))
    columns = {"ref": "identifier", "ward": "category", "x": "number"}
    data = {"path": "t.csv", "target": "y", "columns": columns, "group": None}
    workspace.set_params(t={"data": data, "features": {"columns": ["x"]}, "note": "Provisional."})
    workspace.knnlab("run")
    full, bare = report(workspace, tmp_path, "--rows"), report(workspace, tmp_path)
    assert "ward is ward3" in bare and "Provisional." in bare
    suspects = re.findall(r'name="ref">R-(\d+)-q', full.partition("The columns that matter")[0])
    assert [int(n) % 24 for n in suspects[:5]] == [3] * 5
    assert not re.search(r"R-\d+-q", bare)
    rows = validated(Project(workspace.root), "t", []).rows
    assert "ward3" not in str(weak_segments(rows, ["ward"], with_rows=False))
    assert "ward3" in str(weak_segments(rows, ["ward"], with_rows=True))
