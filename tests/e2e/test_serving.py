"""A promoted model behind `mlflow models serve`, and models on a tracking server and on Dask."""

import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from types import ModuleType

import numpy as np
import pandas as pd
import psutil
import pytest
import requests

from knnlab import load_model
from knnlab.errors import UserError
from knnlab.project import Project

COLUMNS = ["id", "visits", "town", "zone", "member", "day"]
# As JSON values, and as the cells of a file in the training file's form.
ROWS = [
    (["a", 3, "Ulm", "01", True, "2024-01-05"], "a,3,Ulm,01,true,2024-01-05"),
    (["b", 1.5, "NA", "2.0", False, "2024-03-01T10:30:00"], "b,1.5,NA,2.0,false,2024-03-01 10:30"),
    (["c", None, None, None, None, None], "c,,,,,"),
    (["d", 9, "Atlantis", 2.0, "true", "25/02/2024"], "d,9,Atlantis,2.0,true,2024-02-25"),
    (["e", "7", "北京", 1, True, "2024-04-30"], "e,7,北京,01,true,2024-04-30"),
]
STEP = "def add(rows):\n    return (rows['visits'] ** 2).to_frame('squared')\n"
# A step, a scaler and a classifier, with helpers that are imported late and a table that is read.
OWN_CODE = {
    "own/__init__.py": "",
    "own/steps.py": """
def add(rows):
    from .table import factor
    return (rows["height"] * factor()).to_frame("more")
""",
    "own/table.py": """
from pathlib import Path
def factor():
    return float((Path(__file__).parent / "factor.txt").read_text())
def upload():
    import passwords
""",
    "own_scaler.py": """
from sklearn.base import BaseEstimator
class Last(BaseEstimator):
    def fit(self, X, y):
        return self
    def transform(self, X):
        return X[:, -1:]
""",
    "own_model.py": """
from sklearn.base import BaseEstimator, ClassifierMixin
class Above(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self
    def predict(self, X):
        import rule
        return (X[:, 0] > rule.LIMIT).astype(int)
""",
    "rule.py": "LIMIT = 3",
}
UNRELATED = ["passwords.py", "own/notes.py", "own/token.json", ".env"]


@pytest.fixture(scope="module")
def shop(make_workspace):
    """A project with a champion that has every kind of column, and a feature step of its own."""
    workspace, random = make_workspace("my shop"), np.random.default_rng(0)
    pd.DataFrame(
        {
            "id": range(200),
            "visits": random.integers(0, 10, 200),
            "town": random.choice(["Ulm", "NA", "北京", ""], 200),
            "zone": random.choice(["01", "2.0", "3"], 200),
            "member": random.choice(["true", "false"], 200),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 120, 200), "D"),
            "label": random.choice(["007", "None"], 200),
        }
    ).to_csv(workspace.root / "shop.csv", index=False)
    (workspace.root / "src").mkdir()
    (workspace.root / "src/shop_steps.py").write_text(STEP)
    kinds = ["identifier", "number", "category", "category", "category", "time"]
    columns = dict(zip(COLUMNS, kinds, strict=True))
    workspace.set_params(
        shop={
            "data": {"path": "shop.csv", "target": "label", "columns": columns},
            "features": {"custom": ["shop_steps.add"]},
            "model": {"weights": "distance"},
        }
    )
    workspace.job()
    workspace.promotion = workspace.knnlab("promote", workspace.runs()[0].info.run_id)
    return workspace


def predicted(workspace, file, *arguments, model="champion"):
    out = workspace.root / "out.parquet"
    workspace.knnlab("predict", model, file, "--top", 3, "-o", out, *arguments)
    return pd.read_parquet(out)


def as_records(table):
    table = table.filter(regex="^(top_|share_|probability|unfamiliar)").astype(object)
    return table.where(table.notna(), None).to_dict("records")


