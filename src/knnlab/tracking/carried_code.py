"""Imports the copy of a project's code that a logged model carries."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from knnlab.config.code import file_hashes
from knnlab.config.local_settings import LocalSettings
from knnlab.data.checksums import verify_checksums
from knnlab.inference.predictor import Predictor, needs_custom_steps
from knnlab.model.card import check_intact, damaged
from knnlab.project import Project, importing_from, unload

# Beside the MLmodel file. MLflow would leave a folder named `code` on sys.path permanently.
CODE_FOLDER = "project"
_IMPORTING = threading.RLock()


def load_trusting(folder: Path, project: Project | None, threads: int | None = None) -> Predictor:
    """Load a model, trusting every type in it. Custom steps that add no feature are skipped."""
    settings = LocalSettings(trusted_types=stored_types(folder), threads=threads)
    return Predictor.load(folder, project, settings=settings, skip_idle_steps=True)


def stored_types(folder: Path) -> tuple[str, ...]:
    """The classes and functions that a model's estimators name, beyond those that skops trusts."""
    if not (files := list(folder.rglob("*.skops"))):
        return ()
    check_intact(folder)
    import skops.io

    return tuple(name for file in files for name in skops.io.get_untrusted_types(file=file))


def runs_own_code(model: Path, project: Project) -> bool:
    """Whether the model predicts with a feature step or an estimator from the project's src/."""
    own = packages(own_files(project))
    named = (name.partition(".")[0] for name in stored_types(model)) if own else ()
    return not own.isdisjoint(named) or needs_custom_steps(model)


def own_files(project: Project) -> list[str]:
    """The files in the project's src/, other than those of knnlab itself."""
    return list(file_hashes(project.src, skip=("knnlab/", "hydra_plugins/")))


def packages(files: list[str]) -> set[str]:
    """The top-level names that these files of src/ are imported under."""
    modules = (name for name in files if name.endswith((".py", ".so")))
    return {name.partition("/")[0].partition(".")[0] for name in modules}


class CarriedCode:
    """The modules that one model carries, kept apart from other modules of the same names."""

    def __init__(self, folder: Path) -> None:
        try:
            verify_checksums(folder, required=False)
        except ValueError as error:
            raise damaged(folder, error) from None
        self.project = Project(folder)
        self._packages = packages(own_files(self.project))
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def imported(self) -> Iterator[None]:
        """Within the block, `import` finds these modules. Only one thread at a time enters it."""
        if not self._packages:
            yield
            return
        take_modules = partial(unload, self._packages)
        with _IMPORTING, importing_from(self.project.src, take_modules, self._modules):
            if not self._modules:
                invalidate_caches()
            # The folder may belong to the store, so Python must not write __pycache__ into it.
            before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            try:
                yield
            finally:
                sys.dont_write_bytecode = before
