"""What the whole-command benchmarks share: a throwaway project, and timing a process."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

import yaml

REPOSITORY = Path(__file__).parents[1]
# Without stored bytecode, every process would compile an editable install again.
_DROPPED = re.compile("MLFLOW|PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not _DROPPED.search(name)} | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DVC_NO_ANALYTICS": "1",
}


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident memory of the largest process
    cpu_seconds: float


@contextmanager
def project(experiments: Mapping[str, Any]) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        for folder in ("conf", "data/samples"):
            shutil.copytree(REPOSITORY / folder, root / folder)
        (root / ".dvc").mkdir()
        for file in ("dvc.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
            shutil.copyfile(REPOSITORY / file, root / file)
        set_params(root, experiments)
        measure(root, "git", "init")
        yield root


def new_project_files(root: Path, table: Path, target: str) -> dict[str, Any]:
    """Write what `knnlab new ... model=knn` would, less git and DVC, and return its choices."""
    from knnlab.commands.new.files import conf_files
    from knnlab.commands.new.plan import make_plan

    section = make_plan(table, target, ["model=knn"]).section
    for name, content in (conf_files() | section.files()).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return {key: choice.value for key, choice in section.settings.items()}


def set_params(root: Path, experiments: Mapping[str, Any]) -> None:
    (root / "params.yaml").write_text(yaml.safe_dump({"experiments": dict(experiments)}))


def measure(root: Path, *command: object) -> Cost:
    with TemporaryFile() as log:
        start = time.perf_counter()
        words = [str(word) for word in command]
        process = subprocess.Popen(words, cwd=root, env=ENVIRONMENT, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{log.read().decode()[-3000:]}")
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_maxrss * unit / 1e9, usage.ru_utime + usage.ru_stime)
