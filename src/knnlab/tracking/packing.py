"""The project's code that a logged model carries: copying it, checking it and importing it."""

import ast
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from importlib import invalidate_caches
from importlib.metadata import packages_distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from knnlab.config.identity import file_hashes
from knnlab.config.local_settings import LocalSettings
from knnlab.config.logged_config import logged_values, references
from knnlab.config.schema import Config
from knnlab.data.checksums import verify_checksums, write_checksums
from knnlab.errors import UserError
from knnlab.features import named_estimators
from knnlab.inference.predictor import Predictor, needs_custom_steps
from knnlab.model.card import CARD_FILE, check_intact, damaged
from knnlab.model.examples import read_probe
from knnlab.model.needed_inputs import needed
from knnlab.progress import remark
from knnlab.project import Project, importing_from, loaded_modules, unload
from knnlab.project.outside_files import opened_files
from knnlab.tracking.origin import knnlab_requirement

# Beside the MLmodel file. MLflow would leave a folder named `code` on sys.path permanently.
CODE_FOLDER = "project"
_IMPORTING = threading.RLock()
# Another version of one of these may read a model's files, or compute its answers, differently.
_NUMERIC = ("numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "skops")
_GARBAGE = b"\xff\n\x00,\t;\xfe\n"  # bytes that no reader accepts as text or as a table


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


def copy_code(project: Project, model: Path, target: Path) -> list[str]:
    """Copy the files of src/ that the model imports or reads as it predicts; return their names."""
    if not runs_own_code(model, project):
        return []
    own = own_files(project)
    with project.fresh_modules(), opened_files() as used:
        _probe(model, project)
        used |= {getattr(m, "__file__", None) or "" for m in loaded_modules(packages(own)).values()}
    paths = {Path(path).resolve() for path in used}
    seen = [name for name in own if (project.src / name).resolve() in paths]
    # Python does not see the files that pyarrow or another compiled library opens. To find those,
    # fill the other files with garbage and see whether the model fails. Deleting them would not
    # do, because a reader of a whole folder does not miss a file.
    others = [name for name in own if name not in seen and not name.endswith(".py")]

    def failure(unreadable: list[str]) -> str | None:
        return _failure_elsewhere(project, model, [*seen, *others], unreadable)

    if reason := failure([]):
        remark(f"Warning: {_not_portable(reason)}")
    else:
        seen += needed(others, lambda unreadable: not failure(unreadable))
    _copy(project, seen, target)
    write_checksums(target)
    return sorted(seen)


def requirements(model: Path, code: Path) -> list[str]:
    """knnlab, its numeric libraries, and those that the model's estimators and `code` import."""
    modules = set(stored_types(model))
    for file in code.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.add(node.module)
    names = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    names -= {"knnlab", "sklearn", *_NUMERIC, *packages(own_files(Project(code)))}
    known = packages_distributions() if names else {}  # which reads every package's metadata
    libraries = {*_NUMERIC, *(library for name in names for library in known.get(name, ()))}
    return [knnlab_requirement(), *(f"{name}=={version(name)}" for name in sorted(libraries))]


def hide_environment(model: Path, config: Config) -> None:
    """Replace environment variables' values in a packed model's parameters by ${oc.env:NAME}.

    Such a value may be a secret. scikit-learn's own estimators are left as they are: they take no
    secrets, and must load where the variable is not set.
    """
    held = references(config)
    hidden = [str(each.value) for each in held if "params" in each.key]
    names = re.findall(r"oc\.env:\s*(\w+)", " ".join(each.written for each in held))
    variables = {os.environ[name]: f"${{oc.env:{name}}}" for name in names if os.getenv(name)}
    if not (hidden and variables):
        return
    pattern = "|".join(map(re.escape, sorted(variables, key=len, reverse=True)))

    def as_reference(text: str) -> str:
        is_parameter = any(text == value or repr(text) in value for value in hidden)
        return re.sub(pattern, lambda found: variables[found[0]], text) if is_parameter else text

    for file in filter(named_estimators.foreign_types, list(model.glob("*.skops"))):
        estimator = named_estimators.load(file, named_estimators.foreign_types(file))
        named_estimators.save(named_estimators.replace_text(estimator, as_reference), file)
    card = json.loads((model / CARD_FILE).read_bytes())
    if "params" in card["model"]:
        card["model"]["params"] = logged_values(config)["model"]["params"]
    (model / CARD_FILE).write_text(json.dumps(card, indent=1))
    write_checksums(model)


def check_packed(packed: Path, project: Project) -> None:
    """Refuse a logged model that is damaged, or does not give its answers without the project.

    No code from the store is run: the project's files stand in for the copies that it carries.
    """
    model = Predictor.load(packed, project).folder.resolve()
    carried = own_files(CarriedCode(packed / CODE_FOLDER).project)
    names = [name for name in carried if (project.src / name).is_file()]
    if reason := _failure_elsewhere(project, model, names, []):
        raise UserError(f"Not promoted: {_not_portable(reason)}")


def _not_portable(reason: str) -> str:
    return (
        "the logged model does not work without the project. Keep the files that its code reads "
        "in src/, find them from Path(__file__), and run the experiment again. In another folder "
        f"it fails with: {reason}"
    )


def _failure_elsewhere(
    project: Project, model: Path, files: list[str], unreadable: list[str]
) -> str | None:
    """Why the model fails in an empty folder with only these `files` of src/, or None.

    Those of the files that are `unreadable` are filled with garbage.
    """
    for name in files:
        source = (project.src / name).read_text(errors="replace") if name.endswith(".py") else ""
        if any(f"{mark}{project.root}/" in source for mark in "'\""):
            return f"src/{name} names a file by its full path, under {project.root}."
    with TemporaryDirectory() as scratch, project.fresh_modules(), chdir(scratch):
        sys.path[:] = [path for path in sys.path if Path(path).resolve() != project.src.resolve()]
        _copy(project, [*{*files} - {*unreadable}], folder := Path(scratch, CODE_FOLDER))
        for name in unreadable:
            (folder / "src" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "src" / name).write_bytes(_GARBAGE)
        code = CarriedCode(folder)
        try:
            with code.imported():
                _probe(model, code.project if files else None)
        except Exception as error:  # the project's code may raise anything
            return named_estimators.brief(error).replace(f"{folder}/", "")
    return None


def _probe(model: Path, project: Project | None) -> None:
    """Load the model, which checks it against its stored answers, and predict its probe rows."""
    load_trusting(model, project).predict(read_probe(model)[0], 2)


def _copy(project: Project, names: list[str], target: Path) -> None:
    for name in names:
        (target / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(project.src / name, target / "src" / name)
