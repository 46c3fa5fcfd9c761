import sys

import pytest

from knnlab.cli.main import COMMANDS

LOADED = """
import sys
from knnlab.cli.main import main
try:
    main(sys.argv[1:])
except SystemExit:
    print(sorted({"mlflow", "sklearn", "numba", "pandas"} & set(sys.modules)))
"""


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_loads_no_heavy_library(shared_workspace, command):
    printed = shared_workspace.shell(sys.executable, "-c", LOADED, *command, "--help")
    assert printed.startswith("usage: knnlab")
    assert printed.endswith("[]\n")


def test_telemetry_is_off_whatever_the_shell_says(shared_workspace):
    script = "import os, knnlab.tracking; print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    env = {"MLFLOW_DISABLE_TELEMETRY": "false"}
    assert shared_workspace.shell(sys.executable, "-c", script, env=env).strip() == "true"
    assert shared_workspace.shell("dvc", "config", "core.analytics").strip() == "false"


def test_outside_a_project_the_error_says_so(shared_workspace, tmp_path):
    outside = type(shared_workspace)(tmp_path)
    assert "not inside a knnlab project" in outside.knnlab("run", ok=False)


def test_simulate_does_not_write_over_a_file(shared_workspace, tmp_path):
    command = ["simulate", "dating", "--rows", "20", "-o", tmp_path / "d.txt"]
    assert "will not be marked as simulated" in shared_workspace.knnlab(*command)
    assert "marked" not in shared_workspace.knnlab(*command[:-1], "data/samples/d.txt")
    written = (tmp_path / "d.txt").read_text()
    assert "exists" in shared_workspace.knnlab(*command, "--seed", "1", ok=False)
    assert (tmp_path / "d.txt").read_text() == written
    assert len(written.splitlines()) == 20
