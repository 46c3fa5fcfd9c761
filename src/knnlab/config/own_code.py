"""Whether a dotted name belongs to a project's src/. A config or a model may name any code."""

from importlib.util import find_spec
from pathlib import Path

from knnlab.config.project import Project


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
