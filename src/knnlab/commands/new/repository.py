"""Writes a project into a folder, next to whatever is there, and puts it under git and DVC."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from knnlab.commands.new.section import EXPERIMENT
from knnlab.data.read.input_file import table_files
from knnlab.errors import UserError
from knnlab.tracking.origin import git

_WRITTEN_BY_DVC = ("dvc.lock", f"data/stages/{EXPERIMENT}", f"results/{EXPERIMENT}")
_NEVER_IGNORED = b"""# DVC needs these in git, whatever the repository around the project ignores
!/data/
!/data/raw/
!/.dvc/
!/dvc.lock
!/results/

"""
_STAND_IN = ("-c", "user.name=knnlab", "-c", "user.email=knnlab@localhost")


def check_room(root: Path, paths: Iterable[str], tables: Mapping[str, Path]) -> None:
    """Refuse a folder in which the project, or its first run, would replace something."""
    if not shutil.which("git"):
        raise UserError("A project needs git, which is not on the PATH. Install it.")
    wanted = [*paths, "params.yaml", *_WRITTEN_BY_DVC, *(f"{path}.dvc" for path in tables)]
    wanted += _to_copy(root, tables)
    taken = {path for path in wanted if os.path.lexists(root / path)}
    folders = {folder for path in wanted for folder in Path(path).parents}
    taken |= {str(f) for f in folders if os.path.lexists(root / f) and not (root / f).is_dir()}
    if "." in taken:
        raise UserError(f"{root} is a file. Name a folder for the project.")
    if taken:
        listed = ", ".join(sorted(taken, key=len)[:8]) + (", …" if len(taken) > 8 else "")
        raise UserError(
            f"{root} already holds {listed}, which the project would write over. Name another "
            "folder, or move these away."
        )


def create(root: Path, files: Mapping[str, bytes], tables: Mapping[str, Path]) -> list[str]:
    """Write the files, copy the tables and commit; return notes. A failure leaves nothing."""
    check_room(root, files, tables)
    pointers, outer = [f"{path}.dvc" for path in tables], _repository_around(root)
    if outer:
        files = {**files, ".gitignore": _NEVER_IGNORED + files.get(".gitignore", b"")}
    new = {_outermost_missing(root / path) for path in (*files, *tables, *pointers, ".git")}
    try:
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            with (root / path).open("xb") as file:
                file.write(content)
        for data_path, data in _to_copy(root, tables).items():
            for part in table_files(data):
                copy = root / data_path / part.relative_to(data)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(part, copy)
        if not outer and not (root / ".git").exists():
            _run(root, "git", "init", "--quiet")
        _run(root, sys.executable, "-P", "-m", "dvc", "add", "--no-relink", *tables)
    except BaseException:
        for made in filter(None, new):
            shutil.rmtree(made) if made.is_dir() else made.unlink(missing_ok=True)
        raise
    notes = _commit(root, [*files, *pointers])
    if outer:
        notes.append(
            f"The project is part of the git repository {outer}, with its own DVC cache and "
            "remotes. GitHub runs workflows only from the repository's top folder."
        )
    return notes


def _repository_around(root: Path) -> Path | None:
    """The git repository above the folder, unless it ignores the folder or that has its own."""
    existing = next(folder for folder in (root, *root.parents) if folder.is_dir())
    top = git(existing, "rev-parse", "--show-toplevel")
    if not top or Path(top) == root.resolve() or git(existing, "check-ignore", f"{root}/"):
        return None
    return Path(top)


def _to_copy(root: Path, tables: Mapping[str, Path]) -> dict[str, Path]:
    """The tables that do not lie at their place in the project already."""
    return {
        path: data
        for path, data in tables.items()
        if not (data.exists() and (root / path).exists() and data.samefile(root / path))
    }


def _outermost_missing(path: Path) -> Path | None:
    return next((p for p in (*reversed(path.parents), path) if not os.path.lexists(p)), None)


def _commit(root: Path, paths: Collection[str]) -> list[str]:
    """Commit these paths alone, whatever else is staged."""
    notes = []
    command = ["git", "--literal-pathspecs"]
    try:
        _run(root, "git", "var", "GIT_COMMITTER_IDENT")
    except UserError:
        command += _STAND_IN
        notes.append(
            "git does not know who you are, so the first commit is by knnlab. Set user.name and "
            "user.email with `git config` before `dvc exp run`."
        )
    try:
        _run(root, *command, "add", "--force", "--", *paths)
        _run(root, *command, "commit", "--quiet", "--message", "Start the project", "--", *paths)
    except UserError as error:
        return [f"Commit the project yourself before `dvc exp run`. {error}"]
    return notes


def _run(root: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    if done.returncode:
        program = "git" if command[0] == "git" else "DVC"
        raise UserError(f"{program} failed in {root}: {(done.stderr or done.stdout).strip()}")
