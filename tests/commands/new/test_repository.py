import subprocess

import pytest

from knnlab.commands.new.files import create
from knnlab.errors import UserError

FILES = {"README.md": b"new", "src/step.py": b"", ".dvc/config": b"[core]\nanalytics = false\n"}
STORED = "data/raw/table.csv"


def git(root, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=root, text=True).split()


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A user's folder with their table in it, on a machine where git knows no one."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.delenv(f"GIT_{role}_NAME", raising=False)
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/table.csv").write_text("x,y\n1,a\n")
    return tmp_path / "mine/table.csv"


@pytest.mark.parametrize("name", ["README.md", "params.yaml", "dvc.lock", "src", STORED])
def test_a_users_file_is_never_written_over(data, name):
    root = data.parent
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text("mine")
    before = contents(root)
    with pytest.raises(UserError, match=f"already holds {name},"):
        create(root, FILES, {STORED: data})
    assert contents(root) == before


def test_a_failure_takes_back_what_was_written(data):
    root = data.parent
    (root / "src").mkdir()
    (root / "src/mine.py").write_text("mine")
    before = contents(root)
    with pytest.raises(UserError, match="DVC failed"):
        create(root, FILES | {".dvc/config": b"[core]\nno_such_key = 1\n"}, {STORED: data})
    assert contents(root) == before


def test_a_folder_that_the_repository_around_it_ignores_gets_its_own(data):
    git(data.parent, "init", "--quiet")
    (data.parent / ".gitignore").write_text("scratch/\n")
    create(root := data.parent / "scratch/study", FILES, {STORED: data})
    assert (root / ".git").is_dir() and "README.md" in git(root, "ls-files")


def test_only_the_project_is_committed_even_without_an_identity(data):
    root = data.parent
    (root / "data/raw").mkdir(parents=True)
    data = data.rename(root / STORED)
    (root / "diary.txt").write_text("mine")
    git(root, "init", "--quiet")
    git(root, "add", "diary.txt")
    (note,) = create(root, FILES, {STORED: data})
    assert "user.email" in note
    assert {*git(root, "ls-tree", "-r", "--name-only", "HEAD")} == {*FILES, f"{STORED}.dvc"}
    assert git(root, "status", "--short", "diary.txt") == ["A", "diary.txt"]
    assert data.read_text() == "x,y\n1,a\n"
