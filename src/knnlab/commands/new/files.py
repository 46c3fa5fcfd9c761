"""Makes a new project's files, writes them into its folder, and puts them under git and DVC."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jinja2 import Environment, PackageLoader, StrictUndefined

from knnlab.commands.new.section import EXPERIMENT
from knnlab.data.read.input_file import table_files
from knnlab.errors import UserError, hide_secrets
from knnlab.project import EXAMPLES_ONLY, TEMPLATE
from knnlab.tracking.origin import git, knnlab_source

EXAMPLE_STEP = "custom_features.ratios"
_SHARED = (
    "dvc.yaml",
    "Makefile",
    "constraints.txt",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "data/raw/.gitignore",
)
_RENDERED = (
    "README.md",
    "pyproject.toml",
    ".github/workflows/ci.yml",
    "src/custom_features.py",
    "tests/test_custom_features.py",
    "tests/test_experiments.py",
)
_FIX = "Pass --knnlab with knnlab's wheel file, its folder or its git+ URL."
_WRITTEN_BY_DVC = ("dvc.lock", f"data/stages/{EXPERIMENT}", f"results/{EXPERIMENT}")
_NEVER_IGNORED = b"""# DVC needs these in git, whatever the repository around the project ignores
!/data/
!/data/raw/
!/.dvc/
!/dvc.lock
!/results/

"""
_STAND_IN = ("-c", "user.name=knnlab", "-c", "user.email=knnlab@localhost")


def stored_path(file: Path) -> str:
    """Where the project keeps the table, under a name that DVC and git take as it is.

    >>> stored_path(Path("/tmp/données (1).csv")), stored_path(Path("${x}.csv"))
    ('data/raw/données (1).csv', 'data/raw/_{x}.csv')
    """
    name = file.resolve().name if file.name in ("", "..") else file.name
    name = "".join(letter if letter.isprintable() else "_" for letter in name)
    return "data/raw/" + re.sub(r"[$\\]|^\.|\.(?=dvc$)| $", "_", name)


def conf_files() -> dict[str, bytes]:
    return {
        file.relative_to(TEMPLATE).as_posix(): file.read_bytes()
        for file in sorted((TEMPLATE / "conf").rglob("*.yaml"))
        if not any(map(file.match, EXAMPLES_ONLY))
    }


def project_files(name: str, data_path: str, target: str, requirement: str) -> dict[str, bytes]:
    templates = Environment(
        loader=PackageLoader("knnlab.commands.new"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    templates.filters |= {"code": _as_code, "toml": lambda t: json.dumps(t, ensure_ascii=False)}
    words = re.findall(r"[a-z0-9]+", name.lower())
    values = {
        "project": f"{'-'.join(words)[:24] or 'project'}-{secrets.token_hex(4)}",
        # The suffix keeps a folder called numpy or knnlab from standing in for that library.
        "package": "-".join([*words, "experiments"]),
        "data_path": data_path,
        "target": target,
        "requirement": requirement,
    }
    rendered = {
        path: templates.get_template(f"{Path(path).name}.jinja").render(values).encode()
        for path in _RENDERED
    }
    return conf_files() | {path: (TEMPLATE / path).read_bytes() for path in _SHARED} | rendered


def _as_code(text: str) -> str:
    """A Markdown code span, which shows any text as it is.

    >>> _as_code("<b>"), _as_code("a`b")
    ('`<b>`', '`` a`b ``')
    """
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    line = " ".join(text.split())
    return f"{fence} {line} {fence}" if "`" in text else f"`{line}`"


def dependency_url(given: str | None) -> str:
    """Return the URL that a project installs knnlab from. A bare name could fetch a stranger's."""
    url = given or knnlab_source()
    if url is None:
        raise UserError(f"knnlab's installer left no record of where it came from. {_FIX}")
    if "://" not in url:
        url = Path(url).expanduser().resolve().as_uri()
    address = urlsplit(url)
    # Over ssh a user's name, such as git@, is no secret; over http it is how tokens are given.
    has_token = address.username and not address.scheme.endswith("ssh")
    query = f"?{address.query}"
    if address.password or has_token or hide_secrets(query) != query:
        raise UserError(
            f"{hide_secrets(url)} holds a password or token, which would be committed. Leave it "
            "out, and let git or pip supply it."
        )
    path = url2pathname(address.path)
    if address.scheme == "file" and not Path(path).exists():
        raise UserError(f"The project would install knnlab from {path}, which is not there. {_FIX}")
    return url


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