@pytest.fixture(scope="module")
def expected(shop):
    lines = [",".join(COLUMNS), *(line for _, line in ROWS)]
    (shop.root / "new.csv").write_text("\n".join(lines), encoding="utf-8")
    return as_records(predicted(shop, "new.csv"))


@pytest.fixture(scope="module")
def post(shop, wait_for, tmp_path_factory):
    """Starts the very command that `promote` printed, in another folder and on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = shlex.split(shop.promotion.splitlines()[-1])
    assert words[-4:-1] == ["--host", "127.0.0.1", "--port"]
    assert "MLFLOW_DISABLE_TELEMETRY=true" in words
    log = tmp_path_factory.mktemp("serve") / "log.txt"
    with log.open("wb") as output:
        command = ["env", *words[:-1], str(port)]
        server = psutil.Popen(command, cwd=log.parent, stdout=output, stderr=subprocess.STDOUT)
    session = requests.Session()
    session.trust_env = False

    def answers():
        assert server.poll() is None, log.read_text()
        with suppress(requests.ConnectionError):
            return session.get(f"http://127.0.0.1:{port}/ping", timeout=60).ok

    try:
        wait_for(answers)
        yield lambda **body: session.post(f"http://127.0.0.1:{port}/invocations", json=body)
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.kill()
        server.wait()


def test_the_server_answers_as_predict_does(post, expected):
    assert {row["top_1"] for row in expected} == {"007", "None"}
    values = [row for row, _ in ROWS]
    records = [dict(zip(COLUMNS, row, strict=True)) for row in values]
    for body in (
        {"dataframe_records": records},
        {"dataframe_split": {"columns": COLUMNS, "data": values}},
        {"inputs": records},
    ):
        assert post(**body).json() == {"predictions": expected}
    for record, answer in zip(records, expected, strict=True):
        assert post(dataframe_records=[record]).json() == {"predictions": [answer]}
    assert post(dataframe_split={"columns": COLUMNS, "data": []}).json() == {"predictions": []}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"visits": "many"}, "'many' is not a finite number"), ({"town": ["Ulm"]}, "holds a list")],
)
def test_the_server_names_a_bad_value(post, change, cause):
    reply = post(dataframe_records=[dict(zip(COLUMNS, ROWS[0][0], strict=True)) | change])
    assert reply.status_code == 400 and cause in reply.json()["message"]


def test_the_server_names_a_missing_column(post):
    reply = post(dataframe_records=[{"visits": 1, "town": "Ulm", "zone": "3", "member": True}])
    assert reply.status_code == 400 and "missing inputs ['day']" in reply.json()["message"]


def test_the_loaded_model_takes_ordinary_pandas_types(shop):
    import mlflow.pyfunc

    (folder,) = shop.root.glob("mlartifacts/*/models/*/artifacts")
    model = mlflow.pyfunc.load_model(str(folder))
    frame = pd.read_csv(shop.root / "shop.csv", keep_default_na=False, parse_dates=["day"])
    assert [frame[name].dtype.kind for name in ("visits", "zone", "member", "day")] == list("ifbM")
    frame = frame.assign(visits=frame["visits"] + 1).astype({"town": "category"})
    text = pd.read_csv(shop.root / "shop.csv", dtype=str, keep_default_na=False)
    text.assign(visits=frame["visits"]).to_csv(shop.root / "more.csv", index=False)
    expected = as_records(predicted(shop, "more.csv"))
    for rows in (frame, frame.convert_dtypes(), frame.set_axis(["same"] * len(frame))):
        answers = model.predict(rows)
        assert answers.index.equals(rows.index)
        assert answers.to_dict("records") == expected


def champion_alone(workspace, files, *overrides):
    """Promote a run with these files in src/, delete the project, and return the model's folder."""
    for name, text in files.items():
        (workspace.root / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.root / "src" / name).write_text(text)
    with Project(workspace.root).fresh_modules():
        workspace.job("experiment=heights", *overrides)
        workspace.knnlab("promote", workspace.runs()[0].info.run_id)
    (folder,) = workspace.root.glob("mlartifacts/*/models/*/artifacts")
    folder = folder.rename(workspace.root.parent / "model")
    shutil.rmtree(workspace.root)
    return folder


