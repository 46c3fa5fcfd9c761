"""Tells a project's runs from those of other projects in the same store."""

import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mlflow.entities import RunData

from knnlab.config.compose import compose
from knnlab.config.identity import data_hash, digest
from knnlab.config.logged_config import as_params
from knnlab.config.overrides import quote
from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.tracking.origin import git

PROJECT_TAG = "knnlab.project"  # on runs, experiments, registered models and their versions
_PROVISIONAL = "folder."  # starts an id made from the folder's path, which clones do not share


def project_id(root: Path) -> str:
    """The id in pyproject.toml, else the first commit, else a provisional one from the path."""
    if declared := _declared_id(root):
        return declared
    first = git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")
    if not first or git(root, "rev-parse", "--is-shallow-repository") == "true":
        return _PROVISIONAL + digest(str(root))[:12]
    inside = git(root, "rev-parse", "--show-prefix")
    return (digest([first, inside]) if inside else first)[:12]


def is_firm(project: str | None) -> bool:
    """Whether this is an id that all clones of its project share."""
    return bool(project and not project.startswith(_PROVISIONAL))


def _declared_id(root: Path) -> str | None:
    try:
        settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise UserError(f"pyproject.toml is not valid TOML: {error}") from None
    declared = settings.get("tool", {}).get("knnlab", {}).get("project")
    if declared is None or (isinstance(declared, str) and re.fullmatch(r"[\w-]{1,64}", declared)):
        return declared
    raise UserError(
        "tool.knnlab.project in pyproject.toml must be text of up to 64 letters, digits, _ and -."
    )


@dataclass
class Owner:
    """A project, as the owner of some of the runs in one store."""

    root: Path
    id: str
    at_home: bool  # the store is the project's own mlflow.db
    runs_of: Callable[[str], Iterable[RunData]]  # all projects' runs, given an experiment's name
    _tables: dict[str, set[object]] = field(default_factory=dict)

    def owns(self, run: RunData) -> bool:
        """Whether the run is this project's: by id if both are firm, else by commit and data."""
        project, commit = run.tags.get(PROJECT_TAG), run.tags.get("git.commit")
        if project == self.id or (is_firm(project) and is_firm(self.id)):
            return project == self.id
        if commit is None or _has_commit(self.root, commit):  # None: not logged by knnlab
            return True
        # An unknown commit may be a colleague's, or lost in a rebase. Then the run's data decides.
        experiment = run.tags.get("experiment", "")
        if experiment not in self._tables:
            self._tables[experiment] = self._known_tables(experiment)
        known = self._tables[experiment]
        if self.at_home and project is None:
            return commit == "none" or not known or run.tags.get("data.file") in known
        return _table(run) in known

    def _known_tables(self, experiment: str) -> set[object]:
        """The data that the project is known to use: (hash, label column) pairs and file names."""
        known: set[object] = set()
        for run in self.runs_of(experiment):
            if "data.sha256" in run.tags and _has_commit(self.root, run.tags["git.commit"]):
                known |= {_table(run), run.tags["data.file"]}
        if not self.at_home and _declared_id(self.root) is None:
            with suppress(UserError):
                project = Project(self.root)
                config = compose(project, [f"experiment={quote(experiment)}"])
                known.add((data_hash(project, config), as_params(config).get("data.target")))
        return known


def _table(run: RunData) -> tuple[str | None, str | None]:
    return run.tags.get("data.sha256"), run.params.get("data.target")


@cache
def _has_commit(root: Path, commit: str) -> bool:
    """Whether the project's repository has this commit, and the project is in it."""
    is_hash = re.fullmatch("[0-9a-f]+", commit)
    return bool(is_hash and git(root, "cat-file", "-t", f"{commit}:./params.yaml"))
