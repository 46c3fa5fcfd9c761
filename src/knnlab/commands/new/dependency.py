"""Where a new project gets knnlab from."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from knnlab.errors import UserError, hide_secrets
from knnlab.tracking.origin import knnlab_source

_FIX = "Pass --knnlab with knnlab's wheel file, its folder or its git+ URL."


def dependency_url(given: str | None) -> str:
    """Never the bare name: on a public index, that would be a stranger's package."""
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
    if address.scheme == "file" and not Path(path := url2pathname(address.path)).exists():
        raise UserError(f"The project would install knnlab from {path}, which is not there. {_FIX}")
    return url
