"""Runs the commands of the README and the tutorial, and finds the output that each page shows."""

import os
import re
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import requests

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PORT = "5001"  # the tutorial's, for which a free one stands in


def blocks(page):
    """The page's fenced blocks, as (language, text)."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


def without_figures(text):
    """Scores and run ids differ between machines, and with them the spacing."""
    return " ".join(re.sub(r"\b[\da-f]{8}\b|\d[\d.]*", "0", text).split())


class Terminal:
    """A shell that keeps its folder from one block of commands to the next."""

    def __init__(self, folder, scratch):
        self.folder, self._last_folder, self.printed = folder, scratch / "folder.txt", ""

    def run(self, commands):
        done = subprocess.run(
            ["bash", "-ec", f'{commands}\npwd > "$0"', self._last_folder],
            cwd=self.folder,
            env=os.environ | {"no_proxy": "127.0.0.1", "COLUMNS": "100"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{commands}\n{done.stdout}"
        self.folder, self.printed = Path(self._last_folder.read_text().strip()), done.stdout

    def assert_printed(self, shown):
        """A page may leave lines out, and cut a line with an ellipsis."""
        for part in re.split("\n|…", shown):
            assert without_figures(part) in without_figures(self.printed), self.printed


def answers(server, port):
    assert server.poll() is None
    with requests.Session() as session, suppress(requests.ConnectionError):
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}/ping", timeout=60).ok


def test_the_tutorial(workspace, tmp_path, free_port, wait_for):
    terminal = Terminal(workspace.root, tmp_path)
    with ExitStack() as stack:
        for language, text in blocks("docs/tutorial.md"):
            commands = text.replace(PORT, str(free_port))
            if language == "text":
                terminal.assert_printed(text)
            elif "mlflow models serve" in commands:
                shell = ["bash", "-c", commands]
                server = subprocess.Popen(shell, cwd=terminal.folder, start_new_session=True)
                stack.enter_context(server)
                stack.callback(os.killpg, server.pid, signal.SIGKILL)
                wait_for(lambda server=server: answers(server, free_port))
            else:
                terminal.run(commands)

    assert len((terminal.folder / "teams.csv").read_text().splitlines()) == 151
    assert "version 1" in terminal.printed


def test_the_readme_scores_a_table_with_no_second_install(workspace, tmp_path):
    terminal = Terminal(workspace.root, tmp_path)
    for language, text in blocks("README.md"):
        if language == "text":
            terminal.assert_printed(text)
        else:  # The tests' environment stands in for the one that `make run` installs.
            terminal.run(re.sub(r"^(make|source) .*", "", text, flags=re.M))

    assert (terminal.folder / "results/main/metrics.json").is_file()
    assert not (terminal.folder / ".venv").exists()
