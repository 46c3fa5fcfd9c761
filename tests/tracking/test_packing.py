"""A logged model loads where it is sent, and leaves the program that loads it as it was."""

import os
import shutil
import sys
from importlib.metadata import version

import pandas as pd
import pytest

from knnlab import load_model
from knnlab.errors import UserError
from knnlab.project import Project

STEP = """
from pathlib import Path
import pyarrow.csv, pyarrow.parquet
import yaml

def add(rows):
    from threadpoolctl import threadpool_info
    here = Path(__file__).parent
    parts = pyarrow.parquet.read_table(here / "tables/parts").to_pandas()
    factor = pyarrow.csv.read_csv({factors})["factor"][0].as_py()
    return (rows["height"] * factor + parts["shift"].max()).to_frame("more")
"""
LOADER = """
import logging, os, sys
import mlflow.pyfunc, pandas, numba

def state():
    return dict(os.environ), list(sys.path), os.getcwd(), logging.getLogger("mlflow").level

before = state()
mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.DataFrame({"height": [1.5]}))
assert state() == before, state()[0].items() ^ before[0].items()
"""


def promote(workspace, factors='here / "tables/factors.csv"', ok=True):
    """Promote a run whose step reads tables through pyarrow; return what `promote` printed."""
    (tables := workspace.root / "src/tables").mkdir(parents=True)
    (workspace.root / "src/lookup.py").write_text(STEP.format(factors=factors))
    for file in (tables / "factors.csv", tables / "customers.csv", workspace.root / "factors.csv"):
        file.write_text("factor\n2\n")
    parts = pd.DataFrame({"part": ["a", "b"], "shift": [1.0, 0.0]})
    parts.to_parquet(tables / "parts", partition_cols=["part"], basename_template="{i}.parquet")
    with Project(workspace.root).fresh_modules():
        workspace.job("experiment=heights", "features.custom=[lookup.add]")
        return workspace.knnlab("promote", workspace.runs()[0].info.run_id, ok=ok)


@pytest.fixture(scope="module")
def packed(make_workspace):
    promote(workspace := make_workspace())
    (folder,) = workspace.root.glob("mlartifacts/*/models/*/artifacts")
    folder = folder.rename(workspace.root.parent / "model")
    shutil.rmtree(workspace.root)
    return folder


def test_it_carries_the_tables_that_pyarrow_reads_and_no_others(packed):
    import mlflow.pyfunc

    tables = packed / "project/src/tables"
    carried = {file.relative_to(tables).as_posix() for file in tables.rglob("*.*")}
    assert carried == {"factors.csv", "parts/part=a/0.parquet", "parts/part=b/0.parquet"}
    answers = mlflow.pyfunc.load_model(str(packed)).predict(pd.DataFrame({"height": [1.5, 2.2]}))
    assert answers["top_1"].tolist() == ["short", "tall"]


def test_it_requires_the_libraries_that_its_code_imports(packed):
    lines = (packed / "requirements.txt").read_text().lower().splitlines()
    names = ("pyyaml", "threadpoolctl", "scipy", "scikit-learn", "pyarrow")
    assert {f"{name}=={version(name)}" for name in names} <= set(lines)
    assert not any(line.startswith(("pathlib", "lookup")) for line in lines)


@pytest.mark.parametrize("name", ["project/src/tables/factors.csv", "data/model/fitted_rows.npy"])
def test_mlflow_refuses_a_damaged_copy(packed, tmp_path, name):
    import mlflow.pyfunc

    file = shutil.copytree(packed, tmp_path / "copy") / name
    file.write_bytes(file.read_bytes()[:-1] + b"1")
    with pytest.raises(UserError, match=f"{file.name} is damaged"):
        mlflow.pyfunc.load_model(str(tmp_path / "copy"))


@pytest.mark.parametrize("factors", ['"factors.csv"', 'here.parent / "factors.csv"', "full path"])
def test_a_model_that_needs_the_project_is_not_promoted(workspace, factors):
    factors = factors.replace("full path", repr(str(workspace.root / "factors.csv")))
    assert "Not promoted: the logged model does not work" in promote(workspace, factors, ok=False)
    assert "no champion" in workspace.knnlab("predict", "champion", "--row", "height=2", ok=False)


def test_loading_leaves_the_callers_process_alone(workspace, monkeypatch):
    workspace.job("experiment=heights")
    workspace.knnlab("promote", workspace.runs()[0].info.run_id)
    (workspace.root / "src").mkdir()
    (folder,) = workspace.root.glob("mlartifacts/*/models/*/artifacts")
    for name in [name for name in os.environ if name.startswith(("MLFLOW_HTTP", "MLFLOW_LOG"))]:
        monkeypatch.delenv(name)
    workspace.shell(sys.executable, "-c", LOADER, folder)
    monkeypatch.chdir(workspace.root)
    before = dict(os.environ)
    load_model("champion")
    assert dict(os.environ) == before
