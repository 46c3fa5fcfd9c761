import compileall
import gc
import io
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", DVC_NO_ANALYTICS="1"
)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# Tests must never write to a store or workspace that the user's shell names.
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_PORT", "DVC_ROOT"):
    os.environ.pop(name, None)

REPOSITORY = Path(__file__).parents[1]
TEMPLATE_FILES = (
    "dvc.yaml",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "data/raw/.gitignore",
)

gc.set_threshold(100_000)  # as the command line does: it saves minutes here
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    # Where Python writes no bytecode, each of the hundreds of processes would compile knnlab anew.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(REPOSITORY / "src", quiet=1)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the fault tests in their long form")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("long"):
        left_out = {"long"} if config.getoption("markexpr") else {"long", "slow"}
        items[:] = [item for item in items if not any(map(item.get_closest_marker, left_out))]


def pytest_terminal_summary(terminalreporter, config):
    """The fault counts of benchmarks/README.md."""
    counts = Counter(
        f"{outcome}: {value}"
        for outcome in ("passed", "failed")
        for report in terminalreporter.getreports(outcome)
        for name, value in report.user_properties
        if name == "fault"
    )
    if config.getoption("long"):
        terminalreporter.section("fault counts")
        for text, count in sorted(counts.items()):
            terminalreporter.line(f"{count:4} {text}")


@pytest.fixture
def count(record_property):
    """Counts this test under a heading of the long form's summary."""
    return lambda heading: record_property("fault", heading)


@pytest.fixture(scope="session", autouse=True)
def _no_network_beyond_loopback(tmp_path_factory):
    log, guard = tmp_path_factory.mktemp("network") / "attempts.txt", REPOSITORY / "tests/offline"
    log.touch()
    os.environ["KNNLAB_NETWORK_LOG"] = str(log)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(guard), os.getenv("PYTHONPATH")]))
    runpy.run_path(str(guard / "sitecustomize.py"))
    yield
    assert log.read_text() == ""


@pytest.fixture(scope="session")
def reference_data():
    """The folder with the real dating and check-in files, which may not be committed."""
    folder = os.environ.get("KNNLAB_REFERENCE_DATA")
    if not folder:
        pytest.skip("KNNLAB_REFERENCE_DATA does not name the folder with the real data files")
    return (REPOSITORY / folder).resolve()


@dataclass
class Workspace:
    """A throwaway project that uses the installed knnlab."""

    root: Path

    def knnlab(self, *arguments, ok=True):
        """Run a command in this process, which saves seconds of imports; return what it printed."""
        from knnlab.cli.main import main

        printed = io.StringIO()
        with (
            chdir(self.root),
            redirect_stdout(printed),
            redirect_stderr(printed),
            pytest.raises(SystemExit) as stop,
        ):
            main([str(argument) for argument in arguments])
        status = stop.value.code
        output = printed.getvalue() + (status if isinstance(status, str) else "")
        assert ok is None or (not status) == ok, output
        return output

    def shell(self, *command, ok=True, env=None):
        """Run a real process, such as `dvc repro`; return what it printed."""
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert ok is None or (done.returncode == 0) == ok, done.stdout
        return done.stdout

    def build(self, experiment):
        """The pipeline's stages before `track`, in this process and without DVC."""
        for stage in ("configure", "prepare", "featurize", "split", "train", "evaluate"):
            self.knnlab("stage", stage, experiment)

    def job(self, *overrides):
        """`knnlab run`; return the job's folder."""
        folder = Path(tempfile.mkdtemp(dir=self.root.parent))
        self.knnlab("run", *overrides, f"hydra.run.dir={folder}")
        return folder

    def metrics(self, *overrides):
        return json.loads((self.job(*overrides) / "metrics.json").read_text())

    def runs(self, **tags):
        """The runs in the project's store, newest first."""
        from knnlab.tracking.location import Location
        from knnlab.tracking.store import open_store

        with open_store(Location.of(self.root)) as store:
            return store.runs(tags)

    def set_params(self, **experiments):
        """Replace params.yaml with these sections."""
        text = yaml.safe_dump({"experiments": experiments}, allow_unicode=True, sort_keys=False)
        (self.root / "params.yaml").write_text(text, encoding="utf-8")

    def commit(self):
        self.shell("git", "add", "--all")
        self.shell("git", "commit", "--quiet", "--allow-empty", "--message", "Test")


@pytest.fixture(scope="session")
def make_workspace(tmp_path_factory):
    """Copies the template into a new git repository; with `store`, an empty store is there too."""

    @cache
    def empty_store():
        from knnlab.tracking.database import create_database

        folder = tmp_path_factory.mktemp("store")
        create_database(folder / "mlflow.db")
        return folder / "mlflow.db"

    def make(name="project", store=True):
        root = tmp_path_factory.mktemp("workspace") / name
        for folder in ("conf", "data/samples", "data/examples"):
            shutil.copytree(REPOSITORY / folder, root / folder)
        for file in TEMPLATE_FILES:
            (root / file).parent.mkdir(exist_ok=True)
            shutil.copyfile(REPOSITORY / file, root / file)
        if store:
            shutil.copyfile(empty_store(), root / "mlflow.db")
        workspace = Workspace(root)
        # Not the repository's own params.yaml, which users edit.
        workspace.set_params(
            dating={"data": {"path": "data/samples/dating-simulated.txt"}, "model": {"k": 4}},
            checkins={"data": {"path": "data/samples/checkins-simulated.csv"}},
        )
        workspace.shell("git", "init", "--quiet")
        workspace.shell("git", "config", "user.name", "test")
        workspace.shell("git", "config", "user.email", "test@example.org")
        workspace.commit()
        return workspace

    return make


@pytest.fixture
def workspace(make_workspace):
    return make_workspace()


@pytest.fixture(scope="module")
def shared_workspace(make_workspace):
    """For tests that change nothing that another could notice."""
    return make_workspace()


@pytest.fixture
def make_trial(shared_workspace, tmp_path):
    """A trial from overrides, without Hydra's job or MLflow; `table` is a frame with a `label`."""
    from knnlab.config.compose import ProjectLoader
    from knnlab.config.overrides import quote
    from knnlab.project import Project
    from knnlab.runner.trial import Trial

    project = Project(shared_workspace.root)
    loader = ProjectLoader(project)

    def make(*overrides, table=None, ks=()):
        own = []
        if table is not None:
            path = Path(tempfile.mkdtemp(dir=tmp_path), "table.csv")
            table.to_csv(path, index=False)
            own = ["experiment=iris", f"data.path={quote(str(path))}", "data.target=label"]
        return Trial(project, loader.config([*own, *overrides]), ks)

    return make


@pytest.fixture
def run_trial(make_trial, tmp_path):
    return lambda *args, **kw: make_trial(*args, **kw).result(Path(tempfile.mkdtemp(dir=tmp_path)))
