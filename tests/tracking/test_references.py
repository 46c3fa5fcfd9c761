"""What a config takes from the environment reaches no store, and the run can still be repeated."""

import shlex
import shutil

import pandas as pd
import pytest

from knnlab import load_model
from knnlab.config.commands import CommandWriter
from knnlab.config.compose import compose
from knnlab.config.logged_config import logged_yaml
from knnlab.config.validate import validate
from knnlab.config.yaml_files import from_written_yaml
from knnlab.errors import UserError
from knnlab.project import Project

SECRET = "s3cret"
MODEL = """
import os
from sklearn.dummy import DummyClassifier

class Remote(DummyClassifier):
    def __init__(self, header=None):
        super().__init__()
        self.header = header

    def predict(self, X):
        assert self.header == f"Bearer {os.environ['TOKEN']}"
        return super().predict(X)
"""


@pytest.fixture
def project(workspace, monkeypatch, tmp_path):
    shutil.copyfile(workspace.root / "data/examples/iris.csv", tmp_path / f"{SECRET}.csv")
    variables = {"TABLE": tmp_path / f"{SECRET}.csv", "TOKEN": f"{SECRET}-token", "FOLDS": 3}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    (workspace.root / "src").mkdir()
    (workspace.root / "src/remote.py").write_text(MODEL)
    model = {"name": "sklearn", "_target_": "remote.Remote"}
    workspace.set_params(
        iris={
            "data": {"path": "${oc.env:TABLE}"},
            "model": model | {"params": {"header": "Bearer ${oc.env:TOKEN}"}},
            "split": {"folds": "${oc.decode:${oc.env:FOLDS}}"},
            "note": "Sent with ${model.params.header}",
        }
    )
    with Project(workspace.root).fresh_modules():
        yield workspace


def test_no_value_is_logged_and_the_run_is_repeated(project, monkeypatch):
    project.job()
    (run,) = project.runs()
    assert run.data.params["model.params.header"] == "Bearer ${oc.env:TOKEN}"
    assert run.data.params["split.folds"] == "3"
    sweep = "model.params.header='Bearer ${oc.env:TOKEN}','wrong ${oc.env:TOKEN}'"
    project.knnlab("run", "-m", sweep, ok=None)
    project.knnlab("run", "data.path='${oc.env:TABLE}.gone'", ok=False)
    project.knnlab("promote", run.info.run_id)
    project.knnlab("compare", "iris", "--rows", "--html", report := project.root / "report.html")
    assert report.read_text().count("Not shown") == 1  # the model has no neighbours to show
    assert "oc.env:TABLE" in report.read_text()
    stored = [report, project.root / "mlflow.db", *project.root.glob("mlartifacts/**/*.*")]
    assert any(file.suffix == ".skops" for file in stored)
    assert not [file for file in stored if file.is_file() and SECRET.encode() in file.read_bytes()]

    monkeypatch.chdir(project.root)
    assert len(load_model("champion").predict(pd.read_csv("data/examples/iris.csv"))) == 150
    monkeypatch.delenv("TOKEN")
    with pytest.raises(UserError, match="environment variable 'TOKEN'"):
        load_model("champion")


def test_a_logged_config_and_its_command_give_the_config_again(project, monkeypatch):
    place = Project(project.root)
    overrides = ["model.params.header=['${oc.env:TOKEN}']", r"data.format.sheet='\${literal}'"]
    config = compose(place, overrides)
    logged = from_written_yaml(logged_yaml(config).encode())
    command = CommandWriter(place).command(logged)
    assert SECRET not in command + str(logged)
    assert validate(logged).as_dict() == config.as_dict()
    assert compose(place, shlex.split(command)[2:]).as_dict() == config.as_dict()
    monkeypatch.delenv("TOKEN")
    with pytest.raises(UserError, match=r"took model\.params\.header\.0 from"):
        validate(logged)
