"""The paths of a project's files, and importing the modules in its src/."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib import invalidate_caches
from importlib.util import cache_from_source, find_spec
from pathlib import Path, PurePath
from types import ModuleType

from knnlab.errors import UserError
from knnlab.project import outside_files

_importable: "set[Project]" = set()
PACKAGE = Path(__file__).parents[1]
# A wheel carries the repository's own files; an editable install runs from the repository.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
EXAMPLES_ONLY = ("experiment/*", "*/dating.yaml", "*/checkins.yaml")
_GROUPS = ("features", "split", "scaler", "model")


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Project | None":
        """Return the project that holds `folder`, if there is one."""
        for root in (folder, *folder.parents):
            if (root / "params.yaml").is_file() and (root / "conf").is_dir():
                return cls(root)
        return None

    @classmethod
    def find(cls, folder: Path | None = None) -> "Project":
        """The project that holds `folder`, or else the working folder."""
        folder = folder or Path.cwd()
        project = cls.around(folder) if folder.exists() else None
        if project is None:
            raise UserError(
                f"{folder} is not inside a knnlab project (a folder with params.yaml and "
                "conf/). Change into one, or make one with `knnlab new`."
            )
        return project

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def src(self) -> Path:
        return self.root / "src"

    @property
    def scratch(self) -> Path:
        """Caches and locks; safe to delete."""
        return self.root / ".knnlab"

    def stage_outputs(self, experiment: str) -> Path:
        return self.root / "data" / "stages" / experiment

    def results(self, experiment: str) -> Path:
        return self.root / "results" / experiment

    def is_sample(self, data_path: str) -> bool:
        """Whether the file is one of the shipped, simulated ones."""
        samples = (self.root / "data" / "samples").resolve()
        return (self.root / data_path).resolve().is_relative_to(samples)

    def make_importable(self) -> None:
        """Let the config name the project's own feature steps and classifiers."""
        if self.src.is_dir() and (sys.path[0] != str(self.src) or self not in _importable):
            _importable.add(self)
            sys.path[:] = [str(self.src), *(path for path in sys.path if path != str(self.src))]
            self._take_modules(own=False)  # Projects made by `knnlab new` share a module's name.

    def fresh_modules(self) -> AbstractContextManager[None]:
        """Import src/ afresh: a notebook or worker outlives edits, and may serve other projects."""
        return importing_from(self.src, self._take_modules, {})

    def _take_modules(self, *, own: bool = True) -> dict[str, ModuleType]:
        """Unload and return the modules named as src/'s: other projects', and its `own`."""
        invalidate_caches()
        taken: dict[str, ModuleType] = {}
        names = {entry.stem for entry in self.src.glob("*")} - {"knnlab", "hydra_plugins"}
        if names:
            outside_files.watch(self.src)
            drop_old_bytecode(self.src)
        for name in names:
            spec = getattr(sys.modules.get(name), "__spec__", None)
            places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
            folders = {Path(place).resolve().parent for place in places}
            is_own = self.src.resolve() in folders
            if own if is_own else any((f.parent / "params.yaml").exists() for f in folders):
                taken |= unload({name})
        return taken


@contextmanager
def importing_from(
    src: Path, take_modules: Callable[[], dict[str, ModuleType]], kept: dict[str, ModuleType]
) -> Iterator[None]:
    """Import from `src` within the block, and put back the modules of the same names afterwards.

    `take_modules` unloads and returns the modules of those names. `kept` holds those of `src`
    from one block to the next.
    """
    search_path, others = list(sys.path), take_modules()
    sys.modules.update(kept)
    sys.path.insert(0, str(src))
    try:
        yield
    finally:
        kept.update(take_modules())
        sys.modules.update(others)
        sys.path[:] = search_path


def drop_old_bytecode(folder: Path) -> None:
    """Delete the bytecode of every source file that has changed since it was compiled.

    Python goes by a file's size and modification time, which an edit or a copy may keep. Nothing
    can keep the time of its last change of status.
    """
    for parent, _, names in os.walk(folder, followlinks=True):
        for source in (f"{parent}{os.sep}{name}" for name in names if name.endswith(".py")):
            with suppress(OSError):
                compiled = Path(cache_from_source(source))
                changed = max(os.stat(source).st_ctime_ns, os.lstat(source).st_ctime_ns)  # noqa: PTH116
                if changed >= compiled.stat().st_mtime_ns:
                    compiled.unlink()


def loaded_modules(packages: Collection[str]) -> dict[str, ModuleType]:
    """The imported modules of these top-level names, and all below them."""
    return {n: m for n, m in list(sys.modules.items()) if n.partition(".")[0] in packages}


def unload(packages: Collection[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in loaded_modules(packages)}


def in_src(name: str, project: Project | None = None) -> bool:
    """Whether `module.thing` would be imported from the src/ of this project, or else of any.

    Nothing is imported to tell.
    """
    package, dot, _ = name.partition(".")
    if not (dot and package.isidentifier()) or package in ("knnlab", "hydra_plugins", "__main__"):
        return False
    spec = find_spec(package)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    folders = (Path(place).parent for place in places)
    return any(
        (owner := project or Project.around(folder)) and folder.resolve() == owner.src.resolve()
        for folder in folders
    )


def is_defined_at(name: str, thing: object) -> bool:
    """Whether the package of `name` defines this class or function, and not just imports it."""
    return getattr(thing, "__module__", "").partition(".")[0] == name.partition(".")[0]


def is_shipped(option: str) -> bool:
    """Whether every project has this option.

    >>> is_shipped("model/svm"), is_shipped("features/checkins"), is_shipped("data/table")
    (True, False, False)
    """
    file = PurePath(f"{option.removesuffix('.yaml')}.yaml")
    is_general = str(file.parent) in _GROUPS and not any(map(file.match, EXAMPLES_ONLY))
    return is_general and (TEMPLATE / "conf" / file).is_file()
