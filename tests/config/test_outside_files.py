"""No result outlives a change to a file that the project's own code reads or is made of."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from knnlab.project import Project
from knnlab.project.outside_files import LOCK_FILE, read_records

IRIS = {"data": {"path": "data/examples/iris.csv"}, "split": {"folds": 2}}
HEAD = """
import functools, json, pathlib
import pandas as pd, pyarrow.parquet as pq
ROOT = pathlib.Path(__file__).parents[1]
"""
STEP = "\ndef step(rows): return pd.DataFrame({'new': rows.iloc[:, 1] * factor()})\n"
READERS = {
    "pandas": "def factor(): return pd.read_csv('.'.join(['tables/factor', 'csv'])).iloc[0, 0]",
    "on import": "F = json.loads((ROOT / 'tables' / 'factor.json').read_text())\n"
    "def factor(): return F",
    "pyarrow": "def factor(): return "
    "pq.read_table(ROOT / 'tables' / 'factor.parquet')[0][0].as_py()",
    "a computed name": "def factor(name='factor'): return "
    "pd.read_parquet(f'tables/{name}.parquet').iloc[0, 0]",
    "a folder": "def factor(): return 1000 * len(list((ROOT / 'tables').glob('*.flag')))",
}


def write_factor(root, factor):
    (root / "tables").mkdir(exist_ok=True)
    pd.DataFrame({"factor": [factor]}).to_csv(root / "tables/factor.csv", index=False)
    pd.DataFrame({"factor": [factor]}).to_parquet(root / "tables/factor.parquet")
    (root / "tables/factor.json").write_text(json.dumps(factor))
    flag = root / "tables/on.flag"
    flag.touch() if factor else flag.unlink(missing_ok=True)


def with_code(workspace, code, **settings):
    (workspace.root / "src").mkdir()
    (workspace.root / "src/own.py").write_text(HEAD + code)
    workspace.set_params(iris=IRIS | settings)
    write_factor(workspace.root, 0)


def score(workspace, name="val_accuracy"):
    with Project(workspace.root).fresh_modules():  # as a new process would
        return workspace.metrics()[name]


@pytest.mark.parametrize("reader", READERS)
def test_a_step_runs_again_when_its_file_changes(workspace, reader):
    with_code(workspace, READERS[reader] + STEP, features={"custom": ["own.step"]})
    scores = []
    for factor in (0, 1000, 0):
        write_factor(workspace.root, factor)
        scores.append(score(workspace))
    assert scores[0] == scores[2] > scores[1] + 0.1
    assert all(name.startswith("tables") for name, _ in read_records(workspace.root / LOCK_FILE))


MODEL = """
from sklearn.neighbors import KNeighborsClassifier
class Model(KNeighborsClassifier):
    def fit(self, X, y):
        with open(ROOT / "fits.csv", "a") as log:
            log.write("one more")
        return super().fit(X, y * 0 if factor() else y)
"""


def test_a_model_does_too_and_a_file_that_it_writes_does_not_count(workspace):
    model = {"name": "sklearn", "_target_": "own.Model", "params": None}
    with_code(workspace, READERS["pandas"] + MODEL, model=model, trusted_types=["own.Model"])
    before, log = score(workspace), (workspace.root / "fits.csv").read_text()
    assert (score(workspace), (workspace.root / "fits.csv").read_text()) == (before, log)
    write_factor(workspace.root, 1)
    (workspace.root / LOCK_FILE).unlink()  # as `git clean` would
    assert score(workspace) < 0.5 < before


def test_dvc_watches_the_file_from_the_first_run_on(workspace):
    def watched():
        workspace.knnlab("stage", "configure", "iris")
        return json.loads((workspace.root / "data/stages/iris/watched.json").read_text())

    with_code(workspace, READERS["pandas"] + STEP, features={"custom": ["own.step"]})
    with Project(workspace.root).fresh_modules():
        first = watched()
        workspace.build("iris")
        assert "test accuracy" in workspace.knnlab("scores") and watched() == first
        write_factor(workspace.root, 1000)
        assert "Run `dvc repro`" in workspace.knnlab("scores", ok=False)
        assert [stage for stage, key in watched().items() if key != first[stage]] == ["featurize"]
        (workspace.root / LOCK_FILE).write_text("<<<<<<< HEAD")
        assert "reads.lock is damaged" in workspace.knnlab("run", ok=False)


def test_a_module_swapped_for_one_of_its_size_and_time_runs_anew(tmp_path):
    (tmp_path / "src").mkdir()
    module = tmp_path / "src/own.py"
    code = (
        "import pathlib, knnlab.project as p"
        "\np.Project(pathlib.Path.cwd()).make_importable()"
        "\nimport own; print(own.VALUE)"
    )
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for value in "12":
        module.write_text(f"VALUE = {value}")
        os.utime(module, (1e9, 1e9))
        run = [sys.executable, "-c", code]
        assert subprocess.check_output(run, cwd=tmp_path, env=env, text=True).strip() == value
        assert list(tmp_path.glob("src/__pycache__/own.*"))
