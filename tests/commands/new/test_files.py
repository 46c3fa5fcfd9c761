import json

import pytest

from knnlab.commands.new.files import dependency_url
from knnlab.errors import UserError
from knnlab.tracking.origin import knnlab_requirement


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    """Puts an installer's record of knnlab first on the path."""

    def install(record):
        info = tmp_path / "knnlab-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: knnlab\nVersion: 1.0\n")
        if record:
            (info / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_a_git_install_keeps_its_revision_and_drops_its_token(installed_from):
    source = {"vcs": "git", "commit_id": "abc", "requested_revision": "v1"}
    installed_from({"url": "https://token@example.org/k.git", "vcs_info": source})
    assert dependency_url(None) == "git+https://example.org/k.git@v1"
    assert knnlab_requirement() == "knnlab @ git+https://example.org/k.git@abc"


def test_a_model_names_the_commit_of_a_clone_unless_it_is_edited(installed_from, workspace):
    url, commit = workspace.root.as_uri(), workspace.shell("git", "rev-parse", "HEAD").strip()
    installed_from({"url": url, "dir_info": {"editable": True}})
    assert knnlab_requirement() == f"knnlab @ git+{url}@{commit}"
    (workspace.root / "pyproject.toml").touch()
    assert knnlab_requirement() == f"knnlab @ {url}"


@pytest.mark.parametrize("record", [None, {"url": "file:///gone/knnlab-1.0-py3-none-any.whl"}])
def test_an_unknown_or_deleted_source_must_be_named(installed_from, record, tmp_path):
    installed_from(record)
    with pytest.raises(UserError, match="--knnlab"):
        dependency_url(None)
    (tmp_path / "my copy").mkdir()
    assert dependency_url(str(tmp_path / "my copy")) == f"{tmp_path.as_uri()}/my%20copy"


def test_a_password_is_neither_written_nor_shown():
    with pytest.raises(UserError, match=r"https://\*\*\*@example.org"):
        dependency_url("git+https://ann:s3cret@example.org/k.git")


@pytest.mark.parametrize(
    "url", ["git+https://s3cret@example.org/k.git", "https://example.org/k.whl?token=s3cret"]
)
def test_a_token_is_neither_written_nor_shown(url):
    with pytest.raises(UserError, match="token") as refusal:
        dependency_url(url)
    assert "s3cret" not in str(refusal.value)


def test_the_user_of_an_ssh_address_is_no_secret():
    url = "git+ssh://git@example.org/k.git@v1"
    assert dependency_url(url) == url
