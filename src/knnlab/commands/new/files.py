"""The files that a new project starts with, besides its experiment and its data."""

import json
import re
import secrets
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jinja2 import Environment, PackageLoader, StrictUndefined

from knnlab.errors import UserError, hide_secrets
from knnlab.project import EXAMPLES_ONLY, TEMPLATE
from knnlab.tracking.origin import knnlab_source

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
