"""The project's code that a logged model carries: finding it, and importing it again."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from knnlab.config.code import file_hashes
from knnlab.config.project import Project, loaded_modules, unload
from knnlab.config.usage import LocalSettings
from knnlab.model.examples import read_probe
from knnlab.model.predictor import Predictor, needs_custom_steps

CODE_FOLDER = "project"  # beside MLmodel. MLflow would put its own `code` on sys.path for good.
_IMPORTING = threading.RLock()
_recordings: list[set[str]] = []


def load_trusting(folder: Path, project: Project | None, threads: int | None = None) -> Predictor:
    """Load a model with whatever types it holds, and without steps if they add no feature."""
    settings = LocalSettings(trusted_types=_stored_types(folder), threads=threads)
    return Predictor.load(folder, project, settings=settings, skip_idle_steps=True)


def _stored_types(folder: Path) -> tuple[str, ...]:
    """The classes and functions that a model's estimators name, beyond those that skops trusts."""
    if not (files := list(folder.rglob("*.skops"))):
        return ()
    import skops.io

    return tuple(name for file in files for name in skops.io.get_untrusted_types(file=file))


def copy_code(project: Project, model: Path, target: Path) -> list[str]:
    """Copy the files of src/ that the model imports or reads as it predicts; return their names."""
    own = _own_files(project)
    packages = _packages(own)
    named = (name.partition(".")[0] for name in _stored_types(model)) if packages else ()
    if packages.isdisjoint(named) and not needs_custom_steps(model):
        return []
    with project.fresh_modules(), _opened_files() as used:
        load_trusting(model, project).predict(read_probe(model)[0], 2)
        used |= {getattr(m, "__file__", None) or "" for m in loaded_modules(packages).values()}
    paths = {Path(path).resolve() for path in used}
    needed = [name for name in own if (project.src / name).resolve() in paths]
    for name in needed:
        (target / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(project.src / name, target / "src" / name)
    return needed


def _own_files(project: Project) -> list[str]:
    return list(file_hashes(project.src, skip=("knnlab/", "hydra_plugins/")))


def _packages(files: list[str]) -> set[str]:
    """The top-level names that these files of src/ are imported under."""
    modules = (name for name in files if name.endswith((".py", ".so")))
    return {name.partition("/")[0].partition(".")[0] for name in modules}


@contextmanager
def _opened_files() -> Iterator[set[str]]:
    _listen()
    _recordings.append(opened := set[str]())
    try:
        yield opened
    finally:
        _recordings.pop()


@cache
def _listen() -> None:
    """Once: an audit hook cannot be removed."""

    def record(event: str, arguments: tuple) -> None:
        opens = _recordings and event in ("open", "sqlite3.connect")
        if opens and isinstance(arguments[0], str | bytes | os.PathLike):
            _recordings[-1].add(os.fsdecode(arguments[0]))

    sys.addaudithook(record)


class CarriedCode:
    """A model's own modules, kept apart from all others of the same names."""

    def __init__(self, folder: Path) -> None:
        self.project = Project(folder)
        self._packages = _packages(_own_files(self.project))
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def imported(self) -> Iterator[None]:
        """Within the block, `import` finds these modules. Models with code take turns."""
        if not self._packages:
            yield
            return
        with _IMPORTING:
            others, before = unload(self._packages), (list(sys.path), sys.dont_write_bytecode)
            sys.modules.update(self._modules)
            sys.path.insert(0, str(self.project.src))
            sys.dont_write_bytecode = True  # the folder may be the store's own
            if not self._modules:
                invalidate_caches()
            try:
                yield
            finally:
                self._modules = unload(self._packages)
                sys.modules.update(others)
                sys.path[:], sys.dont_write_bytecode = before
