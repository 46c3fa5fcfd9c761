"""Where the code came from: the project's commit, and how knnlab itself was installed."""

import json
import subprocess
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

# Changes to the files that the pipeline itself writes do not set a run's git.dirty tag.
_NOT_OUTPUTS = (".", ":!dvc.lock", ":!results")


@cache
def git_tags(root: Path) -> dict[str, str]:
    commit = git(root, "rev-parse", "--verify", "--quiet", "HEAD")
    changed = git(root, "status", "--porcelain", "--untracked-files=no", "--", *_NOT_OUTPUTS)
    added = git(root, "ls-files", "--others", "--exclude-standard", "conf", "src")
    tags = {
        "git.commit": commit or "none",
        "git.dirty": str(bool(changed or added or not commit)).lower(),
    }
    return tags | ({"mlflow.source.git.commit": commit} if commit else {})


def git(root: Path, *arguments: str) -> str:
    """Run git in `root` and return its output, or an empty string if it fails."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:  # a machine that only predicts needs no git
        return ""
    return "" if done.returncode else done.stdout.strip()


def knnlab_requirement() -> str:
    """A pip requirement for this knnlab. It names the source, as knnlab is on no package index."""
    source = knnlab_source(pinned=True)
    return f"knnlab @ {source}" if source else f"knnlab=={distribution('knnlab').version}"


def knnlab_source(*, pinned: bool = False) -> str | None:
    """The wheel, folder or repository that knnlab was installed from, less any credentials.

    If `pinned`, a repository is named with the installed commit, since its branch may change.
    """
    origin = json.loads(distribution("knnlab").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return None
    address = urlsplit(origin["url"])
    if address.scheme in ("http", "https"):
        address = address._replace(netloc=address.netloc.rpartition("@")[2])
    url = address.geturl()
    if source := origin.get("vcs_info"):
        revision = source.get("commit_id" if pinned else "requested_revision")
        url = f"{source['vcs']}+{url}" + (f"@{revision}" if revision else "")
    elif pinned and origin.get("dir_info", {}).get("editable"):
        folder = Path(url2pathname(address.path))
        edited = git(folder, "status", "--porcelain", "--", "src/knnlab", "pyproject.toml")
        head = git(folder, "rev-parse", "HEAD")
        if (folder / ".git").exists() and head and not edited:
            url = f"git+{url}@{head}"
    inside = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return url + inside