def test_models_carry_just_their_own_code_and_keep_it_apart(make_workspace, monkeypatch, tmp_path):
    import mlflow.pyfunc

    overrides = ["features.custom=[own.steps.add]", "model=sklearn", "scaler=sklearn"]
    overrides += ["model._target_=own_model.Above", "scaler._target_=own_scaler.Last"]
    files = OWN_CODE | dict.fromkeys(UNRELATED, "")
    folders = [
        champion_alone(make_workspace(), files | {"own/factor.txt": factor}, *overrides)
        for factor in ("1", "2")
    ]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "rule", callers := ModuleType("rule"))
    search_path, rows = list(sys.path), pd.DataFrame({"height": [1.0, 2.0, 4.0]})
    once, twice = (mlflow.pyfunc.load_model(str(folder)) for folder in folders)
    for _ in range(2):
        assert list(once.predict(rows)["top_1"]) == ["medium", "medium", "short"]
        assert list(twice.predict(rows)["top_1"]) == ["medium", "short", "short"]
    assert sys.modules["rule"] is callers and sys.path == search_path and "own" not in sys.modules
    src = folders[0] / "project/src"
    carried = {file.relative_to(src).as_posix() for file in src.rglob("*") if file.is_file()}
    assert carried == {*OWN_CODE, "own/factor.txt"}
    with pytest.raises(UserError, match="does not trust: own_model"):
        load_model(folders[0])


def test_a_step_that_adds_nothing_needs_no_code(workspace, monkeypatch, tmp_path):
    import mlflow.pyfunc

    files = {"idle.py": "def add(rows):\n    return rows[[]]\n"}
    folder = champion_alone(workspace, files, "features.custom=[idle.add]")
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"height": [1.5, 2.2]})
    assert not list(folder.rglob("*.py"))
    assert list(mlflow.pyfunc.load_model(str(folder)).predict(rows)["top_1"]) == ["short", "tall"]
    assert list(load_model(folder).predict(rows)) == ["short", "tall"]


def test_promote_and_predict_work_through_a_tracking_server(team_workspace, server):
    workspace, file = team_workspace, "data/samples/dating-simulated.txt"
    workspace.job("scaler=none")
    workspace.job("model.k=9")
    good, bad = (run.info.run_id for run in server.runs(workspace))
    workspace.knnlab("promote", bad[:12])
    assert "version 2" in workspace.knnlab("promote", good)
    assert "validates worse" in workspace.knnlab("promote", bad, ok=False)
    local = predicted(workspace, file, "model.k=9", model=workspace.experiment)
    assert predicted(workspace, file, f"experiment={workspace.experiment}").equals(local)
    assert predicted(workspace, file, model=f"runs:/{good}/model").equals(local)
    assert not [*workspace.root.glob("mlflow.db*"), *workspace.root.glob("mlartifacts")]


def test_dask_gives_the_local_answers_in_order(shop, dask_address, monkeypatch):
    from distributed import Client, get_task_stream

    monkeypatch.setattr("knnlab.commands.predict.distributed.TASK_CELLS", 35)
    with Client(dask_address, set_as_default=False) as client, get_task_stream(client) as tasks:
        spread = predicted(shop, "shop.csv", "--dask", dask_address, model="shop")
    assert spread.equals(predicted(shop, "shop.csv", model="shop"))
    assert len({task["worker"] for task in tasks.data}) == 2
    arguments = ("shop.csv", "--dask", dask_address, "model.batch_rounds=1")
    assert "one batch" in shop.knnlab("predict", "shop", *arguments, ok=False)
