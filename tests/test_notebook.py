from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "notebooks/knn.ipynb"


@pytest.mark.slow
def test_the_notebook_runs_and_shows_what_its_text_says(workspace, tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):  # not the user's own
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    (folder := workspace.root / "notebooks").mkdir()
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    claims = """
assert accuracy > unscaled_accuracy + 0.1
assert list(winners[[0, 4, 14]]) == ["didntLike", "didntLike", "largeDoses"]
assert (len(train), len(test), len(project.leaderboard("dating"))) == (900, 100, 6)
"""
    notebook.cells.append(nbformat.v4.new_code_cell(claims))
    NotebookClient(notebook, startup_timeout=300).execute(cwd=folder)  # the kernel is on loopback

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert len(workspace.runs()) == 6
    assert workspace.shell("git", "status", "--porcelain") == ""
